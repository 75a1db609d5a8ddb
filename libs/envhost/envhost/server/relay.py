"""Forwards a running step's recorded calls to a caller that is waiting for the step, and returns the replies.

Because the caller makes the calls, a replica needs no API key and no network access. If that caller disconnects, or
another caller retries the step, the pending requests are sent again. The first reply is used.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Protocol

from envhost import protocol, wire
from envhost.calls.messages import AskModel, CallReply, decode_request
from envhost.server.pool import StepProcess
from envhost.server.queue import Job

_CALLER_LEFT = wire.encode(CallReply(failure=wire.Failure("unavailable", "the caller has left")))


class Caller(Protocol):
    def ask(self, request: protocol.HostRequest) -> None: ...


@dataclass(slots=True)
class _OpenRequest:
    job: Job
    process: StepProcess
    number: int
    """The number that the step process assigned to the request."""
    request: bytes
    sent_to: Caller | None = None

    @property
    def is_shell(self) -> bool:
        return self.request.startswith(b'["shell"')


class Relay:
    def __init__(self, find_caller: Callable[[Job], tuple[Caller, int] | None]) -> None:
        """`find_caller` returns the connected caller that most recently requested a job, and its id for that job."""
        self._find_caller = find_caller
        self._numbers = itertools.count()
        self._open: dict[int, _OpenRequest] = {}
        self.jobs: dict[Job, set[int]] = {}
        """The jobs that have made requests, each with the numbers of its pending requests."""

    def forward(self, process: StepProcess, job: Job, own_number: int, request: bytes) -> None:
        number = next(self._numbers)
        self._open[number] = _OpenRequest(job, process, own_number, request)
        self.jobs.setdefault(job, set()).add(number)
        self._send(number)

    def abandon(self, job: Job) -> None:
        """Discard the requests of a job whose process has exited. If the job runs again, it sends them again."""
        for number in self.jobs.pop(job, ()):
            del self._open[number]
        job.set_in_sandbox(False, monotonic())

    def answer(self, reply: protocol.HostReply) -> None:
        if request := self._open.pop(reply.number, None):
            self.jobs[request.job].remove(reply.number)
            self._set_clock(request)
            request.process.stream.send(protocol.pack([protocol.HostReply(request.number, reply.reply)]))

    def reroute(self) -> None:
        """Resend pending requests where necessary. Call this whenever a job's callers have changed."""
        for number in list(self._open):
            self._send(number)

    def close(self, job: Job, answer: bytes) -> bytes:
        """Discard a finished job, and return its response. A timeout during a pending call becomes an outage."""
        unanswered = [self._open.pop(number) for number in sorted(self.jobs.pop(job))]
        if not (unanswered and answer.startswith(b'["failure","environment_timeout"')):
            return answer
        request = decode_request(unanswered[-1].request)
        silent = f"the model {request.key.name!r}" if isinstance(request, AskModel) else "the host"
        cause = f"{silent} had not answered at the step's deadline of {job.call.deadline_s:g} s"
        remedy = "try again, or raise the environment's step_deadline_s"
        return wire.encode(wire.Failure("unavailable", f"{cause}; nothing changed, so {remedy}"))

    def _send(self, number: int) -> None:
        request = self._open[number]
        found = self._find_caller(request.job)
        if found is None and not request.job.call.joinable:
            # No other caller can join this job, so nobody will ever reply.
            self.answer(protocol.HostReply(number, _CALLER_LEFT))
        elif found and found[0] is not request.sent_to:
            request.sent_to, callers_id = found
            request.sent_to.ask((callers_id, number, request.request))
            self._set_clock(request)
        elif found is None:
            request.sent_to = None
            self._set_clock(request)

    def _set_clock(self, changed: _OpenRequest) -> None:
        """Pause the job's deadline while a connected caller is handling one of its shell calls.

        The deadline keeps running while no caller is connected, so that a step that is never retried still ends.
        """
        if changed.is_shell:
            requests = (self._open[number] for number in self.jobs[changed.job])
            changed.job.set_in_sandbox(any(each.is_shell and each.sent_to for each in requests), monotonic())
