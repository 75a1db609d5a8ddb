"""The one long-lived connection to a replica. It sends together all the calls that are waiting, and never retries."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic

import msgspec

from envhost import wire
from envhost_backends.replicas.line import Line

PATIENCE_S = 1.0
"""How long a replica may go without answering anything before the calls behind the slow one are taken elsewhere."""
SLOW_S = 0.25
_MOST_CALLS_IN_A_FRAME = 512
_LITTLE_WORK_S = 0.001
_STREAM = 8
_LINGER_S = 0.001

Hold = Callable[[Callable[[], None]], bool]
"""If answers would now have to wait for a commit under way, returns True and calls its argument when that ends."""


class Call:
    """A request, and what to do with its answer.

    Calls with the same `affinity` go to the same replica, which has their scenario cached.
    """

    __slots__ = ("affinity", "request")

    request: wire.Request
    affinity: int

    def whole_spec(self) -> bytes:
        """The encoded `Spec`, for a replica that does not know the request's scene."""
        raise NotImplementedError

    def answered(self, answer: wire.Answer) -> None:
        """Called exactly once, and never with `Miss`. It must not raise."""
        raise NotImplementedError

    def spell_out(self) -> bool:
        """Put the whole `Spec` in the request after a `Miss`. False if the replica had no reason to send one."""
        request = self.request
        if not isinstance(request, wire.Step | wire.Progress | wire.Grade) or bytes(request.scene)[:1] != b'"':
            return False
        request.scene = msgspec.Raw(self.whole_spec())
        return True


class _Ping(Call):
    request = wire.Audit("ping")
    affinity = 0

    def answered(self, answer: wire.Answer) -> None:
        pass


class Link(asyncio.Protocol):
    """Takes over an open line.

    When it drops or stalls, `on_lost` gets the unanswered calls and the unsent ones. `on_slow` gets a call that was
    answered, but kept the others waiting.
    """

    def __init__(
        self,
        line: Line,
        on_lost: Callable[["Link", list[Call], list[Call]], None],
        on_slow: Callable[[Call], None],
        hold: Hold,
    ) -> None:
        self._hold = hold
        self._on_slow = on_slow
        self.line = line
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()
        self._transport = line.writer.transport
        self._transport.set_protocol(self)
        self._waiting: list[Call] = []
        self._sent: deque[Call] = deque()
        self._buffer = bytearray()
        self._sending_soon = False
        self._heard_at = 0.0
        self._call_s = _LITTLE_WORK_S
        self._timer: asyncio.TimerHandle | None = None
        if not line.is_open:
            self._loop.call_soon(self.close)

    def submit(self, call: Call) -> None:
        self._waiting.append(call)
        if not self._sending_soon and not self._sent:
            self._sending_soon = True
            self._loop.call_soon(self._send_or_hold)

    def ping(self) -> None:
        """Give an idle link something to answer, so that a frozen replica is noticed. It also ends a long hold."""
        if not self._sent and not self._waiting:
            self._waiting.append(_Ping())
        self._send()

    def _has_little_work(self) -> bool:
        return len(self._waiting) * self._call_s < _LITTLE_WORK_S

    def _send_or_hold(self) -> None:
        """Waking a replica costs more than a few quick steps do, so those gather while a commit is under way."""
        if self._waiting and self._has_little_work() and self._hold(self._released):
            self._sending_soon = True
        else:
            self._send()

    def _released(self) -> None:
        """If that many came during one commit, more are on their way, and a moment's wait spares whole round trips."""
        if len(self._waiting) >= _STREAM and self._has_little_work():
            self._loop.call_later(_LINGER_S, self._send)
        else:
            self._send()

    def _send(self) -> None:
        self._sending_soon = False
        if self._sent or not self._waiting or self._transport.is_closing():
            return
        calls = self._waiting[:_MOST_CALLS_IN_A_FRAME]
        del self._waiting[:_MOST_CALLS_IN_A_FRAME]
        self._sent.extend(calls)
        self._transport.write(wire.frame(wire.encode([call.request for call in calls])))
        self._heard_at = monotonic()
        if self._timer is None:
            self._timer = self._loop.call_later(PATIENCE_S, self._check_progress)

    def _check_progress(self, last_chance: bool = False) -> None:
        self._timer = None
        if not self._sent:
            return
        if (left := self._heard_at + PATIENCE_S - monotonic()) > 0:
            self._timer = self._loop.call_later(left, self._check_progress)
        elif last_chance:
            self.close()
        else:  # If it was this process that paused, the answers are there and only need reading.
            self._timer = self._loop.call_later(0.05, self._check_progress, True)

    def data_received(self, data: bytes) -> None:
        if self._buffer:
            self._buffer += data
            if len(self._buffer) < 4 + int.from_bytes(self._buffer[:4]) <= wire.MAX_FRAME_BYTES:
                return None
            data, self._buffer = bytes(self._buffer), bytearray()
        while data:
            end = 4 + int.from_bytes(data[:4])
            if end > wire.MAX_FRAME_BYTES:
                return self.close()
            if len(data) < end:
                self._buffer += data
                return None
            try:
                answers = wire.decode_answers(memoryview(data)[4:end])
            except (msgspec.DecodeError, ValueError, RecursionError):
                return self.close()
            data = data[end:]
            if not 0 < len(answers) <= len(self._sent):
                return self.close()
            self._deliver(answers)
        return None

    def _deliver(self, answers: list[wire.Answer]) -> None:
        next_call = self._sent.popleft
        calls = [next_call() for _ in answers]
        before, self._heard_at = self._heard_at, monotonic()
        if self._heard_at - before > SLOW_S:  # A replica reports at once after a slow call, so that was the last.
            self._on_slow(calls[-1])
        self._call_s = min((self._heard_at - before) / len(calls), 1.25 * self._call_s)  # Our own work inflates some.
        if not self._has_little_work():
            self._send()
        for call, answer in zip(calls, answers, strict=True):
            if type(answer) is not wire.Miss:
                call.answered(answer)
            elif call.spell_out():
                self.submit(call)
            else:
                call.answered(wire.Failure("environment_failed", "the environment did not take its own scenario"))
        if not self._sending_soon:
            self._send_or_hold()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def close(self) -> None:
        if self.closed.done():
            return
        self.closed.set_result(None)
        self._transport.abort()
        sent, waiting = [call for call in self._sent if type(call) is not _Ping], self._waiting
        self._sent, self._waiting = deque(), []
        self._on_lost(self, sent, waiting)
