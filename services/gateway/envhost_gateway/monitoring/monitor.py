"""Publishes this gateway's metrics regularly, and reads the state of the whole service on request."""

import asyncio
import time

from envhost_gateway.episodes.core import Core
from envhost_gateway.monitoring.problems import unreachable
from envhost_gateway.monitoring.reports import REPORT_EVERY_S, MetricsPublisher, Trends
from envhost_gateway.monitoring.state import ServiceState, journal_state, or_none
from envhost_store import workers
from envhost_store.archive import AsyncArchive
from envhost_store.journal.connection import Connection

_FRESH_S = 1.0
_FAILED_WITHIN_S = 3600
_MISMATCHED_WITHIN_S = 86_400
_REDIS_TIMEOUT_S = 4.0
_SQL_TIMEOUT_S = 8.0


class Monitor:
    def __init__(self, core: Core, archive: AsyncArchive, redis_url: str) -> None:
        self.trends = Trends()
        self._core = core
        self._archive = archive
        self._plain = Connection(redis_url, 0)
        self._reading: asyncio.Task[ServiceState] | None = None
        self._read_at = 0.0

    async def close(self) -> None:
        await self._plain.close()

    async def state(self) -> ServiceState:
        """Read the service's state and update `trends`. Callers share the result, which is cached for one second."""
        if self._reading is None or (self._reading.done() and time.monotonic() > self._read_at + _FRESH_S):
            self._reading, self._read_at = asyncio.create_task(self._read_state()), time.monotonic()
        return await asyncio.shield(self._reading)

    async def _read_state(self) -> ServiceState:
        journal, alive, queues, replays, _ = await asyncio.gather(
            or_none(journal_state(self._core.journal), _REDIS_TIMEOUT_S),
            or_none(workers.alive(self._plain.redis), _REDIS_TIMEOUT_S),
            or_none(self._archive.run(lambda sql: sql.count_jobs(_FAILED_WITHIN_S)), _SQL_TIMEOUT_S),
            or_none(self._archive.run(lambda sql: sql.replays.count(_MISMATCHED_WITHIN_S)), _SQL_TIMEOUT_S),
            or_none(self.trends.catch_up(self._plain.redis), _REDIS_TIMEOUT_S),
        )
        return ServiceState(journal, alive, queues, replays, await self._archive.damage())

    async def publish_forever(self) -> None:
        """All gateways publish at the same clock times, so that their reports cover the same intervals."""
        publisher = MetricsPublisher(self._core.meters)
        while True:
            at = (int(time.time() + 0.1) // REPORT_EVERY_S + 1) * REPORT_EVERY_S
            await asyncio.sleep(at - time.time())
            await or_none(publisher.publish(self._plain.redis, at, unreachable(self._core.backends)), _REDIS_TIMEOUT_S)
