"""Runs the checks in a forked process, and ends it when a call of the environment does not return.

The deadline is kept outside that process, so it holds against a step that spins in C code or catches everything.
"""

import contextlib
import itertools
import mmap
import multiprocessing
import os
import signal
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from envhost.processes import die_with

T = TypeVar("T")

_POLL_EVERY_S = 0.1
_CURRENT_CALL = struct.Struct("Q1024s")
"""The number and the description of the call under way, in memory that both processes share."""

_shared: mmap.mmap | None = None
_numbers = itertools.count()


class NeverReturned(Exception):
    """A call hung, or ended its process. The message says which call."""


def begin(call: str) -> None:
    """Name the call that comes next, and start its deadline. In a process that nobody watches, this does nothing."""
    if _shared is not None:
        _CURRENT_CALL.pack_into(_shared, 0, next(_numbers), call.encode(errors="replace"))


@contextlib.contextmanager
def watched(work: Callable[[], Iterable[T]], deadline_s: float) -> Iterator[Iterator[T]]:
    """What `work` yields, which is never None. Its process, and any that it started, end with the block."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with mmap.mmap(-1, _CURRENT_CALL.size) as shared, receiver:
        child = multiprocessing.get_context("fork").Process(target=_work, args=(work, shared, sender, os.getpid()))
        with sender:
            child.start()
        assert child.pid
        try:
            yield _receive(child, shared, receiver, deadline_s)
        finally:
            child.kill()
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join()


def _work(work: Callable[[], Iterable[Any]], shared: mmap.mmap, sender: Connection, parent: int) -> None:
    global _shared
    _shared = shared
    die_with(parent)
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # Outside the terminal's foreground group, it may still print.
    for item in itertools.chain(work(), [None]):
        sys.stdout.flush()
        sender.send(item)


def _receive(child: BaseProcess, shared: mmap.mmap, receiver: Connection, deadline_s: float) -> Iterator[Any]:
    """Time is counted in polls, so that a call does not time out because the machine was asleep."""
    last, polls = b"", 0
    while polls * _POLL_EVERY_S < deadline_s:
        status = child.exitcode
        if receiver.poll(_POLL_EVERY_S):
            try:
                if (item := receiver.recv()) is None:
                    return
                yield item
                continue
            except EOFError:
                child.join(_POLL_EVERY_S)
        if status is not None:
            cause = f"signal {-status}" if status < 0 else f"status {status}"
            raise NeverReturned(f"{_call(shared)} ended its process with {cause}")
        last, polls = shared[:], polls + 1 if shared[:] == last else 0
    raise NeverReturned(f"{_call(shared)} did not return within {deadline_s:g} s")


def _call(shared: mmap.mmap) -> str:
    words: bytes = _CURRENT_CALL.unpack_from(shared)[1]
    return words.rstrip(b"\0").decode(errors="ignore")
