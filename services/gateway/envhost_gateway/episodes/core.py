"""The resources that all episode operations share, and the limit on how many operations run at once."""

import asyncio
import contextlib
import itertools
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from envhost.cache import BoundedCache
from envhost.calls.models import Models
from envhost.errors import EnvhostError
from envhost.shell.sandboxes import Sandboxes
from envhost_backends.catalog import Catalog
from envhost_gateway import limits
from envhost_gateway.episodes.failures import Failures
from envhost_gateway.episodes.session_cache import SessionCache
from envhost_gateway.episodes.types import StepResult
from envhost_gateway.monitoring.meters import Meter, Meters
from envhost_store.history import History
from envhost_store.journal import Journal
from envhost_store.records import Episode
from envhost_store.traces.standalone import StandaloneTraces

log = logging.getLogger(__name__)
T = TypeVar("T")

_FORKS_AT_ONCE = 8
"""Concurrent forks are committed together and block Redis for their combined time, so their number is limited."""
_PROXIED_CALLS_BYTES = 128 << 20
MAX_TRIES = 100
"""The maximum number of attempts at an operation while other requests keep changing its session."""


class Core:
    """The stores, backends, models, sandboxes, session cache and meters of one gateway."""

    def __init__(
        self,
        journal: Journal,
        history: History,
        standalone_traces: StandaloneTraces,
        backends: Catalog,
        models: Models,
        sandboxes: Sandboxes,
        max_operations: int,
        session_idle_s: float,
    ) -> None:
        self.journal = journal
        self.history = history
        self.standalone_traces = standalone_traces
        self.backends = backends
        self.models = models
        self.sandboxes = sandboxes
        self.session_idle_s = session_idle_s
        self.session_cache = SessionCache(journal)
        self.proxied_calls = BoundedCache[str, Any](_PROXIED_CALLS_BYTES)
        """The `traces.KnownCalls` of each episode that has recently used the model proxy."""
        self.failures = Failures(journal)
        self.meters: Meters = defaultdict(Meter)
        self.tokens = itertools.count(secrets.randbits(52))
        self.unnumbered_steps: dict[Any, str] = {}
        """Maps each running `Step` that has no step number to the name of its session."""
        self._free_operations = max_operations
        self.forking = asyncio.Semaphore(_FORKS_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, T], then: Callable[[T | EnvhostError], None]) -> None:
        """Run `work` in a background task, and pass its result or its error to `then`.

        The task continues even if the client disconnects.
        """

        async def run() -> None:
            try:
                result: T | EnvhostError = await work
            except EnvhostError as error:
                result = error
            except Exception:
                log.exception("an operation failed")
                result = EnvhostError("unavailable", "the gateway failed; its log says why", 1)
            then(result)

        task = asyncio.get_running_loop().create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def begin_operation(self) -> None:
        if self._free_operations <= 0:
            raise limits.overloaded("operations in progress")
        self._free_operations -= 1

    def end_operation(self) -> None:
        self._free_operations += 1

    async def counted(self, work: Coroutine[Any, Any, T]) -> T:
        """Await an operation. Raise `unavailable` instead if `max_operations` are already in progress."""
        with contextlib.closing(work):
            self.begin_operation()
            try:
                return await work
            finally:
                self.end_operation()

    async def stored(self, episode_id: str, first: int, last: int) -> Episode:
        """Read steps that are known to have been committed. Raise `not_found` if they have since been deleted."""
        episode = await self.history.read(episode_id, first, last)
        if episode is None or episode.last < last:
            raise EnvhostError("not_found", f"episode {episode_id} is no longer stored; begin a new one")
        return episode

    async def result_of(self, episode_id: str, step: int) -> StepResult:
        episode = await self.stored(episode_id, step, step)
        return StepResult.of(episode.header, step, episode.steps[0])


def contention_error() -> EnvhostError:
    """Return the error for an operation that has used up its `MAX_TRIES` attempts."""
    return EnvhostError("unavailable", "other requests keep changing this session; nothing changed, so try again", 1)
