"""Replaces earlier records with deltas after a large step has been committed.

This changes only how the steps are stored, so it needs no lock. If it fails, the records stay whole.
"""

import asyncio
import contextlib
from collections.abc import Callable

from envhost.errors import EnvhostError
from envhost.wire import encode
from envhost_store import deltas
from envhost_store.journal import layout
from envhost_store.journal.transactions import Transaction, Transactions
from envhost_store.records import StepRecord

_EPISODES_AT_ONCE = 16


class Compactor:
    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._slots = asyncio.Semaphore(_EPISODES_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()

    def after_commit(
        self,
        episode_id: str,
        number: int,
        record: StepRecord,
        then: Callable[[bool | EnvhostError], None],
        stored: bool | EnvhostError,
    ) -> None:
        """Compact after a successful commit, and then call `then`.

        Delaying it stops steps from outrunning compaction.
        """
        if stored is not True:
            return then(stored)
        task = asyncio.get_running_loop().create_task(self._compact(episode_id, number, record))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task.add_done_callback(lambda _: then(True))

    async def _compact(self, episode_id: str, number: int, record: StepRecord) -> None:
        key, shard = layout.episode_key(episode_id), layout.episode_shard(episode_id)
        async with self._slots:
            with contextlib.suppress(EnvhostError):
                for earlier in deltas.steps_based_on(number):
                    [whole] = await self._transactions.read(Transaction(shard).do("LINDEX", key, earlier + 1))
                    if whole and (
                        delta := await asyncio.to_thread(deltas.make, whole, encode(record), number - earlier)
                    ):
                        change = (
                            Transaction(shard).expect(1, "EXISTS", key).do("LSET", key, earlier + 1, delta.decode())
                        )
                        await self._transactions.commit(change, essential=True)
