"""Limits the CPU time and memory that a call into another library can use. The limits apply only on the main thread."""

import contextlib
import resource
import signal
import threading
from collections.abc import Iterator

from envhost.processes import read_words


class CpuLimitExceeded(BaseException):
    """The CPU time limit was reached. This is not an `Exception`, so that the library does not catch it."""


@contextlib.contextmanager
def resource_limit(seconds: float, more_bytes: int | None = None) -> Iterator[None]:
    """Raise `CpuLimitExceeded` in the block once it has used `seconds` of CPU time.

    On Linux, `more_bytes` also limits how much the address space of the process can grow.
    """

    def stop(*_: object) -> None:
        raise CpuLimitExceeded

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            if more_bytes and (pages := read_words("/proc/self/statm")):
                soft, hard = resource.getrlimit(resource.RLIMIT_AS)
                most = int(pages[0]) * resource.getpagesize() + more_bytes
                if soft == resource.RLIM_INFINITY or most < soft:
                    stack.callback(resource.setrlimit, resource.RLIMIT_AS, (soft, hard))
                    resource.setrlimit(resource.RLIMIT_AS, (most, hard))
            stack.callback(signal.signal, signal.SIGPROF, signal.signal(signal.SIGPROF, stop))
            stack.callback(signal.setitimer, signal.ITIMER_PROF, 0)
            # The timer repeats every second, in case the library catches the exception.
            signal.setitimer(signal.ITIMER_PROF, seconds, 1)
        yield
