"""Keeps one of RQ's queues filled with the jobs that are due in SQL.

A job is sent repeatedly until a runner has begun it, so a message that Redis or a dying runner loses only causes a
delay. A duplicate message finds that its job has begun, and does nothing.
"""

import secrets
import time

from redis import Redis

from envhost_store import queues
from envhost_store.archive.entries import DueJob

MOST_SENT = 64
_RESEND_AFTER_S = 5.0


class Dispatcher:
    def __init__(self, redis: Redis, queue: str, function: str) -> None:
        self._queue = queues.open_queue(redis, queue)
        self._function = function
        self._seen_at: dict[str, float] = {}

    def send(self, due: list[DueJob]) -> None:
        """Skip the jobs that were in the queue a moment ago, since a runner is about to begin them."""
        now = time.monotonic()
        self._seen_at = {name: at for name, at in self._seen_at.items() if at > now - _RESEND_AFTER_S}
        self._seen_at |= {message_id.rpartition("-")[0]: now for message_id in self._queue.get_job_ids()}
        for job in due:
            if (name := f"{job.job_id}-{job.tries + 1}") not in self._seen_at:
                queues.send(self._queue, self._function, job.job_id, f"{name}-{secrets.token_hex(4)}")
                self._seen_at[name] = now
