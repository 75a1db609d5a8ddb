"""Limits what a call of another library may compute or allocate. The limits hold only on the main thread."""

import contextlib
import resource
import signal
import threading
from collections.abc import Iterator

from envhost.processes import read_words


class TooCostly(BaseException):
    """Not an `Exception`, which the library would catch."""


@contextlib.contextmanager
def computing_limit(seconds: float, more_bytes: int | None = None) -> Iterator[None]:
    """Raises `TooCostly` after that much CPU time. On Linux, `more_bytes` is how much the process may grow."""

    def stop(*_: object) -> None:
        raise TooCostly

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
            signal.setitimer(signal.ITIMER_PROF, seconds, 1)  # It repeats, in case the library catches it.
        yield
