"""Ties processes' lives together, and reads what a process is doing. On systems other than Linux, these do nothing."""

import atexit
import contextlib
import ctypes
import gc
import os
import signal
import sys
from collections.abc import Iterator

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
if sys.platform == "linux":
    _libc = ctypes.CDLL(None)


def die_with(parent: int, signal_number: int = signal.SIGKILL) -> None:
    """Have this process get a signal when `parent` ends, however it ends."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal_number)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Become the parent of every descendant that loses its own, so that none can escape by detaching itself."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def exit_quickly() -> None:
    """Spare this process the last search for garbage, which takes a quarter as long as all its imports did."""
    atexit.register(gc.freeze)


def read_words(path: str) -> list[bytes]:
    """The words in one of the kernel's files, or none if it does not exist."""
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
    """Whether any thread of the process or of its descendants is doing something other than waiting for an event."""
    stats = (b" ".join(read_words(f"{thread}/stat")) for each in _tree(pid) for thread in _threads(each))
    return any(stat.rpartition(b") ")[2][:1] in (b"R", b"D", b"T") for stat in stats)


def starved_s(pid: int) -> float:
    """For how long in all the process has been ready to run and has had no core."""
    words = read_words(f"/proc/{pid}/schedstat")
    return int(words[1]) / 1e9 if words else 0.0


def signal_tree(pid: int, signal_number: int = signal.SIGKILL) -> None:
    """Signal a process, its process group and all its descendants."""
    for kill, target in [*((os.kill, each) for each in _tree(pid)), (os.killpg, pid)]:
        with contextlib.suppress(OSError):
            kill(target, signal_number)


def reap() -> list[int]:
    """Collect the children that have ended, and return their ids."""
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
        with contextlib.suppress(ChildProcessError):  # Another thread may have collected it first.
            os.waitpid(left[0], 0)
        reap()
