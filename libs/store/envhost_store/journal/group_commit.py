"""Group commit: the items that arrive during one round trip to Redis are sent together in the next."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from envhost.errors import EnvhostError

log = logging.getLogger(__name__)
_LARGEST_GROUP = 1024


class Item(Protocol):
    @property
    def shard(self) -> int: ...

    @property
    def settled(self) -> Callable[[Any], None]:
        """The callback that receives this item's result, or an `EnvhostError`. It must not raise."""


ItemT = TypeVar("ItemT", bound=Item)


class GroupCommitter(Generic[ItemT]):
    """Batches items for `send`, which returns one result per item. With `by_shard`, a batch never mixes shards."""

    def __init__(self, send: Callable[[list[ItemT]], Awaitable[Sequence[Any]]], by_shard: bool) -> None:
        self._send = send
        self._by_shard = by_shard
        self._waiting: defaultdict[int, list[ItemT]] = defaultdict(list)
        self._senders: dict[int, asyncio.Task[None]] = {}

    def submit(self, item: ItemT) -> None:
        lane = item.shard if self._by_shard else 0
        self._waiting[lane].append(item)
        if lane not in self._senders:
            self._senders[lane] = asyncio.get_running_loop().create_task(self._send_all(lane))

    async def _send_all(self, lane: int) -> None:
        waiting = self._waiting[lane]
        try:
            while waiting:
                group = waiting[:_LARGEST_GROUP]
                del waiting[:_LARGEST_GROUP]
                try:
                    results = await self._send(group)
                except EnvhostError as error:
                    results = [EnvhostError(error.code, error.message, error.retry_after) for _ in group]
                except Exception:
                    log.exception("a commit failed")
                    results = [EnvhostError("unavailable", "the commit failed; see the log", 1) for _ in group]
                for item, result in zip(group, results, strict=True):
                    item.settled(result)
        finally:
            del self._senders[lane]
