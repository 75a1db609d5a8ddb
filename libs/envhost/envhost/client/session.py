"""A session as a client holds it. It numbers the steps and names the resets and forks, so a repeat is harmless."""

import asyncio
import uuid
from collections.abc import Mapping
from typing import Self, Unpack

from envhost.client.records import Action, Reset, Result
from envhost.client.transport import Transport, route
from envhost.client.wire import given


class AsyncSession:
    """Get one from `AsyncClient.create` or `resume`. Calls made at the same time run in their order.

    `result` is the latest result that this object has seen.
    """

    def __init__(self, transport: Transport, result: Result) -> None:
        self.result = result
        self._transport = transport
        self._lock = asyncio.Lock()

    @property
    def id(self) -> str:
        return self.result.session_id

    async def step(self, action: Action) -> Result:
        """Take the next step, once.

        If this gives up or is cancelled, the step may have been applied: send the same action again, or `refresh`.
        """
        async with self._lock:
            fields = {"action": action, "step": self.result.step + 1, "episode_id": self.result.episode_id}
            self.result = Result.model_validate(await self._transport.operate("step", self.id, fields))
            return self.result

    async def reset(self, **reset: Unpack[Reset]) -> Result:
        """Begin a new episode. Nothing is taken over from the last reset."""
        async with self._lock:
            fields = given(**reset, request_id=uuid.uuid4().hex)
            self.result = Result.model_validate(await self._transport.operate("reset", self.id, fields))
            return self.result

    async def fork(
        self, step: int | None = None, count: int = 1, *, labels: Mapping[str, str] | None = None
    ) -> list["AsyncSession"]:
        """New sessions that go on from `step` of this episode (default: that of `result`), with `labels` added."""
        async with self._lock:
            origin = {"episode_id": self.result.episode_id, "step": self.result.step if step is None else step}
            fields = given(**origin, count=count, labels=labels, request_id=uuid.uuid4().hex)
            reply = await self._transport.operate("fork", self.id, fields)
            return [AsyncSession(self._transport, Result.model_validate(each)) for each in reply["sessions"]]

    async def refresh(self) -> Result:
        """Fetch the latest result, and go on from there."""
        async with self._lock:
            self.result = Result.model_validate(await self._transport.request("GET", route("sessions", self.id)))
            return self.result

    async def close(self) -> None:
        """End the session. An unfinished episode is archived as abandoned."""
        async with self._lock:
            await self._transport.operate("close", self.id, {})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
