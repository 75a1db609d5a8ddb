"""Fills RQ's queues with the jobs that are due in SQL, and starts runners while jobs wait in them.

A job is sent repeatedly until a runner has begun it, so a message that Redis or a dying runner loses only causes a
delay. A duplicate message finds that its job has begun, and does nothing. A runner exits by itself when it is idle.
"""

import asyncio
import contextlib
import os
import secrets
import subprocess
import sys
import time
import uuid

from redis import Redis
from rq import Queue, Worker
from rq.serializers import JSONSerializer

from envhost_store.archive.entries import DueJob

_REPLY_S = 10.0
_KEEP_FAILURE_S = 3600
_RESEND_AFTER_S = 5.0
_BETWEEN_STARTS_S = 1.0
_STOP_TIMEOUT_S = 2.0


def connect(url: str) -> Redis:
    return Redis.from_url(url, socket_timeout=_REPLY_S, socket_connect_timeout=_REPLY_S)


def open_queue(redis: Redis, name: str) -> Queue:
    """Open an RQ queue. Its messages are JSON, never pickle, and carry only a job's id."""
    return Queue(name, connection=redis, serializer=JSONSerializer)


class JobQueue:
    """A queue with up to `most` runners.

    They call `function`, which enforces its own deadline and stores its result.
    """

    def __init__(self, redis: Redis, name: str, function: str, most: int) -> None:
        self._queue = open_queue(redis, name)
        self._function = function
        self._most = most
        self._seen_at: dict[str, float] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._starting: str | None = None
        self._next_start = 0.0

    def send(self, due: list[DueJob]) -> None:
        """Enqueue the due jobs, except those that were in the queue a moment ago, which a runner is about to start."""
        now = time.monotonic()
        self._seen_at = {name: at for name, at in self._seen_at.items() if at > now - _RESEND_AFTER_S}
        self._seen_at |= {message_id.rpartition("-")[0]: now for message_id in self._queue.get_job_ids()}
        for job in due:
            if (name := f"{job.job_id}-{job.tries + 1}") not in self._seen_at:
                message_id = f"{name}-{secrets.token_hex(4)}"
                self._queue.enqueue_call(
                    self._function,
                    (job.job_id,),
                    timeout=-1,
                    result_ttl=0,
                    failure_ttl=_KEEP_FAILURE_S,
                    job_id=message_id,
                )
                self._seen_at[name] = now

    async def scale(self) -> None:
        """Start another runner if jobs have been waiting while all the others are busy."""
        self._processes = {name: process for name, process in self._processes.items() if process.poll() is None}
        if len(self._processes) < self._most:
            if not await asyncio.to_thread(self._needs_runner):
                self._next_start = time.monotonic() + (_BETWEEN_STARTS_S if self._processes else 0)
            elif time.monotonic() >= self._next_start:
                self._start()

    def stop(self) -> None:
        """Stop the runners. A job that does not finish promptly is killed, and is restarted after its lease expires."""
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
