"""Sums the rewards of archived episodes that have no totals yet.

The archiver sums most episodes itself. This module handles episodes that are slow to read, because they have deltas or
inherit steps, and episodes that an earlier release archived.
"""

from envhost_store.archive import AsyncArchive
from envhost_store.decoding import NewerFormat
from envhost_store.history import History
from envhost_store.queries.totals import NO_TOTALS, Totals, group_of

_EPISODES_AT_ONCE = 200


class TotalsUpdater:
    def __init__(self, history: History, archive: AsyncArchive) -> None:
        self._history = history
        self._archive = archive
        self._unreadable: set[str] = set()
        """Episodes in a newer format. They are skipped, and left for a worker that can read them."""

    async def add_totals(self) -> bool:
        """Sum the newest episodes that have no totals. Return True if more are waiting."""
        most = _EPISODES_AT_ONCE + len(self._unreadable)
        episodes = await self._archive.run(lambda sql: sql.episodes.without_totals(most))
        found: dict[str, tuple[str, Totals]] = {}
        for summary in reversed(episodes):  # Oldest first, because a fork's totals build on its parent's.
            if (episode_id := summary.episode_id) in self._unreadable:
                continue
            try:
                read = await self._history.totals(summary)
            except NewerFormat:
                self._unreadable.add(episode_id)
            else:  # An episode whose records are gone gets a group of its own.
                found[episode_id] = (group_of(read[0]), read[1]) if read else (episode_id, NO_TOTALS)
        if found:
            await self._archive.run(lambda sql: sql.episodes.set_totals(found))
        return len(episodes) == most
