"""Decides when a pass is due, and sweeps."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from envhost_store.archive import AsyncArchive
from envhost_store.blobs import BlobMissing, BlobStore, layout
from envhost_store.blobs.objects import Entry
from envhost_store.journal import Journal
from envhost_worker.collector.claims import Claims
from envhost_worker.collector.marking import DigestSet, Marker

log = logging.getLogger(__name__)

_PASSES_IN_A_GRACE_PERIOD = 4
_LONGEST_PAUSE_S = 600
_THREADS = 16
_ENTRIES_AT_ONCE = 1000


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
        """Between two calls of `tend`."""

    async def tend(self) -> None:
        """Make a pass, unless some worker has lately begun one. With an empty store, no other store is asked."""
        if await asyncio.to_thread(self._blobs.is_empty):
            return
        last = await self._claims.last_pass()
        if self._has_failed or last is None or abs(time.time() - last) >= self._interval_s:
            self._has_failed = True
            await self.collect()
            self._has_failed = False

    async def collect(self) -> Counter[str]:
        """Make a pass, and count what was done with the blobs."""
        claim_id, began = await self._claims.begin_pass()
        sweep = _Sweep(self._blobs, began, self._grace_s)
        threads = ThreadPoolExecutor(_THREADS, "collector")
        try:
            await Marker(self._blobs, self._journal, self._archive, threads, sweep.needed).mark()
            await self._claims.confirm(claim_id)
            done = await self._visit(layout.ASIDE, sweep.review, threads)
            done += await self._visit(layout.DATA, sweep.set_aside, threads)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        await asyncio.to_thread(self._blobs.objects.drop_unfinished, began - self._grace_s)
        if done.keys() - {"kept"}:
            log.info("collected blobs", extra=done)
        return done

    async def _visit(self, prefix: str, visit: Callable[[Entry], str], threads: ThreadPoolExecutor) -> Counter[str]:
        entries, done = self._blobs.objects.entries(prefix), Counter[str]()

        def visit_some() -> list[str]:
            return list(threads.map(visit, itertools.islice(entries, _ENTRIES_AT_ONCE)))

        while outcomes := await asyncio.to_thread(visit_some):
            done.update(outcomes)
        return done


class _Sweep:
    """All its times are by the store's clock, so that of a worker may be wrong. It leaves unknown names alone."""

    def __init__(self, blobs: BlobStore, began: float, grace_s: float) -> None:
        self._objects = blobs.objects
        self._old = began - grace_s
        self._clock_offset = began - time.monotonic()
        self.needed = DigestSet()

    def set_aside(self, entry: Entry) -> str:
        found = layout.DATA_NAME.fullmatch(entry.name)
        if not found or entry.written_at >= self._old or found[1] in self.needed:
            return "kept"
        with contextlib.suppress(BlobMissing):  # Another worker was first.
            self._objects.move(entry.name, layout.aside_name(found[1], self._clock_offset + time.monotonic()))
        return "set_aside"

    def review(self, entry: Entry) -> str:
        if not (found := layout.ASIDE_NAME.fullmatch(entry.name)):
            return "kept"
        own_name, outcome = layout.data_name(found[1]), "kept"
        if found[1] in self.needed and not any(self._objects.entries(own_name)):
            with contextlib.suppress(BlobMissing):
                self._objects.copy(entry.name, own_name)
            outcome = "put_back"
        if int(found[2]) / 1000 < self._old:
            self._objects.delete(entry.name)
            return outcome if found[1] in self.needed else "deleted"
        return outcome
