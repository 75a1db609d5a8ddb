"""Takes a connection over from uvicorn at the upgrade: checks the caller as HTTP does, and picks the conversation."""

import asyncio
import contextlib
import math
import re
import socket
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from websockets.utils import accept_key

from envhost import wire
from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import messages
from envhost_gateway.episodes.batch import Batch, id_of
from envhost_gateway.episodes.core import Core
from envhost_gateway.gateway import Gateway
from envhost_gateway.transports.openenv.mcp.transports import McpConversation
from envhost_gateway.transports.openenv.paths import behind_root
from envhost_gateway.transports.openenv.socket import OpenEnvConversation
from envhost_gateway.transports.sockets.connection import Conversation, Socket

_OPENENV = re.compile(r"/envs/(?P<env>[^/]+)(?:/sessions/(?P<session>[^/]+))?/(?P<kind>ws|mcp)")
_ACCEPTED = (
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {}\r\n\r\n"
)
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 8}


class BatchConversation(Conversation):
    """`/v1/ws`: every message is a batch. Replies are sent as they are ready, and carry the message's `id`."""

    at_once = limits.MESSAGES_UNDER_WAY

    def __init__(self, socket: Socket, caller: Caller, core: Core) -> None:
        super().__init__(socket, caller)
        self._core = core

    def received(self, text: bytes) -> None:
        Batch(self._core, self.caller, text, self.socket.reply).begin()

    def refusal(self, error: EnvhostError, text: bytes) -> bytes:
        return wire.encode(messages.error_body(error) | {"id": id_of(text)})


class UpgradedSocket(Socket):
    """The class that uvicorn is given as `ws`. Its first bytes are the upgrade request, whole."""

    def __init__(self, config: Any, server_state: Any, app_state: dict[str, Any], **_: Any) -> None:
        self._gateway: Gateway = app_state["gateway"]
        super().__init__(self._gateway.room)
        self._connections: set[Any] = server_state.connections
        self._opening: asyncio.Task[None] | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._connections.add(self)
        self._gateway.sockets += 1
        transport.set_write_buffer_limits(limits.UNSENT_BYTES)
        with contextlib.suppress(OSError):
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

    def data_received(self, data: bytes) -> None:
        self._opening = asyncio.get_running_loop().create_task(self._open(data))
        self.data_received = super().data_received  # type: ignore[method-assign]
        self.transport.set_protocol(self)  # uvloop keeps the bound method, so make it look again.

    async def _open(self, request: bytes) -> None:
        start, *lines = request.decode("latin-1").rstrip("\r\n").split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        try:
            conversation = await self._admit(start.split(" ")[1], headers)
        except EnvhostError as error:
            if not self.transport.is_closing():
                self.transport.write(_refusal(error))
                self.transport.close()
        else:
            if not self.transport.is_closing():
                self.transport.write(_ACCEPTED.format(accept_key(headers["sec-websocket-key"])).encode())
                self.conversation = conversation
                self._go_on()
        self._opening = None

    async def _admit(self, target: str, headers: dict[str, str]) -> Conversation:
        gateway, url = self._gateway, urlsplit(f"//gateway{target}" if target.startswith("/") else "")
        path = behind_root(unquote(url.path), gateway.settings.root_env)
        peer = self.transport.get_extra_info("peername")
        caller = await gateway.access.admit(path, headers, peer[0] if isinstance(peer, tuple) else "")
        if headers.get("sec-websocket-version") != "13" or not headers.get("sec-websocket-key"):
            raise EnvhostError("unreadable", "a socket needs Sec-WebSocket-Version 13 and a Sec-WebSocket-Key")
        if gateway.sockets > gateway.settings.max_sockets:
            raise limits.overloaded("sockets open")
        if path == "/v1/ws":
            return BatchConversation(self, caller, gateway.core)
        route = _OPENENV.fullmatch(path)
        if route is None:
            raise EnvhostError("not_found", "no socket is here; use /v1/ws or /envs/NAME/ws")
        if route["env"] not in gateway.backends.names():
            await gateway.backends.find(route["env"])
        resumed = parse_qs(url.query).get("session_id", [None])[0]
        kind = OpenEnvConversation if route["kind"] == "ws" else McpConversation
        return kind(self, caller, gateway.core, route["env"], route["session"], resumed)


def _refusal(error: EnvhostError) -> bytes:
    body = wire.encode(messages.error_body(error))
    head = [f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}", "Content-Type: application/json"]
    head += [f"Content-Length: {len(body)}", "Connection: close"]
    if error.retry_after is not None:
        head.append(f"Retry-After: {math.ceil(error.retry_after)}")
    return "\r\n".join([*head, "", ""]).encode() + body
