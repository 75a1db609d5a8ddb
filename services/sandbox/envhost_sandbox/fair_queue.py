"""Limits the running and the waiting operations. Owners take turns, and no single owner can use up either limit."""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator

from envhost_sandbox.errors import Unavailable


class FairQueue:
    def __init__(self, max_running: int, max_waiting: int) -> None:
        self._max_running = max_running
        self._max_waiting = max_waiting
        self.running = Counter[str]()
        self.waiting = Counter[str]()
        self._queues: dict[str, deque[asyncio.Future[None]]] = {}
        """Each owner's waiting operations. The owner whose turn is next comes first."""

    @contextlib.asynccontextmanager
    async def take(self, owner: str, weight: int = 1) -> AsyncIterator[None]:
        """Wait for a turn, taking `weight` places in the queue meanwhile. Raise `Unavailable` if the queue is full."""
        if not (_has_room(self.running, owner, self._max_running) or _has_room(self.waiting, owner, self._max_waiting)):
            raise Unavailable("the sandbox service's queue is full")
        turn = asyncio.get_running_loop().create_future()
        self._queues.setdefault(owner, deque()).append(turn)
        self._admit()
        try:
            self.waiting[owner] += weight
            try:
                await asyncio.shield(turn)
            finally:
                self.waiting -= Counter({owner: weight})
            yield
        finally:
            if turn.done():
                self.running -= Counter([owner])
            else:
                self._queues[owner].remove(turn)
                if not self._queues[owner]:
                    del self._queues[owner]
            self._admit()

    def _admit(self) -> None:
        while ready := [owner for owner in self._queues if _has_room(self.running, owner, self._max_running)]:
            queue = self._queues.pop(ready[0])
            queue.popleft().set_result(None)
            self.running[ready[0]] += 1
            if queue:
                self._queues[ready[0]] = queue


def _has_room(counts: Counter[str], owner: str, most: int) -> bool:
    return counts.total() < most and counts[owner] < max(most * 8 // 9, 1)
