"""Reads an episode from whichever store has it: the journal, or else the archive."""

import contextlib
from collections.abc import Sequence

from envhost.cache import BoundedCache
from envhost.errors import EnvhostError
from envhost_store import decoding
from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import Summary, summary_of
from envhost_store.journal import Journal, layout
from envhost_store.queries.totals import NO_TOTALS, Totals
from envhost_store.records import Episode, Header, Parent

_FORKS_REMEMBERED = 10_000
_TOTALS_REMEMBERED = 5000
_STEPS_AT_ONCE = 64


class History:
    """Reads the journal first.

    An episode is archived before it is trimmed from Redis, so this order never misses one.
    """

    def __init__(self, journal: Journal, archive: AsyncArchive) -> None:
        self._journal = journal
        self._archive = archive
        self._inherits_from = BoundedCache[str, Parent](_FORKS_REMEMBERED)
        self._totals = BoundedCache[str, tuple[int, Totals]](_TOTALS_REMEMBERED)

    async def read(self, episode_id: str, first: int = 0, last: int | None = None) -> Episode | None:
        """Return steps `first` to `last` (by default, the end) of an episode, including the steps that it inherits.

        Raises:
            EnvhostError: `unavailable` if the archive is needed and is down, or `episode_lost` if a record is damaged.
        """
        episode = await self.salvage(episode_id, first, last)
        if episode and episode.damage:
            raise EnvhostError("episode_lost", f"episode {episode_id} was lost ({episode.damage}); begin a new one")
        if episode and episode.inherited_damage:
            raise EnvhostError("episode_lost", f"a step of episode {episode_id} is gone: {episode.inherited_damage}")
        return episode

    async def salvage(self, episode_id: str, first: int = 0, last: int | None = None) -> Episode | None:
        """Like `read`, but replace each damaged record with a stand-in instead of raising."""
        episode = await self.read_own(episode_id, first, last)
        return episode and await self._complete(episode, first)

    async def _complete(self, episode: Episode, first: int) -> Episode:
        """Prepend the inherited steps from `first` on. An episode that turns out to be damaged is quarantined."""
        await self._quarantine_if_damaged(episode)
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

        A tree search creates long chains of forks. Without this shortcut, each page of a read would fetch every
        ancestor again.
        """
        while (parent := self._inherits_from.get(episode_id)) and parent.step > last:
            episode_id = parent.episode_id
        if part := await self.read_own(episode_id, first, last):
            await self._quarantine_if_damaged(part)
            if part.header.inherited and part.header.parent:
                self._inherits_from.put(episode_id, part.header.parent)
        return part

    async def _quarantine_if_damaged(self, episode: Episode) -> None:
        if episode.damage and not await self._journal.quarantine(episode):
            episode_id, reason = episode.header.episode_id, episode.damage
            if await self._archive.run(lambda sql: sql.episodes.mark_lost(episode_id, reason)):
                await self._journal.report_damage(episode_id, reason)

    async def read_own(self, episode_id: str, first: int, last: int | None) -> Episode | None:
        """Read only the steps that the episode stores itself, and do not quarantine it if it is damaged."""
        if not layout.is_episode_id(episode_id):
            return None
        return await self._journal.read(episode_id, first, last) or await self._archive.read(episode_id, first, last)

    async def summary(self, episode_id: str) -> Summary | None:
        if not layout.is_episode_id(episode_id):
            return None
        if tail := await self._journal.tail(episode_id):
            return summary_of(tail)
        return await self._archive.run(lambda sql: sql.episodes.summary(episode_id))

    async def read_some(self, episode_ids: Sequence[str], max_bytes: int) -> dict[str, Episode | None]:
        """Salvage whole episodes in list order until they exceed `max_bytes`. At least one is returned."""
        archived = await self._archive.run(lambda sql: sql.episodes.read_some(episode_ids, max_bytes))
        found: dict[str, Episode | None] = {}
        for episode_id, own in archived.items():
            if max_bytes > 0:
                episode = None
                with contextlib.suppress(decoding.NewerFormat):
                    episode = await (self._complete(own, 0) if own else self.salvage(episode_id))
                found[episode_id] = episode
                max_bytes -= episode.size if episode else 0
        return found

    async def totals(self, episode: Summary) -> tuple[Header, Totals] | None:
        """Return an episode's header and the sums of its rewards, including those of inherited steps."""
        start = await self.read_own(episode.episode_id, 0, 0)
        if start is None:
            return None
        parent, known = start.header.parent, None
        if parent and start.header.inherited and not self._totals.get(episode.episode_id):
            known = parent.step, await self._totals_at(parent.episode_id, parent.step)
        return start.header, await self._totals_at(episode.episode_id, episode.last_step, known)

    async def _totals_at(self, episode_id: str, last: int, known: tuple[int, Totals] | None = None) -> Totals:
        """Sum the rewards up to step `last`.

        Partial sums are cached, since live episodes and parents are summed often.
        """
        reached, totals = known or self._totals.get(episode_id) or (0, NO_TOTALS)
        if reached > last:
            reached, totals = 0, NO_TOTALS
        while reached < last:
            part = await self.salvage(episode_id, reached + 1, min(last, reached + _STEPS_AT_ONCE))
            if not (part and part.steps):
                break
            reached, totals = part.last, totals.plus(part.steps)
        self._totals.put(episode_id, (reached, totals))
        return totals
