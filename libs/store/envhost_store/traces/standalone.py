"""Stores and reads standalone traces, across the journal and the archive.

Like `History`, this reads Redis first. A trace is archived before it is removed from Redis, so this order never misses
one.
"""

import contextlib
from collections.abc import AsyncIterator, Sequence

from msgspec import UNSET, UnsetType

from envhost.errors import EnvhostError, too_large
from envhost.wire import encode
from envhost_store.archive import AsyncArchive
from envhost_store.history import History
from envhost_store.journal import Journal
from envhost_store.journal.standalone_traces import AFTER_ARCHIVING, STEP_SPAN, StoredTrace, TracePage
from envhost_store.records import Header, Parent, StandaloneTrace


class StandaloneTraces:
    def __init__(self, journal: Journal, archive: AsyncArchive, history: History) -> None:
        self._in_redis = journal.standalone_traces
        self._archive = archive
        self._history = history

    async def add(self, episode_id: str, trace: StandaloneTrace, max_bytes: int) -> int:
        """Store a trace, idempotently, and return the step that it precedes.

        Each step may have `max_bytes` of traces.
        """
        record = encode(trace)
        if (step := await self._in_redis.add(episode_id, record, max_bytes, None)) is None:
            archived = 0
            with contextlib.suppress(EnvhostError):  # Like a step, a trace must be stored even if the database is down.
                archived = await self._archive.run(lambda sql: sql.standalone_traces.bytes_since_archiving(episode_id))
            step = await self._in_redis.add(episode_id, record, max_bytes, archived)
        if step is None or step < 0:
            raise too_large("the total size of the traces between two steps", max_bytes)
        return step

    async def episodes_with_traces(self, episode_ids: Sequence[str]) -> set[str]:
        """Return the given episodes that have standalone traces of their own."""
        found, archived = await self._in_redis.locate(episode_ids)
        return (
            found | await self._archive.run(lambda sql: sql.standalone_traces.episodes_with_traces(archived))
            if archived
            else found
        )

    async def source_for_fork(self, parent: Header, step: int) -> Parent | UnsetType:
        """Return the value of `Header.traces_from` for a fork from that step."""
        if step and (page := await self._page(parent.episode_id, 0)).traces and page.traces[0].step <= step:
            return Parent(parent.episode_id, step)
        source = parent.traces_from
        return Parent(source.episode_id, min(step, source.step)) if step and source else UNSET

    async def read(self, header: Header, after: int = 0) -> AsyncIterator[StoredTrace]:
        """Yield an episode's traces in order, including inherited ones. A few may precede the position `after`."""
        sources, source = [Parent(header.episode_id, AFTER_ARCHIVING)], header.traces_from
        while source and (last := min(source.step, sources[-1].step)) >= after // STEP_SPAN:
            sources.append(Parent(source.episode_id, last))
            ancestor = await self._history.read_own(source.episode_id, 0, 0)
            source = ancestor.header.traces_from if ancestor else UNSET
        seen = set[str]()  # A trace that is sent again after it was archived is in both stores.
        for each in reversed(sources):
            page, position = TracePage([], True), after
            while page.has_more and position // STEP_SPAN <= each.step:
                page = await self._page(each.episode_id, position)
                for trace in page.traces:
                    position = (trace.step + 1) * STEP_SPAN
                    if trace.step <= each.step and trace.digest not in seen:
                        seen.add(trace.digest)
                        yield trace

    async def _page(self, episode_id: str, after: int) -> TracePage:
        in_redis, is_here = await self._in_redis.page(episode_id, after)
        if is_here:
            return in_redis
        archived = await self._archive.run(lambda sql: sql.standalone_traces.page(episode_id, after // STEP_SPAN))
        ends = [page.traces[-1].step for page in (in_redis, archived) if page.has_more]
        traces = sorted(archived.traces + in_redis.traces, key=lambda each: each.step)
        return TracePage([each for each in traces if each.step <= min(ends, default=each.step)], bool(ends))
