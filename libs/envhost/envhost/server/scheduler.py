"""Decides when and in which process each job starts, and stops jobs that miss their deadlines.

At most one process per core may be computing. A process whose step is waiting does not count, so another can start in
its place. If too many then become runnable, the extra ones are paused. A reserved process, which runs a replay, does
not count against other owners' cores. A job is run again only if its process died.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from envhost import protocol, wire
from envhost.cache import BoundedCache
from envhost.server.pool import Activity, ProcessPool, StepProcess
from envhost.server.queue import FairQueue, Job, has_share
from envhost.server.relay import Relay
from envhost.server.settings import Settings
from envhost.server.step_process import JobResult

log = logging.getLogger(__name__)

_BATCH_S = 0.025
"""The target duration of a batch. After this long, jobs that have not started are returned to the queue."""
_LARGEST_BATCH = 256
_FIRST_CHECK_S = 0.0002
"""The delay before a job's first check if similar jobs waited recently, so that the next job can start early."""
_LONG_S = 2.0
"""A job that has computed for this long may never finish, so one extra process may run alongside such jobs."""
_CHEAP_SCENARIO_S = 0.0001
"""If a scenario builds faster than this, a job does not wait for the process that has it cached."""
_ACTIVE_S = 0.1
_IDLE_S = 60.0
_MAX_HOMES = 100_000
_ANY, _ISOLATED = "any process", "an isolated process"


@dataclass(slots=True)
class _Timings:
    """Recent timings for one kind of job. Each owner has two kinds: its steps, and its other calls."""

    each_s: float = math.inf
    """The compute time per job in the last batch. It is infinite if that batch waited."""
    waited_at: float = -math.inf


class Scheduler:
    """Runs jobs in a pool of processes. `finish` is called once for each job, with its encoded response."""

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
        """The idle processes, in the order in which they became idle."""
        self._homes = BoundedCache[str, tuple[StepProcess, float]](_MAX_HOMES)
        """For each episode, the process that has cached its scenario, and how long a job should wait for it."""
        self._timings = BoundedCache[object, _Timings](1000)
        self._active_at: dict[str, float] = {}
        """When a job of each owner last started."""
        self._fork_again_at = 0.0

    def submit(self, job: Job, now: float) -> None:
        job.queued_at = now
        job.home = _ISOLATED if job.isolated else _ANY
        if not job.isolated and (home := self._homes.get(job.call.episode_id)):
            job.home, job.patience_s = home
        self.queue.add(job)

    def cancel(self, job: Job) -> None:
        """Drop a job without responding. The job must be isolated, because its process is killed if it has started."""
        if process := next((each for each in self.busy if each.jobs.pop(job.call.id, None)), None):
            process.kill()
        else:
            self.queue.take(job, 1)

    def release(self, reservation: str) -> None:
        """Kill a reserved process. A process that is never released is killed after the usual idle time."""
        for process in self._idle:
            if process.reservation and process.reservation == reservation:
                process.kill()

    def recycle(self) -> None:
        """Replace all current processes. Busy ones finish their jobs first."""
        for process in self.busy:
            process.is_draining = True
        for process in self._idle:
            process.kill()
        self._homes = BoundedCache(_MAX_HOMES)

    def advance(self, may_start: bool) -> float:
        """Do all the work that is due, and return the time at which to call this method again."""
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
        """Requeue the jobs of a process that has exited, because something unrelated may have killed it.

        A job fails instead if this is its second attempt, or if it is an isolated call, whose caller decides whether to
        retry.
        """
        self._recall(process)
        for job in process.jobs.values():
            job.deaths += 1
            self._relay.abandon(job)
            if job.deaths > 1 or job.call.isolated:
                self._fail(job, "environment_failed", f"{self._name}'s process ended during this request")
            else:
                if process.capacity > 1:
                    # Any of the jobs could have caused the crash, so retry each in a separate process.
                    job.isolated, job.home = True, _ISOLATED
                self.queue.add(job, at_front=True)
        process.jobs.clear()
        self.busy.discard(process)
        self._idle.pop(process, None)

    def _start_next(self, now: float) -> float:
        """Start one batch and return 0. If none can start, return the time at which a job may leave its home.

        A job runs outside its home process, which rebuilds its scenario, only after it has waited for `patience_s`.
        Unless the home process is stuck in one job, the owner's jobs that do not need to move are started first.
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
        """Return whether an owner may use another core.

        Even when all cores are busy, an owner gets one process if it has none, or one extra if all its jobs are long.
        """
        computing = [each for each in self.busy if each.activity is Activity.COMPUTING and not each.reservation]
        own = [each for each in self.busy if each.owner == owner and each.activity in counted]
        cores = self._settings.processes
        return len({*computing, *own}) < cores or (len(own) <= cores and all(_is_long(each, now) for each in own))

    def _is_excess(self, process: StepProcess, now: float) -> bool:
        """Return whether the process must be paused. Long jobs must leave one core for each other active owner."""
        cores, owner = self._settings.processes, process.owner
        own = [each for each in self.busy - {process} if each.owner == owner and each.activity is Activity.COMPUTING]
        self._active_at = {name: at for name, at in self._active_at.items() if at > now - _ACTIVE_S}
        if _is_long(process, now) and (others := len(self._active_at.keys() - {owner})):
            return sum(_is_long(each, now) for each in own) >= max(1, cores - others)
        return len(own) > cores

    def _with_room(self, owner: str) -> StepProcess | None:
        return next((each for each in self.busy if each.has_room(owner)), None)

    def _any_process(self, job: Job, now: float) -> StepProcess | None:
        """Return a busy process that has room, or else the most recently idle process, or else a new one."""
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
        if started is None and self._idle:
            # The idle processes are all unsuitable for this job, so kill one to free a slot.
            next(iter(self._idle)).kill()
        return started

    def _start(self, process: StepProcess, first: Job, now: float) -> float:
        process.kind = first.call.owner, first.call.joinable
        timings = self._timings_of(process)
        size = min(max(int(_BATCH_S / 2 / timings.each_s), 1), _LARGEST_BATCH) if first.home is _ANY else 1
        if first.home is process and timings.each_s < math.inf:  # These jobs would wait for this process anyway.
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
        process.check_at = now + (_FIRST_CHECK_S if now < timings.waited_at + 1 else _BATCH_S / 2)
        self._idle.pop(process, None)
        self.busy.add(process)
        return 0

    def _timings_of(self, process: StepProcess) -> _Timings:
        timings = self._timings.get(process.kind) or _Timings()
        self._timings.put(process.kind, timings)
        return timings

    def _take_output(self, process: StepProcess, output: list[JobResult] | protocol.HostRequests) -> None:
        now = process.heard_at = monotonic()
        if isinstance(output, list):
            return self._take_results(process, output, now)
        if process.unacknowledged:
            self._timings_of(process).each_s = max(now - process.used_at, 1e-6) / process.unacknowledged
            process.unacknowledged = 0
            if process.activity is Activity.COMPUTING:
                process.activity = Activity.WAITING
        for call_id, number, request in output.requests:
            if job := process.jobs.get(call_id):  # The job may already have timed out.
                self._relay.forward(process, job, number, request)
        return None

    def _take_results(self, process: StepProcess, results: list[JobResult], now: float) -> None:
        if process.capacity == 1 and len(results) < len(process.jobs):
            # The results did not all fit in the shared buffer, so the process stopped early.
            self._recall(process)
        if process.activity is Activity.COMPUTING and not process.shares_loop:
            self._timings_of(process).each_s = max(now - process.used_at, 1e-6) / len(results)
        self._deliver(process, results)
        if process.is_draining and not process.jobs:
            process.kill()
        elif not process.jobs and process.activity is not Activity.KILLED:
            if process.activity is Activity.PAUSED:  # The process finished just before it was paused.
                process.resume(now)
            process.activity, process.used_at = Activity.IDLE, now
            self.busy.discard(process)
            self._idle[process] = None

    def _deliver(self, process: StepProcess, results: list[JobResult]) -> None:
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
        """Check whether a busy process is computing or waiting, and enforce its jobs' deadlines."""
        process.observe(now)
        if process.activity in (Activity.IDLE, Activity.KILLED):
            return None
        age, is_computing = now - process.used_at, process.activity is Activity.COMPUTING
        if not is_computing and (process.unacknowledged or not process.shares_loop):
            timings = self._timings_of(process)
            timings.each_s, timings.waited_at = math.inf, now
        is_excess = is_computing and self._is_excess(process, now)
        if is_excess or not is_computing or age > _BATCH_S:
            self._recall(process)
        overdue = [job for job in process.jobs.values() if job.due_at <= now]
        if overdue and process.may_be_stuck and len(process.jobs) > 1:
            # Any of the jobs could be blocking the others, so kill the process and retry each alone.
            return process.kill()
        for job in overdue:
            process.is_draining = True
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
        """Kill a process that has been idle for a long time, but keep one per core so that cached scenarios survive."""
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
