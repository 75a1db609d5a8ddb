"""The two implementations of `CallHost`: one makes and records calls, and the other replays recorded results."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from itertools import pairwise
from typing import Protocol

from envhost.calls.messages import (
    MAX_CALLS,
    CallKey,
    CallRequest,
    FindResult,
    HostedCall,
    KeepResult,
    check_results_size,
)
from envhost.errors import EnvhostError
from envhost.wire import CallRecord

_TURN_S = 1.0
"""How long a replayed call waits for the call recorded before it. Changed code may never make that earlier call."""


class ResultStore(Protocol):
    """Stores the results of one step's calls until the step is committed, so that a retry can reuse them."""

    async def find(self, key: CallKey) -> CallRecord | None: ...

    async def keep(self, record: CallRecord) -> CallRecord:
        """Store a record unless the call already has one, and return whichever record is stored."""


class LiveCalls:
    """The `CallHost` of one live step. If the step is retried during a call, the retry waits for that same call."""

    def __init__(self, make: Callable[[HostedCall], Awaitable[CallRecord]], store: ResultStore) -> None:
        self._make = make
        self._store = store
        self._result_bytes: dict[CallKey, int] = {}
        """The size of each call's result. The host enforces the limits itself, because it does not trust a replica."""
        self._asking: dict[CallKey, asyncio.Task[CallRecord]] = {}
        self._is_stopped = False

    async def __call__(self, request: CallRequest) -> CallRecord | None:
        if self._is_stopped:
            raise EnvhostError("environment_failed", "the step has ended")
        key = request.key
        self._result_bytes.setdefault(key, 0)
        if len(self._result_bytes) > MAX_CALLS:
            raise EnvhostError("environment_failed", f"the step makes more than {MAX_CALLS:,} calls")
        if isinstance(request, FindResult):
            return await self._store.find(key)
        if isinstance(request, KeepResult):
            return await self._keep(request.record)
        if key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(request))
        return await asyncio.shield(self._asking[key])

    @property
    def has_calls(self) -> bool:
        return bool(self._result_bytes)

    def stop(self) -> None:
        """Cancel the calls in progress, and reject any further calls."""
        self._is_stopped = True
        for task in self._asking.values():
            task.cancel()

    async def _ask(self, request: HostedCall) -> CallRecord:
        return await self._store.find(request.key) or await self._keep(await self._make(request))

    async def _keep(self, record: CallRecord) -> CallRecord:
        self._result_bytes[CallKey.of(record)] = len(record.result)
        check_results_size(sum(self._result_bytes.values()))
        return await self._store.keep(record)


class UnrecordedCall(EnvhostError):
    """A replay made a request that the step did not make when it was played."""


class RecordedCalls:
    """The `CallHost` of a replay, which returns recorded results and makes no real calls.

    Concurrent calls complete in their recorded order, because that order can affect what the step does next.
    """

    def __init__(self, records: Iterable[CallRecord]) -> None:
        self._records = {CallKey.of(record): record for record in records}
        self._answered = {key: asyncio.Event() for key in self._records}
        self._turns = {key: self._answered[before] for before, key in pairwise(self._records)}
        self._used: set[CallKey] = set()
        self.difference: tuple[str, str] | None = None
        """Descriptions of the recorded call and the replayed call, for the first request that has no record."""

    async def __call__(self, request: CallRequest) -> CallRecord:
        key = request.key
        if record := self._records.get(key):
            self._used.add(key)
            if turn := self._turns.get(key):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_TURN_S):
                        await turn.wait()
            self._answered[key].set()
            return record
        unused = [each for each in self._records if each not in self._used]
        alike = [each for each in unused if (each.kind, each.name) == (key.kind, key.name)]
        recorded = "; ".join(map(str, (alike or unused)[:3])) or "no further call"
        self.difference = self.difference or (recorded, str(key))
        cause = "its request has changed" if alike else "it is a new call"
        raise UnrecordedCall(
            "environment_failed", f"{key} has no recorded result, because {cause} (recorded: {recorded})"
        )
