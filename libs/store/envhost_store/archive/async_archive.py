"""The archive for an event loop. Queries run in a thread pool, and the first query imports SQLAlchemy."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

import anyio
from anyio import to_process

from envhost.errors import EnvhostError
from envhost_store.archive.inspection import DAMAGE_REMEDY, DamageWatch, sqlite_path
from envhost_store.records import Episode

if TYPE_CHECKING:
    from envhost_store.archive.archive import Archive

T = TypeVar("T")

_THREADS = 4
_PROCESSES = 2
_SUBPROCESS_TIMEOUT_S = 120
_MAX_WAITING = 1024
_POLL_EVERY_S = 1.0


class AsyncArchive:
    def __init__(self, url: str, patience_s: float | None = 30.0) -> None:
        self._url = url
        self._patience_s = patience_s
        self._threads = ThreadPoolExecutor(_THREADS, "archive")
        self._opening = threading.Lock()
        self._archive: Archive | None = None
        self._waiting = 0
        self._processes = anyio.CapacityLimiter(_PROCESSES)
        self._watch = DamageWatch(path) if (path := sqlite_path(url)) else None
        self._check: asyncio.Task[str | None] | None = None
        self._checked_at = 0.0

    async def run(self, query: "Callable[[Archive], T]") -> T:
        """Run a query on a thread, as in `await archive.run(lambda sql: sql.grades.get(job_id))`.

        It raises `unavailable` if the database is down, slow or overloaded.
        """
        if self._waiting >= _MAX_WAITING:
            raise EnvhostError("unavailable", "too many requests are waiting for the archive; try again", 1)
        self._waiting += 1
        try:
            async with asyncio.timeout(self._patience_s):
                return await asyncio.wrap_future(self._threads.submit(lambda: query(self._opened())))
        except TimeoutError:
            raise EnvhostError("unavailable", "the archive's database does not answer; try again", 2) from None
        finally:
            self._waiting -= 1

    async def run_in_subprocess(self, query: "Callable[[Archive], T]") -> T:
        """Like `run`, but in a subprocess that is started on first use. The query must be picklable."""
        from envhost_store.archive.subprocess_queries import run_query

        await self.run(lambda sql: sql.database.migrate())
        if (path := sqlite_path(self._url)) and not path.exists():  # The subprocess would create an empty file.
            raise EnvhostError("unavailable", f"the archive's file was removed; {DAMAGE_REMEDY}", 30)
        try:
            async with asyncio.timeout(_SUBPROCESS_TIMEOUT_S):
                return await to_process.run_sync(run_query, self._url, query, cancellable=True, limiter=self._processes)
        except TimeoutError:
            message = f"reading these episodes took over {_SUBPROCESS_TIMEOUT_S} s; select fewer, or try again"
            raise EnvhostError("unavailable", message, 5) from None
        except anyio.BrokenWorkerProcess:
            message = (
                "the process that read these episodes ended, perhaps for lack of memory; select fewer, or try again"
            )
            raise EnvhostError("unavailable", message, 5) from None

    async def read(self, episode_id: str, first: int = 0, last: int | None = None) -> Episode | None:
        """Like `Journal.read`, for an archived episode."""
        return await self.run(lambda sql: sql.episodes.read(episode_id, first, last))

    async def damage(self) -> str | None:
        """Describe any damage to a SQLite archive.

        The file is checked at most once a second, for all callers together.
        """
        if self._watch is None:
            return None
        if self._archive and self._archive.database.damage:
            return self._archive.database.damage
        if self._check is None or (self._check.done() and time.monotonic() > self._checked_at + _POLL_EVERY_S):
            self._check, self._checked_at = asyncio.create_task(asyncio.to_thread(self._watch.check)), time.monotonic()
        return await asyncio.shield(self._check)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        if self._archive:
            self._archive.database.close()

    def _opened(self) -> "Archive":
        with self._opening:
            if self._archive is None:
                from envhost_store.archive.archive import Archive

                self._archive = Archive(self._url)
            return self._archive
