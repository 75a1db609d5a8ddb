"""Receives calls from gateways and workers, passes them to the scheduler, and sends back the responses.

The dispatcher never runs a request itself, so it stays responsive whatever a step does. A repeated step is not run
again, even if it arrives on another connection. It waits for the run in progress, or gets the cached response of a
recent run.
"""

import contextlib
import gc
import itertools
import logging
import selectors
import signal
import socket
from time import monotonic, sleep

from msgspec import Raw

from envhost import processes, protocol, wire
from envhost.cache import BoundedCache
from envhost.environment import AnyEnvironment
from envhost.server import audit
from envhost.server.pool import ProcessPool
from envhost.server.queue import CALL_BYTES, Job
from envhost.server.relay import Relay
from envhost.server.scheduler import Scheduler
from envhost.server.settings import Settings
from envhost.server.stream import Stream

log = logging.getLogger(__name__)

_DRAIN_S = 8.0
_KEPT_ANSWERS_BYTES = 8 << 20
_DECLINED = wire.encode(wire.Declined())

_StepKey = tuple[str, bytes]
"""An episode's id, and a step's encoded request."""


class _Caller:
    """The connection to a gateway or a worker, with its unsent replies."""

    stream: Stream

    def __init__(self) -> None:
        self.isolated_jobs: dict[int, Job] = {}
        self._replies: list[protocol.Reply] = []
        self._requests: list[protocol.HostRequest] = []
        self._size = 0

    def reply(self, call_id: int, answer: bytes) -> None:
        self._replies.append((call_id, answer))
        self._size += len(answer)
        if self._size > protocol.FULL_FRAME_BYTES:
            self.flush()

    def ask(self, request: protocol.HostRequest) -> None:
        self._requests.append(request)
        self._size += len(request[2])
        if self._size > protocol.FULL_FRAME_BYTES:
            self.flush()

    def flush(self, even_if_empty: bool = False) -> None:
        if self._requests:
            self.stream.send(protocol.pack(protocol.HostRequests(self._requests)))
            self._requests, self._size = [], 0
        if self._replies or even_if_empty:
            self.stream.send(protocol.pack(self._replies))
            self._replies, self._size = [], 0


class Dispatcher:
    def __init__(self, env: AnyEnvironment, settings: Settings, listener: socket.socket) -> None:
        description = Raw(audit.describe(env).model_dump_json())
        self._greeting = wire.encode(protocol.Greeting(protocol.VERSION, description))
        full = f"too many requests are waiting for {env.name}; nothing changed, so try again"
        self._queue_is_full = wire.encode(wire.Failure("unavailable", full))
        self._listener = listener
        self._selector = selectors.DefaultSelector()
        self._pool = ProcessPool(env, settings, self._selector)
        self._relay = Relay(self._latest_caller)
        self._scheduler = Scheduler(env.name, settings, self._pool, self._relay, self._finish)
        self._callers: set[_Caller] = set()
        self._job_ids = itertools.count()
        self._waiting_for: dict[_StepKey | int, list[tuple[_Caller, int]]] = {}
        """The callers that are waiting for each job, with their own ids for it. The key is the result of `_key`."""
        self._answers = BoundedCache[_StepKey, bytes](_KEPT_ANSWERS_BYTES)
        self._stop_at: float | None = None
        self._callers_changed = False

    def run(self) -> None:
        """Serve until SIGTERM, and then let running jobs finish. SIGHUP stops them immediately."""
        signals, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        signal.set_wakeup_fd(wakeup.fileno())
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        self._selector.register(signals, selectors.EVENT_READ, lambda _: self._signalled(signals.recv(4096)))
        self._selector.register(self._listener, selectors.EVENT_READ, self._accept)
        processes.adopt_orphans()
        gc.freeze()
        while True:
            wake_at = self._scheduler.advance(may_start=self._stop_at is None)
            if self._stop_at is not None:
                for job in self._scheduler.queue.take_all():
                    self._finish(job, _DECLINED)
            if self._callers_changed:
                self._callers_changed = False
                self._relay.reroute()
            for caller in self._callers:
                caller.flush()
            if self._stop_at is not None and (monotonic() >= self._stop_at or self._is_drained()):
                return processes.kill_descendants()
            if 0 < (pause_s := wake_at - monotonic()) < 0.001:  # The selector would round this up to a millisecond.
                sleep(pause_s)
            for key, events in self._selector.select(wake_at - monotonic()):
                key.data(events)

    def _is_drained(self) -> bool:
        return not self._waiting_for and not any(caller.stream.unsent for caller in self._callers)

    def _signalled(self, numbers: bytes) -> None:
        self._pool.reap(self._scheduler.process_ended)
        if self._stop_at is None and set(numbers) - {signal.SIGCHLD}:
            self._stop_at = monotonic() + _DRAIN_S
            self._selector.unregister(self._listener)
            self._listener.close()
        if signal.SIGHUP in numbers:
            self._stop_at = 0

    def _accept(self, events: int) -> None:
        with contextlib.suppress(OSError):
            connection, _ = self._listener.accept()
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            caller = _Caller()
            caller.stream = Stream(
                self._selector, connection, lambda payload: self._receive(caller, payload), lambda: self._left(caller)
            )
            caller.stream.send(self._greeting)
            self._callers.add(caller)

    def _receive(self, caller: _Caller, payload: bytearray) -> None:
        messages, now = protocol.unpack_messages(payload), monotonic()
        if not messages:
            caller.flush(even_if_empty=True)
        for message in messages:
            if type(message) is protocol.Call:
                self._admit(caller, message, now)
            elif type(message) is protocol.HostReply:
                self._relay.answer(message)
            elif type(message) is protocol.Cancel:
                self._cancel(caller, message.id)
            elif type(message) is protocol.Release:
                self._scheduler.release(message.reservation)
            elif type(message) is protocol.Recycle:
                self._scheduler.recycle()
                caller.reply(message.id, b"")

    def _admit(self, caller: _Caller, call: protocol.Call, now: float) -> None:
        callers_id, call.id = call.id, next(self._job_ids)
        key = _key(call)
        if key in self._waiting_for:
            self._waiting_for[key].append((caller, callers_id))
            self._callers_changed = True
        elif isinstance(key, tuple) and (answer := self._answers.get(key)):
            caller.reply(callers_id, answer)
        elif not self._scheduler.queue.has_room(call.owner):
            caller.reply(callers_id, self._queue_is_full)
        else:
            self._waiting_for[key] = [(caller, callers_id)]
            job = Job(call, call.isolated, weight=1 + (len(call.request) + len(call.spec)) // CALL_BYTES)
            self._scheduler.submit(job, now)
            if call.isolated:
                caller.isolated_jobs[callers_id] = job

    def _finish(self, job: Job, answer: bytes) -> None:
        key = _key(job.call)
        if job in self._relay.jobs:
            answer = self._relay.close(job, answer)
        if isinstance(key, tuple) and answer.startswith(b'["turn"'):
            # Cache only successful steps, so that a failed one can be retried.
            self._answers.put(key, answer, len(key[1]) + len(answer) + 300)
        for caller, callers_id in self._waiting_for.pop(key):
            caller.isolated_jobs.pop(callers_id, None)
            caller.reply(callers_id, answer)

    def _cancel(self, caller: _Caller, callers_id: int) -> None:
        if job := caller.isolated_jobs.pop(callers_id, None):
            del self._waiting_for[_key(job.call)]
            if job in self._relay.jobs:
                self._relay.close(job, b"")
            self._scheduler.cancel(job)

    def _latest_caller(self, job: Job) -> tuple[_Caller, int] | None:
        return next((each for each in reversed(self._waiting_for[_key(job.call)]) if each[0] in self._callers), None)

    def _left(self, caller: _Caller) -> None:
        """Handle a caller's disconnection. Its steps keep running, because retries may arrive from another gateway."""
        self._callers.discard(caller)
        self._callers_changed = True
        for callers_id in list(caller.isolated_jobs):
            self._cancel(caller, callers_id)


def _key(call: protocol.Call) -> _StepKey | int:
    return (call.episode_id, call.request) if call.joinable and not call.isolated else call.id
