"""Adds up the rewards of archived episodes that have no totals yet.

The archiver does that itself for most. This does it for those that are slow to read, because they have deltas or
inherit steps, and for those that an earlier release archived.
"""

from envhost_store.archive import AsyncArchive
from envhost_store.decoding import NewerFormat
from envhost_store.history import History
from envhost_store.totals import NO_TOTALS, Totals, group_of

_EPISODES_AT_ONCE = 200


class Totaller:
    def __init__(self, history: History, archive: AsyncArchive) -> None:
        self._history = history
        self._archive = archive
        self._unreadable: set[str] = set()
        """Episodes of a newer format. They wait for a worker that can read them, and hold up no other."""

    async def add_totals(self) -> bool:
        """Take the newest episodes that need it. True if more are waiting."""
        most = _EPISODES_AT_ONCE + len(self._unreadable)
        episodes = await self._archive.run(lambda sql: sql.episodes.without_totals(most))
        found: dict[str, tuple[str, Totals]] = {}
        for summary in reversed(episodes):  # A fork's totals go on from those of its parent, which is older.
            if (episode_id := summary.episode_id) in self._unreadable:
                continue
            try:
                read = await self._history.totals(summary)
            except NewerFormat:
                self._unreadable.add(episode_id)
            else:  # One whose records are gone is a group by itself.
                found[episode_id] = (group_of(read[0]), read[1]) if read else (episode_id, NO_TOTALS)
        if found:
            await self._archive.run(lambda sql: sql.episodes.set_totals(found))
        return len(episodes) == most
