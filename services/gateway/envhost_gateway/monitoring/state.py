"""Reads the state of the journal, the workers and the queues, which all gateways share."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable
from typing import TypeVar

from msgspec import Struct
from redis import exceptions

from envhost.errors import EnvhostError
from envhost_store.archive.entries import QueueCount, ReplayCount
from envhost_store.health.checks import missing_settings
from envhost_store.journal import Journal, layout
from envhost_store.workers import WorkerInfo

T = TypeVar("T")

_OUTAGES = (EnvhostError, exceptions.RedisError, exceptions.RedisClusterException, OSError)


class JournalState(Struct):
    """The memory is that of the fullest node. `backlog` counts ended episodes that wait for the archive."""

    sessions: int
    backlog: int
    backlog_age_s: float
    memory_bytes: int
    memory_limit_bytes: int | None
    durable: bool
    missing_settings: list[str] = []
    """Those that durability needs, such as `appendfsync always`."""
    damaged: int = 0
    """Episodes that were set aside in the last day, because a record of theirs could not be read."""


class ServiceState(Struct):
    """The state of the shared components. A field is None if its store did not respond."""

    journal: JournalState | None
    workers: list[WorkerInfo] | None
    queues: dict[str, QueueCount] | None
    replays: ReplayCount | None = None
    archive_damage: str | None = None

    @property
    def runners(self) -> dict[str, int]:
        """The number of jobs that the workers can run at once, for each queue."""
        return dict(sum((Counter(worker.runners) for worker in self.workers or ()), Counter()))


async def or_none(query: Awaitable[T], timeout_s: float) -> T | None:
    """Await a query. Return None if it times out or its store is down."""
    try:
        return await asyncio.wait_for(query, timeout_s)
    except _OUTAGES:
        return None


async def journal_state(journal: Journal) -> JournalState:
    nodes = await journal.connection.describe_nodes()
    if not all("used_memory" in node for node in nodes):
        raise EnvhostError("unavailable", "Redis does not answer INFO")
    oldest = (journal.ask(layout.outbox_key(shard), "ZRANGE", 0, 0, "WITHSCORES") for shard in layout.SHARDS)
    sessions, backlog, damaged, heads = await asyncio.gather(
        journal.count("sessions"), journal.count("outbox"), journal.count_damaged(), asyncio.gather(*oldest)
    )
    fullest = max(
        nodes, key=lambda node: (node["used_memory"] / (node["maxmemory"] or float("inf")), node["used_memory"])
    )
    return JournalState(
        sessions=sessions,
        backlog=backlog,
        backlog_age_s=max([0.0, *(time.time() - float(head[1]) for head in heads if head)]),
        memory_bytes=fullest["used_memory"],
        memory_limit_bytes=fullest["maxmemory"] or None,
        durable=not (missing := missing_settings(nodes)),
        missing_settings=missing,
        damaged=damaged,
    )
