"""Sends shell calls to the sandbox services. This runs in a gateway, or in an author's own process."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from envhost import wire
from envhost.addresses import resolve
from envhost.calls.messages import UseShell
from envhost.config import EnvConfig, SandboxConfig
from envhost.errors import EnvhostError
from envhost.shell.messages import (
    HEARTBEAT_S,
    ROUTE,
    VARIABLE,
    Limits,
    SandboxReply,
    SandboxRequest,
    ShellCall,
    ShellResult,
    Take,
)

if TYPE_CHECKING:  # aiohttp is slow to import, and many services never use a sandbox.
    import aiohttp

_SILENCE_S = 5 * HEARTBEAT_S
_CONNECT_S = 2.0
_LOOK_EVERY_S = 2.0
_AVOID_S = 10.0
_PAUSE_S = 0.05
_MAX_LOSSES = 3
"""The maximum number of lost connections in one call, so that a command that kills services is not retried forever."""
_DEFAULT_LIMITS = Limits(**SandboxConfig().model_dump())
_NONE_NAMED = f"no sandbox service is named in {VARIABLE}, and ctx.shell needs one"
_NONE_FOUND = "ctx.shell needs a sandbox service, and none is found at {} (Compose starts one with `--profile sandbox`)"


class Sandboxes:
    """A client for a pool of sandbox services, any of which can run any call.

    A session stays with one service while that service responds, because it has the session's layers unpacked. A host
    name in `targets` covers all of its addresses. If no service is reachable, `wake` is called to start one.
    """

    def __init__(
        self,
        targets: Sequence[str],
        envs: Mapping[str, EnvConfig],
        patience_s: float,
        wake: Callable[[], None] | None = None,
    ) -> None:
        self._targets = targets
        self._limits = {name: Limits(**each.sandbox.model_dump()) for name, each in envs.items()}
        self._patience_s = patience_s
        self._wake = wake
        self._addresses: list[str] = []
        self._looked_at = -_LOOK_EVERY_S
        self._failed_at: dict[str, float] = {}
        self._sessions: dict[str, aiohttp.ClientSession] = {}

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def use(self, env: str, session: str, start: str | None, request: UseShell) -> wire.CallRecord:
        """Run a shell call for a step that started from the snapshot `start`. `session` has the form `OWNER/ID`."""
        began = time.monotonic()
        try:
            call = msgspec.json.decode(request.body, type=ShellCall)
        except ValueError as error:
            raise EnvhostError(
                "environment_failed", f"ctx.shell.{request.key.name} has an invalid argument: {error}"
            ) from None
        operation = call.operation
        if isinstance(operation, Take):
            operation = replace(operation, source=operation.source or start)
        limits = self._limits.get(env, _DEFAULT_LIMITS)
        body = wire.encode(SandboxRequest(call.snapshot or start, operation, limits, session.partition("/")[0]))
        return request.key.record(wire.encode(await self._ask_any(session, body)), time.monotonic() - began)

    async def _ask_any(self, session: str, body: bytes) -> ShellResult:
        import aiohttp

        if not self._targets:
            raise EnvhostError("environment_failed", _NONE_NAMED)
        give_up_at, losses = time.monotonic() + self._patience_s, 0
        while True:
            addresses, failure, unusable = await self._in_order(session), None, 0
            for address in addresses:
                try:
                    reply = await self._post(address, body)
                except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
                    reply = SandboxReply()
                except (aiohttp.ClientError, TimeoutError, ValueError):
                    reply, give_up_at, losses = SandboxReply(), time.monotonic() + self._patience_s, losses + 1
                if reply.result:
                    return reply.result
                match reply.failure:
                    case wire.Failure(code="unavailable"):
                        failure = reply.failure
                    case wire.Failure(code="unusable") if unusable + 1 < len(addresses):
                        unusable += 1
                    case wire.Failure(message=message):
                        raise EnvhostError("environment_failed", message)
                self._failed_at[address] = time.monotonic()
                if losses >= _MAX_LOSSES:
                    raise _outage("the connection to the sandbox service was lost on every attempt at this call")
            if failure or time.monotonic() > give_up_at:
                silence = "no sandbox service answers" if self._addresses else _NONE_FOUND.format(self._targets[0])
                raise _outage(failure.message if failure else silence)
            if self._wake:
                self._wake()
            await asyncio.sleep(_PAUSE_S)

    async def _in_order(self, session: str) -> list[str]:
        """Order the services for a session by rendezvous hashing, so that few sessions move when the pool changes."""
        now = time.monotonic()
        if now > self._looked_at + _LOOK_EVERY_S or not self._addresses:
            self._looked_at = now
            self._addresses = [each for target in self._targets for each in await _resolve(target)] or self._addresses
            self._failed_at = {each: at for each, at in self._failed_at.items() if at > now - _AVOID_S}
        return sorted(
            self._addresses,
            key=lambda each: (each in self._failed_at, hashlib.sha256(f"{session} {each}".encode()).digest()),
        )

    async def _post(self, address: str, body: bytes) -> SandboxReply:
        import aiohttp

        path = address.removeprefix("unix:") if address.startswith("unix:") else ""
        if path not in self._sessions:
            self._sessions[path] = aiohttp.ClientSession(
                connector=aiohttp.UnixConnector(path, limit=0) if path else aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_S, sock_read=_SILENCE_S),
            )
        async with self._sessions[path].post(f"http://{'sandbox' if path else address}{ROUTE}", data=body) as response:
            if response.status != 200:
                return SandboxReply(
                    failure=wire.Failure("unavailable", f"a sandbox service answered {response.status}")
                )
            return msgspec.json.decode(await response.read(), type=SandboxReply)


async def _resolve(target: str) -> list[str]:
    if target.startswith("unix:"):
        return [target]
    return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in await resolve(target)]


def _outage(cause: str) -> EnvhostError:
    return EnvhostError("unavailable", f"{cause}; nothing changed, so try again", 1)
