"""Reads and lists episodes wherever they are: in the journal, or else in the archive."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from envhost.errors import EnvhostError
from envhost.recent import Recent
from envhost_store import decoding
from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import Selection, Summary, summary_of
from envhost_store.journal import Journal, layout
from envhost_store.records import Episode, Parent

_SCANNED_AT_ONCE = 250
_MOST_SCANNED = 5000
_FORKS_REMEMBERED = 10_000


class Page(NamedTuple):
    episodes: list[Summary]
    cursor: str | None
    """Where the next page begins, if there may be one. A page that is short, or empty, can have one too."""


class History:
    """It reads the journal first. An episode is archived before it is trimmed, so this order never misses one."""

    def __init__(self, journal: Journal, archive: AsyncArchive) -> None:
        self._journal = journal
        self._archive = archive
        self._inherits_from = Recent[str, Parent](_FORKS_REMEMBERED)

    async def read(self, episode_id: str, first: int = 0, last: int | None = None) -> Episode | None:
        """Steps `first` to `last` (the end, by default) of an episode, with those that it inherits.

        It raises `unavailable` if it needs the archive and that is down, and `episode_lost` if a record is damaged.
        """
        episode = await self.salvage(episode_id, first, last)
        if episode and episode.damage:
            raise EnvhostError("episode_lost", f"episode {episode_id} was lost ({episode.damage}); begin a new one")
        if episode and episode.inherited_damage:
            raise EnvhostError("episode_lost", f"a step of episode {episode_id} is gone: {episode.inherited_damage}")
        return episode

    async def salvage(self, episode_id: str, first: int = 0, last: int | None = None) -> Episode | None:
        """As `read`, but with a stand-in for each damaged record."""
        episode = await self.read_own(episode_id, first, last)
        return episode and await self._complete(episode, first)

    async def _complete(self, episode: Episode, first: int) -> Episode:
        """Put the inherited steps from `first` on in front. An episode that proves to be damaged is set aside."""
        await self._set_aside_if_damaged(episode)
        parent = episode.header.parent
        while episode.first > first:
            part = parent and await self._read_inherited(parent.episode_id, first, episode.first - 1)
            if not part or part.last != episode.first - 1:
                stand_ins = [decoding.stand_in_step(episode.header)] * (episode.first - first)
                part = Episode(episode.header, stand_ins, first=first)
                episode.inherited_damage = "the episode that holds this fork's first steps is no longer kept"
            elif any(map(decoding.is_stand_in, part.steps)):
                episode.inherited_damage = f"this fork inherits a damaged step from episode {part.header.episode_id}"
            episode.steps[:0], episode.first, parent = part.steps, part.first, part.header.parent
            episode.has_all_states &= part.has_all_states
        return episode

    async def _read_inherited(self, episode_id: str, first: int, last: int) -> Episode | None:
        """Read from the nearest ancestor that is not known to inherit step `last` itself.

        A tree search makes long chains of forks, and each page of a read would otherwise fetch every link again.
        """
        while (parent := self._inherits_from.get(episode_id)) and parent.step > last:
            episode_id = parent.episode_id
        if part := await self.read_own(episode_id, first, last):
            await self._set_aside_if_damaged(part)
            if part.header.inherited and part.header.parent:
                self._inherits_from.put(episode_id, part.header.parent)
        return part

    async def _set_aside_if_damaged(self, episode: Episode) -> None:
        if episode.damage and not await self._journal.set_aside(episode):
            episode_id, reason = episode.header.episode_id, episode.damage
            if await self._archive.run(lambda sql: sql.episodes.mark_lost(episode_id, reason)):
                await self._journal.report_damage(episode_id, reason)

    async def read_own(self, episode_id: str, first: int, last: int | None) -> Episode | None:
        """Without the steps that it inherits, and without acting on damage."""
        if not layout.is_episode_id(episode_id):
            return None
        return await self._journal.read(episode_id, first, last) or await self._archive.read(episode_id, first, last)

    async def summary(self, episode_id: str) -> Summary | None:
        if not layout.is_episode_id(episode_id):
            return None
        if tail := await self._journal.tail(episode_id):
            return summary_of(tail)
        return await self._archive.run(lambda sql: sql.episodes.summary(episode_id))

    async def read_some(self, episode_ids: Sequence[str], most_bytes: int) -> dict[str, Episode | None]:
        """Salvage whole episodes from the front of the list: at least one, and no more after `most_bytes` of them."""
        archived = await self._archive.run(lambda sql: sql.episodes.read_some(episode_ids, most_bytes))
        found: dict[str, Episode | None] = {}
        for episode_id, own in archived.items():
            if most_bytes > 0:
                episode = None
                with contextlib.suppress(decoding.NewerFormat):
                    episode = await (self._complete(own, 0) if own else self.salvage(episode_id))
                found[episode_id] = episode
                most_bytes -= episode.size if episode else 0
        return found

    async def page(self, selection: Selection, before: str | None, limit: int) -> Page:
        """The newest episodes that match, of those whose ids are less than `before`."""
        recent, floor = await self._in_journal(selection, before, limit + 1)
        found = {each.episode_id: each for each in recent}
        if selection.statuses != ("live",):
            archived = await self._archive.run(lambda sql: sql.episodes.page(selection, before, limit + 1))
            found |= {each.episode_id: each for each in archived}
        ids = sorted((each for each in found if each >= (floor or "")), reverse=True)
        return Page([found[each] for each in ids[:limit]], ids[limit - 1] if len(ids) > limit else floor)

    async def _in_journal(self, selection: Selection, before: str | None, limit: int) -> Page:
        """Redis has no index for filters, so one page scans a bounded number of its episodes."""
        found: list[Summary] = []
        scanned, count = 0, min(limit, _SCANNED_AT_ONCE)
        while len(found) < limit and scanned < _MOST_SCANNED:
            ids = await self._journal.episode_ids(before, count)
            found += filter(selection.admits, [summary_of(tail) async for tail in self._journal.tails(ids)])
            if len(ids) < count:
                return Page(found, None)
            before, scanned, count = ids[-1], scanned + count, _SCANNED_AT_ONCE
        return Page(found, before)
