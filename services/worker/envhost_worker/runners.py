"""Starts runners for a queue while jobs wait in it. A runner ends by itself when idle, so an idle worker is small."""

import asyncio
import contextlib
import os
import subprocess
import sys
import time
import uuid

from redis import Redis
from rq import Worker

from envhost_store import queues

_BETWEEN_STARTS_S = 1.0
_STOP_TIMEOUT_S = 2.0


class Runners:
    def __init__(self, redis: Redis, queue: str, most: int) -> None:
        self._queue = queues.open_queue(redis, queue)
        self._most = most
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._starting: str | None = None
        self._next_start = 0.0

    async def poll(self) -> bool:
        """Start another runner if jobs have been waiting while all the others are busy."""
        self._processes = {name: process for name, process in self._processes.items() if process.poll() is None}
        if len(self._processes) < self._most:
            if not await asyncio.to_thread(self._needs_runner):
                self._next_start = time.monotonic() + (_BETWEEN_STARTS_S if self._processes else 0)
            elif time.monotonic() >= self._next_start:
                self._start()
        return False

    def stop(self) -> None:
        """A job that does not end in a moment is cut off, and is begun again when its lease has ended."""
        for process in self._processes.values():
            process.terminate()
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        for process in self._processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
            process.kill()
            process.wait()

    def _needs_runner(self) -> bool:
        if self._queue.is_empty():
            return False
        if self._starting and any(key.endswith(self._starting) for key in Worker.all_keys(queue=self._queue)):
            self._starting = None
        return self._starting not in self._processes

    def _start(self) -> None:
        """This must run on the main thread, because Linux ties a child's life to the thread that started it."""
        name = self._starting = uuid.uuid4().hex
        command = [sys.executable, "-P", "-m", "envhost_worker.runner", self._queue.name, name, str(os.getpid())]
        self._processes[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        self._next_start = time.monotonic() + _BETWEEN_STARTS_S
