"""The connection to one replica. It carries many calls at once, matches answers to them by id, and never retries."""

import asyncio
import contextlib
import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from envhost import protocol, wire
from envhost.calls.messages import CallHost, CallReply, decode_request
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost_backends.interface import Call

Address = str | tuple[str, int]
"""The path of a Unix socket, or an IP address and a port."""

PING_EVERY_S = 2.0
MISSED_PINGS = 4
"""A replica answers pings even while steps hang, so one that misses this many in a row is frozen or unreachable."""
_GATHER_S = 0.0005
"""How long calls may be batched, multiplied by the number of calls that were open when the last frame was sent."""
_LONGEST_GATHER_S = 0.01


class Connection(ABC):
    """The interface that the backend uses for a connection, whichever protocol the replica speaks."""

    def __init__(self, address: Address, description: Description, deadline_s: float) -> None:
        self.address = address
        self.description = description
        self._deadline_s = description.step_deadline_s or deadline_s
        self._lost = asyncio.Event()

    def start(self, on_answer: Callable[["Connection", Call, wire.Answer], None]) -> None:
        self._on_answer = on_answer

    async def wait_until_lost(self) -> None:
        while not self._lost.is_set():
            try:
                await asyncio.wait_for(self._lost.wait(), PING_EVERY_S)
            except TimeoutError:
                self._ping()

    @abstractmethod
    def send(self, call: Call) -> None: ...

    @abstractmethod
    def cancel(self, call: Call) -> None: ...

    @abstractmethod
    def release(self, reservation: str) -> None:
        """End the process that ran the calls with this reservation."""

    @abstractmethod
    async def recycle(self) -> bool:
        """Make the replica replace its step processes, for all its callers. Return whether it confirmed that it has."""

    @abstractmethod
    def close(self) -> list[Call]:
        """Close the connection, and return the calls that have not been answered."""

    @abstractmethod
    def _ping(self) -> None: ...


class ReplicaConnection(Connection, asyncio.Protocol):
    def __init__(
        self, address: Address, description: Description, deadline_s: float, writer: asyncio.StreamWriter
    ) -> None:
        super().__init__(address, description, deadline_s)
        self._writer = writer  # The writer must be kept, because it closes its socket when it is garbage-collected.
        self._loop = asyncio.get_running_loop()
        self._reader = protocol.FrameReader(protocol.MAX_FRAME_BYTES)
        self._ids = itertools.count()
        self._calls: dict[int, Call] = {}
        self._recycles: dict[int, asyncio.Event] = {}
        self._hosting: set[asyncio.Task[None]] = set()
        self._unsent: list[protocol.Call | protocol.Cancel] = []
        self._unsent_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._open_at_flush = 0
        self._last_sent_id = -1
        self._missed_pings = 0

    def start(self, on_answer: Callable[[Connection, Call, wire.Answer], None]) -> None:
        super().start(on_answer)
        self._writer.transport.set_protocol(self)

    def send(self, call: Call) -> None:
        header, request = call.header, wire.encode(call.request)
        message = protocol.Call(next(self._ids), request, call.deadline_s or self._deadline_s, call.owner)
        if header:
            message.episode_id, message.joinable = header.episode_id, type(call.request) is wire.StepRequest
            if call.with_spec:
                message.spec = wire.encode(header.spec)
        if call.isolated:  # An owner's graders must not use up the share of the replica that its steps need.
            message.isolated, message.owner = True, f"{call.owner}/isolated"
            message.reservation = call.reservation
        self._calls[message.id] = call
        self._queue(message, len(request) + len(message.spec))

    def cancel(self, call: Call) -> None:
        for call_id in [call_id for call_id, each in self._calls.items() if each is call]:
            del self._calls[call_id]
            self._queue(protocol.Cancel(call_id), 0)

    def release(self, reservation: str) -> None:
        self._write([protocol.Release(reservation)])

    async def recycle(self) -> bool:
        message = protocol.Recycle(next(self._ids))
        confirmed = self._recycles[message.id] = asyncio.Event()
        self._write([message])
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(confirmed.wait(), PING_EVERY_S * MISSED_PINGS)
        return self._recycles.pop(message.id).is_set()

    def close(self) -> list[Call]:
        self._writer.transport.abort()
        unanswered, self._calls = list(self._calls.values()), {}
        return unanswered

    def _queue(self, message: protocol.Call | protocol.Cancel, size: int) -> None:
        """Queue a message, and delay it briefly if more are likely to follow.

        Waking a replica takes longer than a quick step does, so batching calls saves time. The queue is sent at once if
        the last call sent has been answered, and as many calls are open as at the last flush. A single session
        therefore never waits, and neither does a trainer that steps all its sessions together.
        """
        self._unsent.append(message)
        self._unsent_bytes += size
        if self._unsent_bytes > protocol.FULL_FRAME_BYTES:
            self._flush()
        elif len(self._calls) >= self._open_at_flush and self._last_sent_id not in self._calls:
            self._open_at_flush = sys.maxsize
            self._loop.call_soon(self._flush)
        elif len(self._unsent) == 1:
            gather_s = min(_GATHER_S * self._open_at_flush, _LONGEST_GATHER_S)
            self._timer = self._loop.call_later(gather_s, self._flush)

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._unsent:
            self._write(self._unsent)
            self._open_at_flush, self._last_sent_id = len(self._calls), self._unsent[-1].id
            self._unsent, self._unsent_bytes = [], 0

    def _write(self, messages: Sequence[protocol.Message]) -> None:
        if not self._writer.is_closing():
            self._writer.write(protocol.frame(protocol.pack(messages)))

    def _ping(self) -> None:
        self._missed_pings += 1
        if self._missed_pings > MISSED_PINGS or self._writer.is_closing():
            self._lost.set()
        self._write([])

    def data_received(self, data: bytes) -> None:
        self._missed_pings = 0
        try:
            frames = [protocol.unpack_replies(payload) for payload in self._reader.feed(data)]
        except ValueError:
            return self._lost.set()
        for frame in frames:
            self._take_replies(frame) if isinstance(frame, list) else self._take_requests(frame.requests)
        return None

    def _take_replies(self, replies: list[protocol.Reply]) -> None:
        for call_id, encoded in replies:
            if call := self._calls.pop(call_id, None):
                self._on_answer(self, call, read_answer(encoded))
            elif confirmed := self._recycles.get(call_id):
                confirmed.set()

    def _take_requests(self, requests: list[protocol.HostRequest]) -> None:
        """Serve the replica's requests for recorded calls, but only for steps that it is running for this caller."""
        for call_id, number, request in requests:
            if call := self._calls.get(call_id):
                self._hosting.add(task := self._loop.create_task(self._host(call.calls, number, request)))
                task.add_done_callback(self._hosting.discard)

    async def _host(self, calls: CallHost | None, number: int, request: bytes) -> None:
        try:
            if calls is None:  # The step was prepared for a replica of the same version whose code made no calls.
                raise EnvhostError("unavailable", f"{self.description.name} has begun to make calls; try again")
            reply = CallReply(await calls(decode_request(request)))
        except EnvhostError as error:
            reply = CallReply(failure=wire.Failure(error.code, error.message))
        except (ValueError, RecursionError) as error:
            reply = CallReply(failure=wire.Failure("environment_failed", f"the step's call cannot be read: {error}"))
        self._write([protocol.HostReply(number, wire.encode(reply))])

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost.set()


def read_answer(encoded: bytes) -> wire.Answer:
    try:
        answer: wire.Answer = wire.decode_answer(encoded)
    except (ValueError, RecursionError) as error:
        return wire.Failure("environment_failed", f"the environment's answer cannot be read: {error}")
    return answer


async def connect(address: Address) -> tuple[bytes, asyncio.StreamReader, asyncio.StreamWriter]:
    """Connect and read the replica's greeting, or raise `OSError`."""
    async with asyncio.timeout(PING_EVERY_S * MISSED_PINGS):
        opening = asyncio.open_unix_connection(address) if isinstance(address, str) else None
        reader, writer = await (opening or asyncio.open_connection(*address))
        try:
            return await read_frame(reader), reader, writer
        except BaseException:
            writer.transport.abort()
            raise


async def read_frame(reader: asyncio.StreamReader) -> bytes:
    try:
        length = int.from_bytes(await reader.readexactly(4))
        if length > protocol.MAX_FRAME_BYTES:
            raise ConnectionError("what answers there is not an envhost environment")
        return await reader.readexactly(length)
    except asyncio.IncompleteReadError:
        raise ConnectionError("the connection closed") from None
