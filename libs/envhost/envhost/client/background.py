"""An event loop on a background thread, on which the blocking client runs the asynchronous client."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundLoop:
    """Runs coroutines for any thread, including a thread that has its own event loop, as in a notebook."""

    def __init__(self, finish: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._stopped = False
        self._thread = threading.Thread(target=self._serve, args=[finish], name="envhost-client", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work`, and return its result. Ctrl-C cancels it."""
        if self._stopped or os.getpid() != self._pid:
            work.close()
            raise RuntimeError("this client is closed" if self._stopped else "make a new Client after a process forks")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def stop(self) -> None:
        """Run the `finish` coroutine, and then end the thread."""
        if self._stopped or os.getpid() != self._pid:
            return
        self._stopped = True
        self._loop.call_soon_threadsafe(self._stopping.set)
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout=5)

    def _serve(self, finish: Callable[[], Coroutine[Any, Any, None]]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())
            runner.run(finish())
