"""Decides when a pass of the collector is due, and sweeps the unneeded blobs."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

from envhost_store.archive import AsyncArchive
from envhost_store.blobs import BlobMissing, BlobStore, layout
from envhost_store.journal import Journal
from envhost_worker.collector.claims import Claims
from envhost_worker.collector.marking import DigestSet, Marker

log = logging.getLogger(__name__)

_PASSES_IN_A_GRACE_PERIOD = 4
_LONGEST_PAUSE_S = 600
_THREADS = 16
_ENTRIES_AT_ONCE = 1000

_Change = Callable[[], str]
"""An action on one blob. It returns the name under which the action is counted."""


class Collector:
    def __init__(self, blobs: BlobStore, journal: Journal, archive: AsyncArchive, grace_s: float) -> None:
        self._blobs = blobs
        self._journal = journal
        self._archive = archive
        self._grace_s = grace_s
        self._interval_s = grace_s / _PASSES_IN_A_GRACE_PERIOD
        self._claims = Claims(blobs, journal, archive)
        self._has_failed = False
        self.pause_s = min(self._interval_s, _LONGEST_PAUSE_S)
        """The pause between two calls of `collect_if_due`."""

    async def collect_if_due(self) -> None:
        """Run a pass, unless some worker recently began one.

        If the blob store is empty, Redis and SQL are not queried.
        """
        if await asyncio.to_thread(self._blobs.is_empty):
            return
        last = await self._claims.last_pass()
        if self._has_failed or last is None or abs(time.time() - last) >= self._interval_s:
            self._has_failed = True
            await self.collect()
            self._has_failed = False

    async def collect(self) -> Counter[str]:
        """Run a pass, and return the number of blobs for each kind of action."""
        claim_id, began = await self._claims.begin_pass()
        sweep = _Sweep(self._blobs, began, self._grace_s)
        threads = ThreadPoolExecutor(_THREADS, "collector")
        try:
            await Marker(self._blobs, self._journal, self._archive, threads, sweep.needed).mark()
            await self._claims.confirm(claim_id)
            done = await self._visit(layout.ASIDE, sweep.plan_for_aside, threads)
            done += await self._visit(layout.DATA, sweep.plan_for_blob, threads)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        await asyncio.to_thread(self._blobs.objects.drop_unfinished, began - self._grace_s)
        if done.keys() - {"kept"}:
            log.info("collected blobs", extra=done)
        return done

    async def _visit(
        self, prefix: str, plan: Callable[[str, float], _Change | None], threads: Executor
    ) -> Counter[str]:
        entries, done = self._blobs.objects.entries(prefix), Counter[str]()

        def visit_some() -> list[str]:
            changes = list(itertools.starmap(plan, itertools.islice(entries, _ENTRIES_AT_ONCE)))
            running = [threads.submit(change) for change in changes if change]
            return [each.result() for each in running] + ["kept"] * changes.count(None)

        while outcomes := await asyncio.to_thread(visit_some):
            done.update(outcomes)
        return done


class _Sweep:
    """Plans one pass's actions. It uses the store's clock, as a worker's may be wrong, and ignores unknown names."""

    def __init__(self, blobs: BlobStore, began: float, grace_s: float) -> None:
        self._objects = blobs.objects
        self._old = began - grace_s
        self._clock_offset = began - time.monotonic()
        self.needed = DigestSet()

    def plan_for_blob(self, name: str, written_at: float) -> _Change | None:
        found = layout.DATA_NAME.fullmatch(name)
        if found and written_at < self._old and found[1] not in self.needed:
            return partial(self._set_aside, name, found[1])
        return None

    def plan_for_aside(self, name: str, _: float) -> _Change | None:
        if not (found := layout.ASIDE_NAME.fullmatch(name)):
            return None
        is_old = int(found[2]) / 1000 < self._old
        if found[1] in self.needed:
            return partial(self._put_back, name, found[1], is_old)
        return partial(self._delete, name) if is_old else None

    def _set_aside(self, name: str, digest: str) -> str:
        with contextlib.suppress(BlobMissing):  # Another worker has already moved it.
            self._objects.move(name, layout.aside_name(digest, self._clock_offset + time.monotonic()))
        return "set_aside"

    def _put_back(self, name: str, digest: str, is_old: bool) -> str:
        """Restore a needed blob. A recent copy also stays aside, as its worker may be about to delete the original."""
        if not any(self._objects.entries(layout.data_name(digest))):
            with contextlib.suppress(BlobMissing):
                self._objects.copy(name, layout.data_name(digest))
        if is_old:
            self._objects.delete(name)
        return "put_back"

    def _delete(self, name: str) -> str:
        self._objects.delete(name)
        return "deleted"
