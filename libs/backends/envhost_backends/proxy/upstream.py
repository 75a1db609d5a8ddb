"""One socket to an OpenEnv server, and so one instance of its environment. The server's messages are untrusted."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Self
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import CloseCode
from websockets.protocol import State

from envhost import parsing, wire
from envhost.addresses import is_loopback
from envhost.errors import EnvhostError, too_large

# Below WARNING, these libraries log URLs with their passwords.
for _library in ("httpx", "httpcore", "websockets.client"):
    logging.getLogger(_library).setLevel(logging.WARNING)

_CLOSE_TIMEOUT_S = 2.0
_MESSAGE_CHARS = 2000


class ServerFull(Exception):
    """The server has no room for another session."""


class Disconnected(Exception):
    """The socket cannot be opened, or has closed."""


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        """Refuse redirects, so that only the address that an admin configured is ever called."""
        return exc


def may_use_proxy(url: str) -> bool:
    return not is_loopback(urlsplit(url).hostname or "")


class Upstream:
    def __init__(self, socket: ClientConnection, deadline_s: float) -> None:
        self._socket = socket
        self._deadline_s = deadline_s
        self.on_close: Callable[[], Awaitable[None]] | None = None

    @classmethod
    async def open(cls, url: str, deadline_s: float, by_proxy: bool, connect_s: float | None = None) -> Self:
        """Connect. There is no timeout by default, because a container can start slowly, so the caller must set one."""
        try:
            socket = await _Connect(
                f"ws{url.removeprefix('http')}/ws",
                proxy=True if by_proxy else None,
                compression=None,
                open_timeout=connect_s,
                ping_timeout=None,  # A server cannot answer pings while a step blocks its event loop.
                close_timeout=_CLOSE_TIMEOUT_S,
                max_size=wire.MAX_OUTCOME_BYTES,
            )
        except (OSError, EOFError, WebSocketException) as error:
            raise Disconnected(str(error) or type(error).__name__) from None
        return cls(socket, deadline_s)

    @property
    def is_open(self) -> bool:
        return self._socket.state is State.OPEN

    async def ask(self, kind: str, data: Any = None) -> dict[str, Any]:
        """Send a message and return the reply's data.

        After any error but `invalid`, the caller must close the socket.
        """
        message = {"type": kind} if data is None else {"type": kind, "data": data}
        try:
            async with asyncio.timeout(self._deadline_s):
                # A full server sends an error and closes before the first request.
                with contextlib.suppress(ConnectionClosed):
                    await self._socket.send(wire.encode(message), text=True)
                reply = await self._socket.recv(decode=False)
        except TimeoutError:
            self._socket.transport.abort()
            raise EnvhostError("environment_timeout", f"the server gave no answer in {self._deadline_s:g} s") from None
        except asyncio.CancelledError:
            self._socket.transport.abort()  # Otherwise the next request would receive this request's reply.
            raise
        except ConnectionClosed as closed:
            if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
                raise too_large("the server's answer", wire.MAX_OUTCOME_BYTES) from None
            raise Disconnected("the server closed the socket") from None
        return _data_of(reply, kind)

    @contextlib.asynccontextmanager
    async def closed_on_error(self) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Close the socket, and wait for the server to close its side, because it has freed the slot by then."""
        try:
            with contextlib.suppress(ConnectionClosed, TimeoutError):
                async with asyncio.timeout(_CLOSE_TIMEOUT_S):
                    await self._socket.send('{"type":"close"}')
                    await self._socket.wait_closed()
        finally:
            self._socket.transport.abort()
            on_close, self.on_close = self.on_close, None
            if on_close:
                await on_close()


def read_object(text: bytes) -> dict[str, Any]:
    """Parse a JSON object within the gateway's limits. NaN and infinities, which Python servers write, become null."""
    name = "the server's answer"
    try:
        with contextlib.suppress(EnvhostError):
            return parsing.read_object(text, name, wire.MAX_OUTCOME_BYTES)
        return parsing.read_object(wire.encode(json.loads(text)), name, wire.MAX_OUTCOME_BYTES)
    except EnvhostError as error:
        raise EnvhostError("environment_failed", error.message) from None
    except (ValueError, RecursionError) as error:
        raise EnvhostError("environment_failed", f"{name} is not JSON in UTF-8: {error}") from None


def _data_of(reply: bytes, asked: str) -> dict[str, Any]:
    frame = read_object(reply)
    kind, data = frame.get("type"), frame.get("data")
    if not isinstance(data, dict) or kind not in ("error", "state" if asked == "state" else "observation"):
        raise EnvhostError("environment_failed", f"the server's answer to a {asked} is not OpenEnv's")
    if kind == "error":
        raise _refusal(data, asked)
    return data


def _refusal(data: dict[str, Any], asked: str) -> Exception:
    code, message = data.get("code"), str(data.get("message"))[:_MESSAGE_CHARS]
    root = "action" if asked == "step" else "options"
    if code == "CAPACITY_REACHED":
        return ServerFull()
    if code == "VALIDATION_ERROR":
        return EnvhostError("invalid", _problems(root, data.get("errors")) or f"{root}: {message}")
    if code == "SESSION_ERROR" and "serialize" in message and "Error" in message:
        # OpenEnv cannot serialise the error that a custom validator raised, and ends the session as a result.
        return EnvhostError("invalid", f"{root}: a validator of the environment refused it")
    return EnvhostError("environment_failed", f"the server failed in {asked}: {message}")


def _problems(root: str, errors: Any) -> str:
    try:
        named = (f"{'.'.join(map(str, (root, *each['loc'])))}: {each['msg']}" for each in errors[:10])
        return "; ".join(named)[:_MESSAGE_CHARS]
    except (TypeError, KeyError):
        return ""
