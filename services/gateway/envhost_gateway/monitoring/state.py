"""Reads the state of the journal, the workers and the queues, which all gateways share."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable
from typing import Annotated, TypeVar

from msgspec import Meta, Struct
from redis import exceptions

from envhost.errors import EnvhostError
from envhost_store.archive.entries import QueueCount, ReplayCount
from envhost_store.health.checks import missing_settings
from envhost_store.journal import Journal, layout
from envhost_store.workers import WorkerInfo

T = TypeVar("T")

_OUTAGES = (EnvhostError, exceptions.RedisError, exceptions.RedisClusterException, OSError)


class JournalState(Struct):
    """The state of the journal, which keeps live episodes in Redis."""

    sessions: Annotated[int, Meta(description="The number of open sessions.")]
    backlog: Annotated[int, Meta(description="The number of ended episodes that are waiting to be archived.")]
    backlog_age_s: Annotated[float, Meta(description="How many seconds the oldest of those episodes has waited.")]
    memory_bytes: Annotated[int, Meta(description="The memory in use on the fullest Redis node.")]
    memory_limit_bytes: Annotated[int | None, Meta(description="That node's memory limit, or null if it has none.")]
    durable: Annotated[bool, Meta(description="Whether Redis is configured to keep every acknowledged step.")]
    missing_settings: Annotated[
        list[str],
        Meta(
            description="The Redis settings that durability needs and that are not set, such as `appendfsync always`."
        ),
    ] = []
    damaged: Annotated[
        int, Meta(description="The number of episodes that were lost to an unreadable record in the last day.")
    ] = 0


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
