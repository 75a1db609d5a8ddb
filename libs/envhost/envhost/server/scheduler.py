"""Decides when each job starts and in which process, and stops one that passes its deadline.

Processes that compute are limited to one for each core. A process whose step is waiting does not count, so another may
start in its place. If too many then wake up to compute, the excess is paused. A reserved process, which runs a replay,
takes no core from another owner. A job runs again only if its process died.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from envhost import protocol, wire
from envhost.recent import Recent
from envhost.server.pool import Activity, ProcessPool, StepProcess
from envhost.server.queue import FairQueue, Job, has_share
from envhost.server.relay import Relay
from envhost.server.settings import Settings
from envhost.server.step_process import Result

log = logging.getLogger(__name__)

_BATCH_S = 0.025
"""A batch is sized to take less than this. After that, its jobs that have not begun go back to the queue."""
_LARGEST_BATCH = 256
_FIRST_CHECK_S = 0.0002
"""How soon a job is checked if others of its kind have lately waited, so that the next can start in its place."""
_LONG_S = 2.0
"""A job that has computed for this long may never end, so one more process may compute beside such jobs."""
_CHEAP_SCENARIO_S = 0.0001
"""A scenario that is built in less time is not worth waiting for a process that has it cached."""
_ACTIVE_S = 0.1
_IDLE_S = 60.0
_MOST_HOMES = 100_000
_ANY, _ISOLATED = "any process", "an isolated process"


@dataclass(slots=True)
class _Pace:
    """How one kind of job has gone lately. An owner's steps are one kind, and its other calls another."""

    each_s: float = math.inf
    """How long each of the last ones computed. It is infinite if the last one waited."""
    waited_at: float = -math.inf


class Scheduler:
    """`finish` is called once for each job, with its encoded answer."""

    def __init__(
        self, name: str, settings: Settings, pool: ProcessPool, relay: Relay, finish: Callable[[Job, bytes], None]
    ) -> None:
        self.queue = FairQueue(settings.max_queued)
        self.busy: set[StepProcess] = set()
        self._name = name
        self._settings = settings
        self._pool = pool
        self._relay = relay
        self._finish = finish
        self._idle: dict[StepProcess, None] = {}
        """In the order in which they became idle."""
        self._homes = Recent[str, tuple[StepProcess, float]](_MOST_HOMES)
        """For each episode, the process that has its scenario, and for how long a job should wait for that process."""
        self._paces = Recent[object, _Pace](1000)
        self._active_at: dict[str, float] = {}
        """When each owner last had a job start."""
        self._fork_again_at = 0.0

    def submit(self, job: Job, now: float) -> None:
        job.queued_at = now
        job.home = _ISOLATED if job.isolated else _ANY
        if not job.isolated and (home := self._homes.get(job.call.episode_id)):
            job.home, job.patience_s = home
        self.queue.add(job)

    def cancel(self, job: Job) -> None:
        """Drop a job that nobody waits for, without an answer. It must be isolated, since its process is killed."""
        if process := next((each for each in self.busy if each.jobs.pop(job.call.id, None)), None):
            process.kill()
        else:
            self.queue.take(job, 1)

    def release(self, reservation: str) -> None:
        """End a reserved process. If nobody asks for that, it ends as any idle one does."""
        for process in self._idle:
            if process.reservation and process.reservation == reservation:
                process.kill()

    def recycle(self) -> None:
        """Give no further job to the present processes. Those that are busy finish their jobs first."""
        for process in self.busy:
            process.is_doomed = True
        for process in self._idle:
            process.kill()
        self._homes = Recent(_MOST_HOMES)

    def advance(self, may_start: bool) -> float:
        """Do all that is due now, and return the time at which more will be."""
        now = monotonic()
        for process in [each for each in self.busy if each.check_at <= now]:
            self._check(process, now)
        paused = [each for each in self.busy if each.activity is Activity.PAUSED]
        for process in sorted(paused, key=lambda each: each.used_at):
            if self._may_compute(process.owner, now, Activity.COMPUTING) and not self._is_excess(process, now):
                process.resume(now)
        wake_at = math.inf
        while may_start and (wake_at := self._start_next(monotonic())) == 0:
            pass
        if self._idle and (oldest := next(iter(self._idle))).used_at < now - _IDLE_S:
            self._retire(oldest, now)
        return min([wake_at, now + 1, *(each.check_at for each in self.busy)])

    def process_ended(self, process: StepProcess) -> None:
        """Run its job once more, since something else may have killed it. The caller of an isolated one decides."""
        self._recall(process)
        for job in process.jobs.values():
            job.deaths += 1
            self._relay.abandon(job)
            if job.deaths > 1 or job.call.isolated:
                self._fail(job, "environment_failed", f"{self._name}'s process ended during this request")
            else:
                if process.capacity > 1:  # Any of its jobs may be to blame, so each gets a process to itself.
                    job.isolated, job.home = True, _ISOLATED
                self.queue.add(job, at_front=True)
        process.jobs.clear()
        self.busy.discard(process)
        self._idle.pop(process, None)

    def _start_next(self, now: float) -> float:
        """Start one batch and return 0, or else return the time at which one could start by waiting alone.

        A job leaves its home, and has its scenario built again elsewhere, only after it has waited for a while. Unless
        that process is stuck in one job, it also gives way to all of its owner's jobs that need not move.
        """
        wake_at = math.inf
        for owner, backlog in self.queue.backlogs.items():
            if not self._may_compute(owner, now, Activity.COMPUTING, Activity.PAUSED):
                continue
            own = sum(each.owner == owner for each in self.busy)
            if not has_share(own, len(self.busy), self._settings.max_processes):
                lines = [line for line in backlog.lines.values() if not line[0].isolated]
                if lines and (process := self._with_room(owner)):
                    return self._start(process, lines[0][0], now)
                continue
            for job in sorted((line[0] for line in backlog.lines.values()), key=lambda job: _precedence(job, now)):
                if isinstance(job.home, StepProcess) and job.home.has_room(owner):
                    return self._start(job.home, job, now)
                if now < (movable_at := job.queued_at + job.patience_s):
                    wake_at = min(wake_at, movable_at)
                elif process := self._any_process(job, now):
                    return self._start(process, job, now)
                else:
                    break
        return wake_at

    def _may_compute(self, owner: str, now: float, *counted: Activity) -> bool:
        """When all cores are taken, an owner still gets a process if it has none, or one more if its jobs are long."""
        computing = [each for each in self.busy if each.activity is Activity.COMPUTING and not each.reservation]
        own = [each for each in self.busy if each.owner == owner and each.activity in counted]
        cores = self._settings.processes
        return len({*computing, *own}) < cores or (len(own) <= cores and all(_is_long(each, now) for each in own))

    def _is_excess(self, process: StepProcess, now: float) -> bool:
        """Whether the process must be paused. Long jobs leave a core to each other owner that is active."""
        cores, owner = self._settings.processes, process.owner
        own = [each for each in self.busy - {process} if each.owner == owner and each.activity is Activity.COMPUTING]
        self._active_at = {name: at for name, at in self._active_at.items() if at > now - _ACTIVE_S}
        if _is_long(process, now) and (others := len(self._active_at.keys() - {owner})):
            return sum(_is_long(each, now) for each in own) >= max(1, cores - others)
        return len(own) > cores

    def _with_room(self, owner: str) -> StepProcess | None:
        return next((each for each in self.busy if each.has_room(owner)), None)

    def _any_process(self, job: Job, now: float) -> StepProcess | None:
        """A busy process that has room, or the one that was idle last, or a new one."""
        owner, reservation = job.call.owner, job.call.reservation
        if not job.isolated and (shared := self._with_room(owner)):
            return shared
        for process in reversed(self._idle):
            if (process.isolated, process.reservation) == (job.isolated, reservation) and process.has_room(owner):
                return process
        if now < self._fork_again_at:
            return None
        try:
            started = self._pool.start(job.isolated, self._take_output)
        except OSError as error:
            log.error("cannot start another process for %s, so its steps wait: %s", self._name, error)
            self._fork_again_at = now + 1
            return None
        if started is None and self._idle:  # The idle ones are of another kind, so make room.
            next(iter(self._idle)).kill()
        return started

    def _start(self, process: StepProcess, first: Job, now: float) -> float:
        process.kind = first.call.owner, first.call.joinable
        pace = self._pace(process)
        size = min(max(int(_BATCH_S / 2 / pace.each_s), 1), _LARGEST_BATCH) if first.home is _ANY else 1
        if first.home is process and pace.each_s < math.inf:  # These jobs would wait for this process anyway.
            size = _LARGEST_BATCH
        jobs = self.queue.take(
            first, size if process.capacity == 1 else min(size, process.capacity - len(process.jobs))
        )
        for job in jobs:
            job.started_at = now
        process.send(jobs)
        process.used_at = process.checked_at = now
        if not process.reservation:
            self._active_at[process.owner] = now
        process.check_at = now + (_FIRST_CHECK_S if now < pace.waited_at + 1 else _BATCH_S / 2)
        self._idle.pop(process, None)
        self.busy.add(process)
        return 0

    def _pace(self, process: StepProcess) -> _Pace:
        pace = self._paces.get(process.kind) or _Pace()
        self._paces.put(process.kind, pace)
        return pace

    def _take_output(self, process: StepProcess, output: list[Result] | protocol.HostRequests) -> None:
        now = process.heard_at = monotonic()
        if isinstance(output, list):
            return self._take_results(process, output, now)
        if process.unacknowledged:
            self._pace(process).each_s = max(now - process.used_at, 1e-6) / process.unacknowledged
            process.unacknowledged = 0
            if process.activity is Activity.COMPUTING:
                process.activity = Activity.WAITING
        for call_id, number, request in output.requests:
            if job := process.jobs.get(call_id):  # It may have passed its deadline.
                self._relay.forward(process, job, number, request)
        return None

    def _take_results(self, process: StepProcess, results: list[Result], now: float) -> None:
        if process.capacity == 1 and len(results) < len(process.jobs):  # They were too large for one batch.
            self._recall(process)
        if process.activity is Activity.COMPUTING and not process.shares_loop:
            self._pace(process).each_s = max(now - process.used_at, 1e-6) / len(results)
        self._deliver(process, results)
        if process.is_doomed and not process.jobs:
            process.kill()
        elif not process.jobs and process.activity is not Activity.KILLED:
            if process.activity is Activity.PAUSED:  # It had finished just before it was paused.
                process.resume(now)
            process.activity, process.used_at = Activity.IDLE, now
            self.busy.discard(process)
            self._idle[process] = None

    def _deliver(self, process: StepProcess, results: list[Result]) -> None:
        for call_id, answer, build_s in results:
            if job := process.jobs.pop(call_id, None):  # A recall may have delivered it already.
                if build_s > _CHEAP_SCENARIO_S and not process.isolated:
                    self._homes.put(job.call.episode_id, (process, min(0.02 + 4 * build_s, 0.2)))
                self._finish(job, answer)

    def _recall(self, process: StepProcess) -> None:
        results, unbegun = process.recall()
        self._deliver(process, results)
        for job in reversed(unbegun):
            self.queue.add(job, at_front=True)
        if results:
            for job in process.jobs.values():
                job.started_at = monotonic()

    def _check(self, process: StepProcess, now: float) -> None:
        """Find out whether a busy process computes or waits, and enforce its jobs' deadlines."""
        process.observe(now)
        if process.activity in (Activity.IDLE, Activity.KILLED):
            return None
        age, is_computing = now - process.used_at, process.activity is Activity.COMPUTING
        if not is_computing and (process.unacknowledged or not process.shares_loop):
            pace = self._pace(process)
            pace.each_s, pace.waited_at = math.inf, now
        is_excess = is_computing and self._is_excess(process, now)
        if is_excess or not is_computing or age > _BATCH_S:
            self._recall(process)
        overdue = [job for job in process.jobs.values() if job.due_at <= now]
        if overdue and process.may_be_stuck and len(process.jobs) > 1:  # Any of them may be to blame.
            return process.kill()
        for job in overdue:
            process.is_doomed = True
            stopped = f"{self._name} gave no answer in {job.call.deadline_s:g} s and was stopped"
            self._fail(process.jobs.pop(job.call.id), "environment_timeout", stopped)
        if not process.jobs:
            return process.kill()
        if is_excess:
            return process.pause()
        pause_s = min(age, 0.025) if is_computing else min(max(age, 0.025), 0.25)
        process.check_at = min(now + pause_s, *(job.due_at for job in process.jobs.values()))
        return None

    def _retire(self, process: StepProcess, now: float) -> None:
        """End a process that has been idle for long, but keep one for each core, with their scenarios."""
        del self._idle[process]
        if process.isolated or len(self._idle) + len(self.busy) >= self._settings.processes:
            process.kill()
        else:
            process.used_at, self._idle[process] = now, None

    def _fail(self, job: Job, code: str, cause: str) -> None:
        self._finish(job, wire.encode(wire.Failure(code, f"{cause}; the episode is as it was")))


def _is_long(process: StepProcess, now: float) -> bool:
    until = process.checked_at if process.activity is Activity.PAUSED else now
    return all(job.started_at < until - _LONG_S for job in process.jobs.values())


def _precedence(job: Job, now: float) -> tuple[bool, float]:
    home = job.home
    is_home_free_soon = isinstance(home, StepProcess) and home.jobs and now < home.used_at + job.patience_s
    return bool(is_home_free_soon), job.queued_at
