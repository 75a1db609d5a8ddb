"""A runner: an RQ worker for one queue, which runs one job at a time and exits with the worker that started it.

A runner does not fork for each job. The code that may hang or crash is the environment's, and that runs in a replica.

If Redis is down or full, the runner waits. A job's result is stored in SQL, so an outage loses only RQ's own records.
"""

import itertools
import logging
import signal
import sys
import time
from typing import Any

from redis import RedisError
from rq import SimpleWorker

from envhost import logs
from envhost.processes import die_with, exit_quickly
from envhost_worker import queues
from envhost_worker.settings import Settings

log = logging.getLogger("envhost_worker.runner")

_IDLE_S = 300
_HEARTBEAT_S = 30
_RETRY_S = 1.0


class _Outage(logging.Filter):
    """Logs one line for each Redis outage, in place of the many that RQ logs while it handles the errors."""

    is_ongoing = False

    def filter(self, record: logging.LogRecord) -> bool:
        if isinstance(error := sys.exception(), RedisError):
            self.begin(error)
            return False
        return True

    def begin(self, error: RedisError) -> None:
        if not self.is_ongoing:
            log.warning("Redis is down or full, so this runner waits for it", extra={"reason": str(error)[-300:]})
        self.is_ongoing = True

    def end(self) -> None:
        if self.is_ongoing:
            log.info("this runner takes jobs again")
        self.is_ongoing = False


class _Runner(SimpleWorker):
    max_connection_wait_time = _RETRY_S
    outage = _Outage()
    was_asked_to_stop = False

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        super().heartbeat(timeout, pipeline)
        if pipeline is None:
            self.outage.end()

    def handle_warm_shutdown_request(self) -> None:
        _Runner.was_asked_to_stop = True

    def subscribe(self) -> None:
        """Runners are stopped by signals, so they need no thread that listens for RQ's commands."""


def main(queue_name: str, name: str, parent: str) -> None:
    die_with(int(parent))
    exit_quickly()
    logs.configure("runner")
    for logger in ("rq.worker", "rq.job"):
        logging.getLogger(logger).addFilter(_Runner.outage)
    queue = queues.open_queue(queues.connect(Settings().redis), queue_name)
    for attempt in itertools.count():  # RQ exits on most errors, and refuses to reuse a name that is still registered.
        try:
            runner = _Runner([queue], f"{attempt}-{name}", serializer=queue.serializer, worker_ttl=_HEARTBEAT_S)
            runner.work(logging_level="WARNING", max_idle_time=_IDLE_S)
        except RedisError as error:
            _Runner.outage.begin(error)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if _Runner.was_asked_to_stop or not _Runner.outage.is_ongoing:
            return
        time.sleep(_RETRY_S)


if __name__ == "__main__":
    main(*sys.argv[1:])
