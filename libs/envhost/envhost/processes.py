"""Helpers that inspect, signal and clean up processes. Those that need `prctl` or `/proc` work only on Linux."""

import atexit
import contextlib
import ctypes
import gc
import os
import signal
import sys
from collections.abc import Iterator

CPU_WAIT_DISCOUNT = 0.75
"""The fraction of the time spent waiting for a core that does not count towards a deadline."""

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
if sys.platform == "linux":
    _libc = ctypes.CDLL(None)


def die_with(parent: int, signal_number: int = signal.SIGKILL) -> None:
    """Send this process a signal when `parent` exits for any reason. Exit now if it already has."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal_number)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Make this process a subreaper, so that a descendant cannot escape by detaching from its parent."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def exit_quickly() -> None:
    """Skip the garbage collection at exit, which takes about a quarter as long as all the imports did."""
    atexit.register(gc.freeze)


def read_words(path: str) -> list[bytes]:
    """Return the whitespace-separated fields of a file in `/proc`, or an empty list if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read().split()
    except OSError:
        return []


def _threads(pid: int) -> list[str]:
    try:
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]  # noqa: PTH208
    except OSError:
        return []


def children(pid: int) -> list[int]:
    return [int(child) for thread in _threads(pid) for child in read_words(f"{thread}/children")]


def _tree(pid: int) -> Iterator[int]:
    pending = [pid]
    while pending:
        yield (pid := pending.pop())
        pending += children(pid)


def is_computing(pid: int) -> bool:
    """Return whether any thread of the process or its descendants is runnable, in disk I/O, or stopped."""
    stats = (b" ".join(read_words(f"{thread}/stat")) for each in _tree(pid) for thread in _threads(each))
    return any(stat.rpartition(b") ")[2][:1] in (b"R", b"D", b"T") for stat in stats)


def cpu_wait_s(pid: int) -> float:
    """Return the total time in seconds that the process has been runnable but waiting for a core."""
    words = read_words(f"/proc/{pid}/schedstat")
    return int(words[1]) / 1e9 if words else 0.0


def signal_tree(pid: int, signal_number: int = signal.SIGKILL) -> None:
    """Signal a process, its process group and all its descendants."""
    for kill, target in [*((os.kill, each) for each in _tree(pid)), (os.killpg, pid)]:
        with contextlib.suppress(OSError):
            kill(target, signal_number)


def reap() -> list[int]:
    """Reap the children that have exited, and return their process ids."""
    ended = []
    with contextlib.suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            ended.append(pid)
    return ended


def kill_descendants() -> None:
    """Kill all the descendants of this process, and wait until they are gone."""
    while left := children(os.getpid()):
        for child in left:
            signal_tree(child)
        with contextlib.suppress(ChildProcessError):  # Another thread may have reaped the child first.
            os.waitpid(left[0], 0)
        reap()
