"""Runs the checks in a forked process, and kills that process if a call into the environment does not return.

The parent process enforces the deadline, so it works even if a step spins in C code or catches every exception.
"""

import contextlib
import faulthandler
import gc
import itertools
import mmap
import multiprocessing
import os
import signal
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import IO, Any, NamedTuple, TypeVar

from envhost.checker.errors import NeverReturned
from envhost.checker.stack_traces import place_in_stacks
from envhost.processes import CPU_WAIT_DISCOUNT, cpu_wait_s, die_with

T = TypeVar("T")

LOADING_FACTOR = 3
"""The deadline for an import or a constructor, as a multiple of the service's deadline for a step."""

_POLL_EVERY_S = 0.1
_POLLS_FOR_STACKS = 20
_LAYOUT = struct.Struct("QQd?1024s")


class _Call(NamedTuple):
    """The call in progress, as it is stored in shared memory."""

    number: int
    pid: int
    deadline_s: float
    loading: bool
    words: bytes

    @classmethod
    def read(cls, shared: mmap.mmap) -> "_Call":
        return cls(*_LAYOUT.unpack_from(shared))

    def __str__(self) -> str:
        return self.words.rstrip(b"\0").decode(errors="ignore")

    def ended(self, status: int) -> NeverReturned:
        cause = f"signal {-status}" if status < 0 else f"status {status}"
        return NeverReturned(f"{self} ended its process with {cause}")

    def hung(self, place: str) -> NeverReturned:
        where = f" was at {place}, and" if place else ""
        rule = f", which is {LOADING_FACTOR} times ENVHOST_STEP_DEADLINE_S" if self.loading else ""
        return NeverReturned(f"{self}{where} did not return within {self.deadline_s:g} s{rule}")


_shared: mmap.mmap | None = None
_numbers = itertools.count()
_step_s = _loading_s = 0.0


def begin(call: str, *, loading: bool = False) -> None:
    """Label the next call and start its deadline. This does nothing in a process that is not being watched."""
    if _shared is not None:
        seconds = _loading_s if loading else _step_s
        _LAYOUT.pack_into(_shared, 0, next(_numbers), os.getpid(), seconds, loading, call.encode(errors="replace"))


def begin_again() -> None:
    """Restart the deadline of the call in progress."""
    if call := current():
        begin(str(call), loading=call.loading)


def current() -> _Call | None:
    """Return the call in progress, or None if this process is not being watched."""
    return None if _shared is None else _Call.read(_shared)


def set_step_deadline(seconds: float) -> None:
    """Set the deadline for later calls, replacing the one that was passed to `watched`."""
    global _step_s
    _step_s = seconds


@contextlib.contextmanager
def watched(work: Callable[[], Iterable[T]], deadline_s: float) -> Iterator[Iterator[T]]:
    """Run `work` in a child process, and provide an iterator over its items, none of which may be None.

    The child and any processes that it started are killed when the block exits.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with mmap.mmap(-1, _LAYOUT.size) as shared, receiver, tempfile.TemporaryFile() as stacks:
        _LAYOUT.pack_into(shared, 0, 0, 0, LOADING_FACTOR * deadline_s, True, b"the checker's process")
        arguments = (work, deadline_s, shared, sender, stacks, os.getpid())
        child = multiprocessing.get_context("fork").Process(target=_work, args=arguments)
        with sender:
            child.start()
        assert child.pid
        try:
            yield _receive(child, shared, receiver, stacks)
        finally:
            child.kill()
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join()


def _work(
    work: Callable[[], Iterable[Any]],
    deadline_s: float,
    shared: mmap.mmap,
    sender: Connection,
    stacks: IO[bytes],
    parent: int,
) -> None:
    global _shared, _step_s, _loading_s
    _shared, _step_s, _loading_s = shared, deadline_s, LOADING_FACTOR * deadline_s
    die_with(parent)
    os.setpgid(0, 0)
    gc.freeze()
    # Collect rarely, as a replica does. All episodes stay in memory, so collections would free little.
    gc.set_threshold(20_000)
    # This lets the process print although it is not in the terminal's foreground group.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    faulthandler.register(signal.SIGUSR2, stacks)
    for item in itertools.chain(work(), [None]):
        sys.stdout.flush()
        sender.send(item)


def _receive(child: BaseProcess, shared: mmap.mmap, receiver: Connection, stacks: IO[bytes]) -> Iterator[Any]:
    """Yield the child's items, and raise `NeverReturned` if a call times out or the child exits early.

    Time is counted in polls, so that suspending the machine does not cause a timeout. As in a replica, only a quarter
    of the time spent waiting for a core is counted.
    """
    call, polls = _Call.read(shared), 0
    waited_before_s = cpu_wait_s(call.pid)
    while polls * _POLL_EVERY_S - CPU_WAIT_DISCOUNT * max(0, cpu_wait_s(call.pid) - waited_before_s) <= call.deadline_s:
        status = child.exitcode
        if receiver.poll(_POLL_EVERY_S):
            try:
                if (item := receiver.recv()) is None:
                    return
                yield item
                continue
            except EOFError:
                child.join(_POLL_EVERY_S)
        last, call = call, _Call.read(shared)
        if status is not None:
            raise call.ended(status)
        polls += 1
        if call != last:
            polls, waited_before_s = 0, cpu_wait_s(call.pid)
    raise call.hung(place_in_stacks(_stacks_of(call.pid, stacks)) if call.pid else "")


def _stacks_of(pid: int, stacks: IO[bytes]) -> str:
    """Signal a process to dump the stack of each thread, and return the dump once it is complete."""
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGUSR2)
    written = b""
    for _ in range(_POLLS_FOR_STACKS):
        time.sleep(_POLL_EVERY_S)
        before, written = written, os.pread(stacks.fileno(), 1 << 20, 0)
        if written and written == before:
            break
    return written.decode("unicode_escape", errors="replace")
