"""The dispatcher's pool of step processes. It forks them, sends and recalls their batches, and kills them."""

import gc
import math
import os
import signal
import socket
from collections.abc import Callable
from enum import Enum, auto
from selectors import BaseSelector

from envhost import processes, protocol
from envhost.environment import AnyEnvironment, AsyncEnvironment
from envhost.server import event_loop, step_process
from envhost.server.host import Host
from envhost.server.queue import Job
from envhost.server.scenarios import MemoryLedger, ScenarioCache
from envhost.server.settings import Settings
from envhost.server.step_process import BatchProgress, JobResult
from envhost.server.stream import Stream

_SILENT_S = 4 * event_loop.HEARTBEAT_S


class Activity(Enum):
    IDLE = auto()
    COMPUTING = auto()
    """The process has jobs, and was not waiting at the last check."""
    WAITING = auto()
    PAUSED = auto()
    """The process became runnable while no core was free, and is stopped until one is."""
    KILLED = auto()


class StepProcess:
    stream: Stream

    def __init__(
        self, pid: int, slot: int, isolated: bool, capacity: int, is_async: bool, progress: BatchProgress
    ) -> None:
        self.pid = pid
        self.slot = slot
        self.isolated = isolated
        self.capacity = capacity
        """How many jobs the process can run at once."""
        self.shares_loop = is_async and capacity > 1
        """Whether the jobs share an event loop. Such a loop sends acknowledgements and heartbeats."""
        self.unacknowledged = 0
        """The size of the batch that a shared event loop has not yet acknowledged."""
        self.progress = progress
        self.activity = Activity.IDLE
        self.owner = ""
        """The owner of the current jobs. A process serves one owner at a time."""
        self.reservation = ""
        """If set, the process runs only jobs with this reservation. Its first job determines the value."""
        self.kind: object = None
        """The key under which the scheduler tracks the duration of the current jobs."""
        self.jobs: dict[int, Job] = {}
        self.is_draining = False
        """If true, the process takes no new jobs and is killed once its jobs finish.

        This is set when the process is recycled, or when one of its jobs misses a deadline.
        """
        self.used_at = self.checked_at = self.check_at = self.heard_at = self._cpu_wait_s = 0.0

    @property
    def may_be_stuck(self) -> bool:
        """Whether one job may be blocking the others, as of the last check."""
        if self.shares_loop:
            return self.heard_at < self.checked_at - _SILENT_S
        return self.activity is Activity.COMPUTING

    def has_room(self, owner: str) -> bool:
        if self.activity is Activity.WAITING:
            is_open = not (self.is_draining or self.unacknowledged or self.may_be_stuck)
            return len(self.jobs) < self.capacity and self.owner == owner and is_open
        return self.activity is Activity.IDLE

    def send(self, jobs: list[Job]) -> None:
        self.activity, self.owner = Activity.COMPUTING, jobs[0].call.owner
        self.reservation = jobs[0].call.reservation
        self.jobs.update({job.call.id: job for job in jobs})
        if self.shares_loop:
            self.unacknowledged, self.heard_at = len(jobs), jobs[0].started_at
        elif self.capacity == 1 and len(jobs) > 1:
            self.progress.issue_tickets(len(jobs) - 1)
        self.stream.send(protocol.pack([job.call for job in jobs]))

    def recall(self) -> tuple[list[JobResult], list[Job]]:
        """Stop the batch after its current job. Return the results of earlier jobs, and the jobs not yet started."""
        if self.capacity > 1 or len(self.jobs) <= 1:
            return [], []
        unbegun = [self.jobs.popitem()[1] for _ in range(self.progress.take_tickets(len(self.jobs)))]
        return self.progress.published(len(self.jobs) - 1), unbegun[::-1]

    def observe(self, now: float) -> None:
        """Update `activity`, and extend the jobs' deadlines for time spent waiting for a core.

        A process that has just sent its results also appears to be waiting. Its output is therefore read first, which
        may leave it idle.
        """
        is_computing = bool(self.stream.unsent) or processes.is_computing(self.pid) or self.stream.read()
        if self.activity in (Activity.IDLE, Activity.KILLED):
            return
        self.activity = Activity.COMPUTING if is_computing else Activity.WAITING
        before, self._cpu_wait_s = self._cpu_wait_s, processes.cpu_wait_s(self.pid)
        self._extend_deadlines(processes.CPU_WAIT_DISCOUNT * min(self._cpu_wait_s - before, now - self.checked_at), now)

    def pause(self) -> None:
        self.activity, self.check_at = Activity.PAUSED, math.inf
        processes.signal_tree(self.pid, signal.SIGSTOP)

    def resume(self, now: float) -> None:
        self.activity, self.check_at, self.heard_at = Activity.COMPUTING, now + 0.001, now
        self._extend_deadlines(now - self.checked_at, now)
        processes.signal_tree(self.pid, signal.SIGCONT)

    def kill(self) -> None:
        if self.activity is not Activity.KILLED:
            self.activity, self.check_at = Activity.KILLED, math.inf
            processes.signal_tree(self.pid)

    def _extend_deadlines(self, by_s: float, now: float) -> None:
        self.checked_at = now
        for job in self.jobs.values():
            job.started_at += by_s


class ProcessPool:
    def __init__(self, env: AnyEnvironment, settings: Settings, selector: BaseSelector) -> None:
        self.processes: dict[int, StepProcess] = {}
        """The processes by pid. Each stays here until it has been reaped."""
        self._env = env
        self._settings = settings
        self._selector = selector
        self._memory = MemoryLedger(settings.max_processes)
        self._free_slots = list(range(settings.max_processes))

    def start(
        self, isolated: bool, on_output: Callable[[StepProcess, list[JobResult] | protocol.HostRequests], None]
    ) -> StepProcess | None:
        """Fork a process, or return None if `max_processes` has been reached."""
        if not self._free_slots:
            return None
        is_async = isinstance(self._env, AsyncEnvironment)
        run = event_loop.run if is_async else step_process.run
        capacity, parent = 1 if isolated else self._env.steps_per_process, os.getpid()
        progress, (ours, theirs) = BatchProgress(), socket.socketpair()
        with theirs:
            try:
                pid = os.fork()
            except OSError:
                ours.close()
                progress.close()
                raise
            if not pid:
                step_process.serve(lambda: run(self._prepare_child(ours), capacity, theirs, progress), parent)
        process = self.processes[pid] = StepProcess(pid, self._free_slots.pop(), isolated, capacity, is_async, progress)
        process.stream = Stream(
            self._selector,
            ours,
            lambda payload: on_output(process, step_process.unpack_output(payload)),
            process.kill,
        )
        return process

    def reap(self, on_end: Callable[[StepProcess], None]) -> None:
        """Remove the processes that have exited, and kill anything that they left running."""
        for process in filter(None, (self.processes.pop(pid, None) for pid in processes.reap())):
            while process.stream.read():  # Its last results may not have been read yet.
                pass
            process.stream.close()
            on_end(process)
            process.progress.close()
            self._memory.clear(process.slot)
            self._free_slots.append(process.slot)
        for orphan in set(processes.children(os.getpid())) - self.processes.keys():
            processes.signal_tree(orphan)

    def _prepare_child(self, dispatchers_end: socket.socket) -> Host:
        """In a newly forked process, close the resources of the dispatcher and its other children, and build a host."""
        gc.freeze()
        dispatchers_end.close()
        for key in self._selector.get_map().values():
            if isinstance(key.fileobj, socket.socket):
                key.fileobj.close()
        self._selector.close()
        for other in self.processes.values():
            other.progress.close()
        meter = self._memory.meter(self._free_slots[-1])
        return Host(self._env, ScenarioCache(self._settings.scenario_cache_mb << 20, meter))
