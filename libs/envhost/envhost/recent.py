"""A bounded mapping that forgets what has not been stored lately. Internal to envhost."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """It keeps two generations. When the sizes stored in the young one add up to `size`, the old one is dropped."""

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
