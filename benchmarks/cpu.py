"""Reads the CPU time of a tree of processes, including the processes that have exited."""

import contextlib
import time

import psutil


def tree_cpu_s(top: psutil.Process) -> dict[int, float]:
    """Return user and system seconds by process id. Each figure includes the descendants that the process reaped.

    A process that is reaped during a reading would be counted twice or not at all, so such a reading is taken again.
    The kernel keeps no time for the children of a process that ignores SIGCHLD, so a server must reap its children.
    """
    while True:
        tree = [top, *top.children(recursive=True)]
        with contextlib.suppress(psutil.NoSuchProcess, OSError):
            seconds = {process.pid: _own_s(process) + sum(process.cpu_times()[2:4]) for process in tree}
            if {top, *top.children(recursive=True)} == set(tree):
                return seconds


def _own_s(process: psutil.Process) -> float:
    """Read the clock that `clock_getcpuclockid` returns on Linux.

    /proc rounds a process's time down to 10 ms, which is too coarse for a server of a hundred small processes.
    """
    return time.clock_gettime(~process.pid << 3 | 2)
