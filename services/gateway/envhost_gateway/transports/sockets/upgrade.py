"""Takes over a connection from uvicorn at the WebSocket upgrade, authenticates the caller and selects a handler."""

import asyncio
import contextlib
import math
import re
import socket
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from websockets import Headers, Request, Response, ServerProtocol

from envhost import wire
from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import messages
from envhost_gateway.episodes.batch import Batch
from envhost_gateway.episodes.core import Core
from envhost_gateway.gateway import Gateway
from envhost_gateway.transports.openenv.mcp.results import read_display
from envhost_gateway.transports.openenv.mcp.transports import McpHandler
from envhost_gateway.transports.openenv.paths import behind_root
from envhost_gateway.transports.openenv.socket import OpenEnvHandler
from envhost_gateway.transports.root_path import without_root
from envhost_gateway.transports.sockets.connection import MessageHandler, Socket

_OPENENV = re.compile(r"/envs/(?P<env>[^/]+)(?:/sessions/(?P<session>[^/]+))?/(?P<kind>ws|mcp)")
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 8}


class BatchHandler(MessageHandler):
    """Handles `/v1/ws`, where every message is a batch. Replies may be out of order, and repeat the message's `id`."""

    max_in_flight = limits.MESSAGES_UNDER_WAY

    def __init__(self, socket: Socket, caller: Caller, core: Core) -> None:
        super().__init__(socket, caller)
        self._core = core

    def received(self, text: bytes) -> None:
        Batch(self._core, self.caller, text, self.socket.reply).begin()

    def refusal(self, error: EnvhostError, text: bytes) -> bytes:
        return wire.encode(messages.error_body(error) | {"id": messages.id_of(text)})


class UpgradedSocket(Socket):
    """The class for uvicorn's `ws` option. The first data that uvicorn passes to it is the whole upgrade request."""

    def __init__(self, config: Any, server_state: Any, app_state: dict[str, Any], **_: Any) -> None:
        self._gateway: Gateway = app_state["gateway"]
        super().__init__(self._gateway.budget)
        self._connections: set[Any] = server_state.connections

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._connections.add(self)
        self._gateway.sockets += 1
        transport.set_write_buffer_limits(limits.UNSENT_BYTES)
        transport.pause_reading()  # Frames wait until the handshake has been answered.
        # The task first runs after uvicorn has passed the request to `data_received`.
        self._opening = asyncio.get_running_loop().create_task(self._open())
        with contextlib.suppress(OSError):  # TCP keep-alive detects dead peers, because the gateway sends no pings.
            raw = transport.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in _KEEP_ALIVE.items():
                if hasattr(socket, option):
                    raw.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        self._gateway.sockets -= 1
        super().connection_lost(exc)

    def retire(self, within: float) -> None:
        self.shutdown()

    async def _open(self) -> None:
        # uvicorn has already validated the request. The parser of `websockets` would refuse a header of over 8 KiB.
        start, *lines = self._unread.decode("latin-1").rstrip("\r\n").split("\r\n")
        self._unread.clear()
        method, target, _ = start.split(" ")
        headers = [(name.lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)]
        try:
            handler = await self._admit(target, dict(headers))
            handshake = ServerProtocol(
                select_subprotocol=lambda _, offers: next((o for o in offers if o == handler.subprotocol), None)
            )
            response = handshake.accept(Request(target, Headers(headers)))
            if fault := handshake.handshake_exc or (method != "GET" and f"the method is {method}, not GET"):
                raise EnvhostError("unreadable", f"this is not a WebSocket handshake: {fault}")
        except EnvhostError as error:
            if not self.transport.is_closing():
                self.transport.write(_refusal(error).serialize())
                self.transport.close()
        else:
            if not self.transport.is_closing():
                self.transport.write(response.serialize())
                self.transport.resume_reading()
                self.handler = handler
                self.reply(None)
        del self._opening  # A finished task would add over half a KiB to every idle socket.

    async def _admit(self, target: str, headers: dict[str, str]) -> MessageHandler:
        gateway, url = self._gateway, urlsplit(f"//gateway{target}" if target.startswith("/") else "")
        path = behind_root(without_root(unquote(url.path), gateway.settings.root_path), gateway.settings.root_env)
        peer = self.transport.get_extra_info("peername")
        caller = await gateway.access.admit(path, headers, peer[0] if isinstance(peer, tuple) else "")
        if gateway.sockets > gateway.settings.max_sockets:
            raise limits.overloaded("sockets open")
        if path == "/v1/ws":
            return BatchHandler(self, caller, gateway.core)
        route = _OPENENV.fullmatch(path)
        if route is None:
            raise EnvhostError("not_found", "there is no WebSocket at this path; use /v1/ws or /envs/NAME/ws")
        if route["env"] not in gateway.backends.names():
            await gateway.backends.find(route["env"])
        resumed = parse_qs(url.query).get("session_id", [None])[0]
        display = read_display(url.query)
        if route["kind"] == "mcp":
            return McpHandler(self, caller, gateway.core, route["env"], route["session"], resumed, display)
        if display.hide_rewards:
            raise EnvhostError("invalid", "rewards: only /mcp can hide them; a step on /ws always returns its reward")
        return OpenEnvHandler(self, caller, gateway.core, route["env"], route["session"], resumed)


def _refusal(error: EnvhostError) -> Response:
    response = ServerProtocol().reject(error.status, wire.encode(messages.error_body(error)).decode())
    del response.headers["Content-Type"]
    response.headers["Content-Type"] = "application/json"
    if error.retry_after is not None:
        response.headers["Retry-After"] = str(math.ceil(error.retry_after))
    return response
