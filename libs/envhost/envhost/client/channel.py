"""The WebSocket that carries session operations. Operations from one iteration of the event loop share a message.

The channel sends each operation once, and leaves retries to the transport. It sends no pings. If a reply does not
arrive in time, the transport opens a new channel.
"""

import asyncio
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode

from envhost.client.address import Address
from envhost.client.wire import error_in, refusal
from envhost.errors import EnvhostError

MAX_OPS = 1024
MAX_BYTES = 512 * 1024
"""A larger operation gets its own message, so that no other operation fails if it is refused for its size."""
_MAX_IN_FLIGHT = 48
"""The gateway stops reading at 64 unanswered messages. Beyond this number, queueing operations share messages too."""


@dataclass(slots=True)
class _Call:
    op: bytes
    reply: asyncio.Future[dict[str, Any]]
    may_queue: bool


class Channel:
    """One WebSocket connection. When it is no longer `usable`, the transport opens another."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._unsent: list[_Call] = []
        self._sent: dict[int, list[_Call]] = {}
        self._wanted = asyncio.Event()
        self._retired = False
        self._callers = 0
        self._task = asyncio.create_task(self._run())

    @property
    def usable(self) -> bool:
        return not (self._retired or self._task.done())

    async def call(self, op: bytes, may_queue: bool = False) -> dict[str, Any]:
        """Send an operation, and return its part of the reply.

        `may_queue` means that the operation may have to wait for a free session on a third-party server. It is then
        sent in its own message. The gateway answers a message as a whole, so otherwise the operation could block the
        very sessions that it is waiting for.
        """
        call = _Call(op, asyncio.get_running_loop().create_future(), may_queue)
        self._unsent.append(call)
        self._wanted.set()
        self._callers += 1
        try:
            return await call.reply
        except asyncio.CancelledError:
            self._retired = True  # The connection may be dead. Other calls on it may still finish.
            raise
        finally:
            self._callers -= 1
            if self._retired and not self._callers:
                self._task.cancel()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        failure = EnvhostError("unavailable", "the connection was closed")
        try:
            await self._read_replies()
        except InvalidStatus as error:
            reply = error.response
            headers = {name.lower(): value for name, value in reply.headers.raw_items()}
            failure = refusal(reply.status_code, headers, bytes(reply.body or b""))
        except ConnectionClosed as error:
            if error.rcvd and error.rcvd.code == CloseCode.MESSAGE_TOO_BIG:
                self._refuse_largest(EnvhostError("too_large", "the request is larger than the gateway accepts"))
            failure = EnvhostError("unavailable", f"the connection dropped ({error})")
        except (OSError, EOFError, WebSocketException) as error:
            failure = EnvhostError("unavailable", f"cannot connect ({error}); is `envhost up` running?")
        except (msgspec.DecodeError, KeyError, TypeError, ValueError) as error:
            failure = EnvhostError("unreadable", f"{self._address.url} does not answer as a gateway does: {error!r}")
        finally:
            self._retired = True
            _fail([*self._unsent, *itertools.chain(*self._sent.values())], failure)

    async def _read_replies(self) -> None:
        socket = await connect(
            f"ws{self._address.url.removeprefix('http')}/v1/ws",
            additional_headers=self._address.headers,
            proxy=None if self._address.loopback else True,
            compression=None,
            ping_interval=None,
            open_timeout=None,
            close_timeout=1,
            max_size=None,
        )
        sender = asyncio.create_task(self._send(socket))
        try:
            while True:
                self._deliver(msgspec.json.decode(await socket.recv(decode=False)))
        finally:
            self._retired = True
            sender.cancel()
            try:
                async with asyncio.timeout(1):
                    await socket.close()
            except TimeoutError:
                socket.transport.abort()

    async def _send(self, socket: ClientConnection) -> None:
        numbers = itertools.count(1)
        while await self._wanted.wait():
            self._wanted.clear()
            messages = {next(numbers): calls for calls in _pack(self._unsent, _MAX_IN_FLIGHT - len(self._sent))}
            self._unsent = []
            self._sent.update(messages)
            for number, calls in messages.items():
                text = b'{"id":%d,"ops":[%b]}' % (number, b",".join(call.op for call in calls))
                try:
                    await socket.send(text, text=True)
                except ConnectionClosed:
                    return

    def _deliver(self, message: dict[str, Any]) -> None:
        if "error" not in message:
            for call, item in zip(self._sent[message["id"]], message["results"], strict=True):
                if call.reply.done():
                    continue
                if "error" in item:
                    call.reply.set_exception(error_in(item["error"]))
                else:
                    call.reply.set_result(item)
            del self._sent[message["id"]]
        elif message.get("id") in self._sent:
            _fail(self._sent.pop(message["id"]), error_in(message["error"]))
        else:
            self._refuse_largest(error_in(message["error"]))

    def _refuse_largest(self, error: EnvhostError) -> None:
        """Fail the largest message. The gateway cannot report the id of a message that was too large to read."""
        if self._sent:
            largest = max(self._sent, key=lambda number: sum(len(call.op) for call in self._sent[number]))
            _fail(self._sent.pop(largest), error)


def _pack(calls: list[_Call], spare_messages: int) -> Iterator[list[_Call]]:
    message: list[_Call] = []
    size = 0
    for call in calls:
        if call.reply.done():
            continue
        if call.may_queue and spare_messages > 0:
            spare_messages -= 1
            yield [call]
            continue
        if message and (len(message) == MAX_OPS or size + len(call.op) > MAX_BYTES):
            yield message
            message, size = [], 0
        message.append(call)
        size += len(call.op)
    if message:
        yield message


def _fail(calls: list[_Call], error: EnvhostError) -> None:
    for call in calls:
        if not call.reply.done():
            call.reply.set_exception(EnvhostError(error.code, error.message, error.retry_after))
