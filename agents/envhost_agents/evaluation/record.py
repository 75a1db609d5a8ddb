"""Keeps the gateway's record of an evaluation up to date, and sends the run's heartbeats."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Awaitable, Mapping
from typing import Any

from envhost import AsyncClient, EnvhostError
from envhost.client import Point
from envhost.runs.evaluation import Settings
from envhost.runs.report import KIND
from envhost_agents.runs import HEARTBEAT_S

RECORDING_PATIENCE_S = 10.0
POINTS_PER_REQUEST = 500

log = logging.getLogger("envhost.evaluation")


class RunRecord:
    """Sends a run's points to the gateway in the background.

    `is_essential` means that the run has no folder, so the gateway has the only copy. `commit` then waits for the
    gateway. Otherwise, the run continues even if the gateway cannot record it.
    """

    def __init__(self, client: AsyncClient, run_id: str, settings: Settings, is_essential: bool) -> None:
        self.is_forbidden = False
        """Whether the gateway is a public one, which does not record runs."""
        self._client = client
        self._run_id = run_id
        self._settings = settings
        self._is_essential = is_essential
        self._unsaved: dict[str, Any] | None = None
        self._unsent: dict[int, Point] = {}
        self._has_unsent = asyncio.Event()
        self._sending = asyncio.Lock()
        self._sender: asyncio.Task[None] | None = None

    async def open(self, summary: Mapping[str, Any]) -> None:
        self._unsaved = {"status": "running", "summary": {**summary, "heartbeat_s": HEARTBEAT_S}}
        await self._flush()
        self._sender = asyncio.create_task(self._keep_sending())

    def add(self, point: Point) -> None:
        self._unsent[point.step] = point
        self._has_unsent.set()

    async def commit(self) -> None:
        """Make sure that the points added so far are durable. If the run has a folder, they already are."""
        if self._is_essential and self._unsent:
            await self._send()

    async def close(self, status: str, summary: Mapping[str, Any]) -> None:
        """Send the remaining points, and then the final status, so that a finished run always has all its points."""
        try:
            is_sent = await self._flush()
        finally:
            if self._sender:
                self._sender.cancel()
                await asyncio.gather(self._sender, return_exceptions=True)
        self._unsaved = {"status": status, "summary": summary}
        if not (is_sent and await self._flush()):
            log.warning("run %s is in its folder, but the gateway did not record all of it", self._run_id)

    async def _flush(self) -> bool:
        return await (self._send() if self._is_essential else self._try_to_send())

    async def _keep_sending(self) -> None:
        """Send points as they arrive. If there are none, send an empty request as a heartbeat."""
        while not self.is_forbidden:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_S):  # Python 3.11's `wait_for` can swallow a cancellation.
                    await self._has_unsent.wait()
            self._has_unsent.clear()
            if not await self._try_to_send(is_heartbeat=True):
                await asyncio.sleep(HEARTBEAT_S)

    async def _try_to_send(self, is_heartbeat: bool = False) -> bool:
        try:
            return await self._send(is_heartbeat)
        except (EnvhostError, TimeoutError) as error:
            log.info("cannot record run %s: %r", self._run_id, error)
            self.is_forbidden |= isinstance(error, EnvhostError) and error.code == "forbidden"
            return False

    async def _send(self, is_heartbeat: bool = False) -> bool:
        async with self._sending:
            if self._unsaved:
                about: dict[str, Any] = {"env": self._settings.env, "settings": self._settings.model_dump(mode="json")}
                await self._request(self._client.save_run(self._run_id, kind=KIND, **about, **self._unsaved))
                self._unsaved = None
            for _ in range(0, max(len(self._unsent), is_heartbeat), POINTS_PER_REQUEST):
                points = list(itertools.islice(self._unsent.values(), POINTS_PER_REQUEST))
                await self._request(self._client.add_points(self._run_id, points))
                for point in points:
                    if self._unsent[point.step] is point:
                        del self._unsent[point.step]
        return True

    async def _request(self, request: Awaitable[None]) -> None:
        async with asyncio.timeout(None if self._is_essential else RECORDING_PATIENCE_S):
            await request
