"""Reads and lists episodes wherever they are: in the journal, or else in the archive."""

from collections.abc import Sequence
from typing import NamedTuple

from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import Selection, Summary, summary_of
from envhost_store.journal import Journal, layout
from envhost_store.records import Episode, StepRecord

_SCANNED_AT_ONCE = 250
_MOST_SCANNED = 5000


class Page(NamedTuple):
    episodes: list[Summary]
    cursor: str | None
    """Where the next page begins, if there may be one. A page that is short, or empty, can have one too."""


class History:
    """It reads the journal first. An episode is archived before it is trimmed, so this order never misses one."""

    def __init__(self, journal: Journal, archive: AsyncArchive) -> None:
        self._journal = journal
        self._archive = archive

    async def read(self, episode_id: str, first: int = 0, last: int | None = None) -> Episode | None:
        """As `Journal.read`. It raises `unavailable` if it needs the archive, and that is down."""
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
        """Whole episodes from the front of the list: at least one, and no more after `most_bytes` of them."""
        archived = await self._archive.run(lambda sql: sql.episodes.read_some(episode_ids, most_bytes))
        found: dict[str, Episode | None] = {}
        for episode_id, episode in archived.items():
            if most_bytes > 0:
                found[episode_id] = episode or (episode := await self.read(episode_id))
                most_bytes -= sum(map(_size_of, episode.steps)) + len(episode.header.options) if episode else 0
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


def _size_of(step: StepRecord) -> int:
    return len(step.action) + len(step.turn.observation) + len(step.turn.metadata)
