"""The bounded queue of calls that are waiting for a process. Owners are served round-robin."""

import math
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from envhost import protocol

CALL_BYTES = 16 << 10
"""A call counts once more for each multiple of this size, so the limit on queued calls also limits their memory."""


def has_share(own: int, total: int, bound: int) -> bool:
    """Return whether an owner that holds `own` units of a resource may take more, when `total` are in use.

    An owner may hold up to eight times the amount that is still free. A single owner can therefore use eight ninths of
    `bound`, a new owner always finds room, and competing owners converge to equal shares.
    """
    return own < 8 * (bound - total)


@dataclass(slots=True, eq=False)
class Job:
    """A call, from its arrival at the replica until its response."""

    call: protocol.Call
    isolated: bool
    weight: int
    """How many calls this job counts as towards the queue's limit."""
    home: Hashable = None
    """The process that has cached the job's scenario, or else a kind of process.

    Each owner has a separate line of waiting jobs for each home.
    """
    queued_at: float = 0.0
    patience_s: float = 0.0
    """How long the job waits for its home process before it may run in another."""
    started_at: float = 0.0
    deaths: int = 0
    """How many processes have died while running this job."""
    in_sandbox_since: float | None = None

    @property
    def due_at(self) -> float:
        return self.started_at + self.call.deadline_s if self.in_sandbox_since is None else math.inf

    def set_in_sandbox(self, is_in_sandbox: bool, now: float) -> None:
        """Pause or resume the job's deadline. Sandbox time is not counted, because commands have their own limits."""
        if self.in_sandbox_since is not None:
            self.started_at += now - max(self.in_sandbox_since, min(self.started_at, now))
        self.in_sandbox_since = now if is_in_sandbox else None


@dataclass(slots=True)
class Backlog:
    """One owner's waiting jobs."""

    lines: dict[Hashable, deque[Job]] = field(default_factory=dict)
    weight: int = 0


class FairQueue:
    def __init__(self, bound: int) -> None:
        self.backlogs: dict[str, Backlog] = {}
        """The waiting jobs by owner. The first owner is the one that was served least recently."""
        self._bound = bound
        self._weight = 0

    def has_room(self, owner: str) -> bool:
        backlog = self.backlogs.get(owner)
        return has_share(backlog.weight if backlog else 0, self._weight, self._bound)

    def add(self, job: Job, at_front: bool = False) -> None:
        backlog = self.backlogs.get(job.call.owner) or self.backlogs.setdefault(job.call.owner, Backlog())
        line = backlog.lines.get(job.home) or backlog.lines.setdefault(job.home, deque())
        (line.appendleft if at_front else line.append)(job)
        backlog.weight += job.weight
        self._weight += job.weight

    def take(self, first: Job, most: int) -> list[Job]:
        """Remove `first` and the next jobs in its line, up to `most` in all, and move their owner to the back."""
        backlog = self.backlogs.pop(first.call.owner)
        line = backlog.lines[first.home]
        line.remove(first)
        jobs, weight = [first], first.weight
        while line and len(jobs) < most and weight - len(jobs) < protocol.FULL_FRAME_BYTES // CALL_BYTES:
            jobs.append(job := line.popleft())
            weight += job.weight
        if not line:
            del backlog.lines[first.home]
        if backlog.lines:
            self.backlogs[first.call.owner] = backlog
        backlog.weight -= weight
        self._weight -= weight
        return jobs

    def take_all(self) -> list[Job]:
        jobs = [job for backlog in self.backlogs.values() for line in backlog.lines.values() for job in line]
        self.backlogs, self._weight = {}, 0
        return jobs
