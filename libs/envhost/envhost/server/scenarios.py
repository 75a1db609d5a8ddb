"""Caches scenarios in each step process, within a memory budget that all processes share."""

import mmap
import random
import resource
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from envhost.processes import read_words

_MOST = 16_384
_FEWEST = 2
_ENDED = 64


class CachedScenario(NamedTuple):
    value: Any
    build_s: float


class MemoryLedger:
    """Tracks each step process's memory growth since it started, in shared memory with one slot per process."""

    def __init__(self, slots: int) -> None:
        self._growth = memoryview(mmap.mmap(-1, 8 * slots)).cast("q")

    def meter(self, slot: int) -> Callable[[], int]:
        """Return a function that records this process's growth since now, and returns the total for all processes."""
        at_start = _private_bytes()

        def measure() -> int:
            self._growth[slot] = _private_bytes() - at_start
            return sum(self._growth)

        return measure

    def clear(self, slot: int) -> None:
        self._growth[slot] = 0


def _private_bytes() -> int:
    _, resident, shared, *_ = read_words("/proc/self/statm") or (b"0",) * 3
    return (int(resident) - int(shared)) * resource.getpagesize()


class ScenarioCache:
    """A cache that is sized by the processes' memory growth, because a scenario's own size cannot be measured.

    Eviction is random. Episodes take their steps round-robin, so with one episode too many, an LRU policy would evict
    every scenario just before it is needed.
    """

    def __init__(self, budget_bytes: int, used_bytes: Callable[[], int]) -> None:
        self._budget = self._ceiling = budget_bytes
        self._used_bytes = used_bytes
        self._capacity = _MOST
        self._live: dict[bytes, CachedScenario] = {}
        self._ended: dict[bytes, CachedScenario] = {}
        self._keys: list[bytes] = []
        """The keys of `_live`, as a list for random eviction. It may also contain keys that have been retired."""
        self._random = random.Random(0)
        self._lock = threading.Lock()

    def get(self, key: bytes) -> CachedScenario | None:
        return self._live.get(key) or self._revive(key)

    def put(self, key: bytes, scenario: CachedScenario) -> None:
        with self._lock:
            self._fit_memory()
            while len(self._live) >= self._capacity or len(self._keys) >= _MOST:
                self._live.pop(self._keys.pop(self._random.randrange(len(self._keys))), None)
            self._live[key] = scenario
            self._keys.append(key)

    def retire(self, key: bytes) -> None:
        """Mark a scenario's episode as finished. The scenario stays cached briefly, for forks of that episode."""
        with self._lock:
            if key in self._live:
                self._ended[key] = self._live.pop(key)
            while len(self._ended) > min(_ENDED, self._capacity // 4):
                del self._ended[next(iter(self._ended))]

    def _revive(self, key: bytes) -> CachedScenario | None:
        with self._lock:
            scenario = self._ended.pop(key, None)
        if scenario:
            self.put(key, scenario)
        return scenario

    def _fit_memory(self) -> None:
        """Adjust the capacity to the memory in use.

        Freed memory is reused but rarely returned to the system, so the cache shrinks again only if memory grows
        further.
        """
        used = self._used_bytes()
        if used > self._ceiling:
            shrink = 1 if self._capacity == _MOST else 3 / 4
            self._capacity = max(_FEWEST, int((len(self._live) - 1) * shrink))
            self._ceiling = used + self._budget // 16
        elif used < self._budget * 3 // 4:
            self._capacity, self._ceiling = _MOST, self._budget
