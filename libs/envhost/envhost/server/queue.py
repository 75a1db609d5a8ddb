"""The calls that wait for a process. The queue is bounded, and owners take turns at it."""

import math
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from envhost import protocol

CALL_BYTES = 16 << 10
"""A call counts as one for each so many bytes, so the bound on calls also bounds their memory."""


def has_share(own: int, total: int, bound: int) -> bool:
    """Whether an owner that holds `own` of something may take more, when all owners together hold `total`.

    It may hold up to eight times what is still free. So a lone owner can use eight ninths of the bound, a newcomer
    always finds room, and owners who all want more end up with equal shares.
    """
    return own < 8 * (bound - total)


@dataclass(slots=True, eq=False)
class Job:
    """A call, from its arrival at the replica until its answer."""

    call: protocol.Call
    isolated: bool
    weight: int
    """For how many calls it counts in the queue."""
    home: Hashable = None
    """The process that has its scenario, or else a kind of process. An owner's jobs wait in one line for each home."""
    queued_at: float = 0.0
    patience_s: float = 0.0
    """For how long it waits for its home, before it may run in another process."""
    started_at: float = 0.0
    deaths: int = 0
    """How many processes have died while they ran it."""
    in_sandbox_since: float | None = None

    @property
    def due_at(self) -> float:
        return self.started_at + self.call.deadline_s if self.in_sandbox_since is None else math.inf

    def set_in_sandbox(self, is_in_sandbox: bool, now: float) -> None:
        """A command has a time limit of its own, so the job's clock stands still while it waits for a sandbox."""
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
        """By owner. The first is the one that has gone longest without a turn."""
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
        """Remove a job, and more from the front of its line, and send their owner to the back of the turn order."""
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
