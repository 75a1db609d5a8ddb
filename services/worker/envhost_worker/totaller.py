"""Adds up the rewards of archived episodes that have no totals yet.

The archiver does that itself for most. This does it for those that are slow to read, because they have deltas or
inherit steps, and for those that an earlier release archived.
"""

import contextlib

from envhost_store.archive import AsyncArchive
from envhost_store.decoding import NewerFormat
from envhost_store.history import History
from envhost_store.totals import NO_TOTALS, Totals, group_of

_EPISODES_AT_ONCE = 200


async def add_totals(history: History, archive: AsyncArchive) -> bool:
    """Take the newest episodes that need it. True if more are waiting."""
    episodes = await archive.run(lambda sql: sql.episodes.without_totals(_EPISODES_AT_ONCE))
    found: dict[str, tuple[str, Totals]] = {}
    for summary in reversed(episodes):  # A fork's totals go on from those of its parent, which is older.
        found[summary.episode_id] = summary.episode_id, NO_TOTALS  # One that cannot be read is a group by itself.
        with contextlib.suppress(NewerFormat):
            if read := await history.totals(summary):
                found[summary.episode_id] = group_of(read[0]), read[1]
    if found:
        await archive.run(lambda sql: sql.episodes.set_totals(found))
    return len(episodes) == _EPISODES_AT_ONCE
