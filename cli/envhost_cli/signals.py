"""Lets a long command stop at a point from which it can be resumed."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """Yield an event that SIGTERM or Ctrl-C sets. A second signal raises `KeyboardInterrupt`."""
    stopping = threading.Event()

    def ask(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()
        with contextlib.suppress(OSError):  # `print` is not safe in a signal handler.
            os.write(2, b"\nStopping. Press Ctrl-C again to stop at once.\n")

    earlier = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopping
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
