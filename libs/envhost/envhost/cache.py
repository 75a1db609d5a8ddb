"""A bounded cache that evicts the entries that were not written recently. Internal to envhost."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedCache(Generic[K, V]):
    """A cache with a young and an old generation. Reading an entry does not refresh it.

    When the sizes of the young entries add up to more than `size`, the old generation is dropped and the young one
    takes its place.
    """

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._young: dict[K, V] = {}
        self._old: dict[K, V] = {}

    def get(self, key: K) -> V | None:
        return self._young.get(key) or self._old.get(key)

    def put(self, key: K, value: V, size: int = 1, growth: int = 0) -> None:
        """Store a value of that size. If the key is already in the young generation, only `growth` is counted."""
        self._free -= growth if key in self._young else size
        self._young[key] = value
        if self._free < 0:
            self._old, self._young, self._free = self._young, {}, self._size

    def discard(self, key: K) -> None:
        self._young.pop(key, None)
        self._old.pop(key, None)
