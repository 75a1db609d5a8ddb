"""The standalone traces of archived episodes. Each record is compressed separately."""

import contextlib
from collections.abc import Mapping, Sequence

import zstandard
from sqlalchemy import func, select

from envhost_store.archive.database import Database
from envhost_store.archive.tables import EPISODES, TRACES
from envhost_store.journal.standalone_traces import AFTER_ARCHIVING, PAGE_BYTES, STEP_SPAN, StoredTrace, TracePage

_trace = TRACES.c


class StandaloneTraces:
    def __init__(self, database: Database) -> None:
        self._database = database

    def store(self, by_episode: Mapping[str, Sequence[StoredTrace]]) -> None:
        """Store traces, idempotently. The traces of an episode that retention has deleted are dropped."""
        compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        last = select(func.max(_trace.number)).where(_trace.episode_id == EPISODES.c.episode_id).scalar_subquery()
        episodes = select(EPISODES.c.episode_id, last).where(EPISODES.c.episode_id.in_(list(by_episode)))
        with self._database.writing() as connection:
            rows = [
                {"episode_id": episode_id, "digest": each.digest, "step": each.step, "number": number}
                | {"size": len(each.record), "data": compress(each.record)}
                for episode_id, before in connection.execute(episodes.order_by(EPISODES.c.episode_id)).all()
                for number, each in enumerate(by_episode[episode_id], (before or 0) + 1)
            ]
            if rows:
                connection.execute(self._database.insert(TRACES).on_conflict_do_nothing(), rows)

    def page(self, episode_id: str, first: int) -> TracePage:
        """Return the traces of step `first` and of as many following steps as fit in a page."""
        wanted = (_trace.episode_id == episode_id, _trace.step >= first)
        sizes = self._database.rows(
            select(_trace.step, func.sum(_trace.size).label("size"))
            .where(*wanted)
            .group_by(_trace.step)
            .order_by(_trace.step)
        )
        if not sizes:
            return TracePage([], False)
        total = 0
        last = next((row.step for row in sizes if (total := total + row.size) >= PAGE_BYTES), sizes[-1].step)
        rows = self._database.rows(
            select(TRACES).where(*wanted, _trace.step <= last).order_by(_trace.step, _trace.number)
        )
        traces = [StoredTrace(row.digest, row.step * STEP_SPAN, record_of(row.data)) for row in rows]
        return TracePage(traces, last < sizes[-1].step)

    def episodes_with_traces(self, episode_ids: Sequence[str]) -> set[str]:
        query = select(_trace.episode_id).where(_trace.episode_id.in_(episode_ids)).distinct()
        return {row.episode_id for row in self._database.rows(query)}

    def bytes_since_archiving(self, episode_id: str) -> int:
        late = _trace.episode_id == episode_id, _trace.step == AFTER_ARCHIVING
        return int(self._database.rows(select(func.sum(_trace.size)).where(*late))[0][0] or 0)


def record_of(data: bytes) -> bytes:
    """Decompress a stored trace. Return empty bytes if it is damaged."""
    with contextlib.suppress(zstandard.ZstdError, MemoryError):
        return zstandard.decompress(data)
    return b""
