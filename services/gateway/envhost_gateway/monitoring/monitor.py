"""A gateway's part in monitoring: it beats, and it takes a census for those who ask."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from envhost_gateway.episodes.core import Core
from envhost_gateway.monitoring.census import Census, journal_state, or_none, queue_counts
from envhost_gateway.monitoring.problems import unreachable
from envhost_gateway.monitoring.pulse import BEAT_S, Pulse
from envhost_gateway.monitoring.trends import Trends
from envhost_store import workers
from envhost_store.archive import AsyncArchive
from envhost_store.journal.connection import Connection

_FRESH_S = 1.0
_REDIS_PATIENCE_S = 4.0
_SQL_PATIENCE_S = 8.0


class Monitor:
    def __init__(self, core: Core, archive: AsyncArchive, redis_url: str) -> None:
        self.trends = Trends()
        self._core = core
        self._archive = archive
        self._plain = Connection(redis_url, 0)
        self._taking: asyncio.Task[Census] | None = None
        self._taken_at = 0.0

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        beating = asyncio.create_task(self._beat_for_ever())
        try:
            yield
        finally:
            beating.cancel()
            await self._plain.close()

    async def census(self) -> Census:
        """It also brings `trends` up to date. However many ask, it is taken at most once a second."""
        if self._taking is None or (self._taking.done() and time.monotonic() > self._taken_at + _FRESH_S):
            self._taking, self._taken_at = asyncio.create_task(self._take_census()), time.monotonic()
        return await asyncio.shield(self._taking)

    async def _take_census(self) -> Census:
        journal, alive, queues, _ = await asyncio.gather(
            or_none(journal_state(self._core.journal), _REDIS_PATIENCE_S),
            or_none(workers.alive(self._plain.redis), _REDIS_PATIENCE_S),
            or_none(self._archive.run(queue_counts), _SQL_PATIENCE_S),
            or_none(self.trends.catch_up(self._plain.redis), _REDIS_PATIENCE_S),
        )
        return Census(journal, alive, queues)

    async def _beat_for_ever(self) -> None:
        """All gateways beat at the same moments of the clock, so that their beats add up."""
        pulse = Pulse(self._core.meters)
        while True:
            at = (int(time.time() + 0.1) // BEAT_S + 1) * BEAT_S
            await asyncio.sleep(at - time.time())
            await or_none(pulse.beat(self._plain.redis, at, unreachable(self._core.backends)), _REDIS_PATIENCE_S)
