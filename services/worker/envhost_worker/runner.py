"""A runner: an RQ worker for one queue, which takes one job at a time and ends with the worker that started it.

It does not fork for each job. What may hang or crash is an environment's code, and that runs in a replica.
"""

import sys

from rq import SimpleWorker

from envhost import logs
from envhost.processes import die_with
from envhost_worker import queues
from envhost_worker.settings import Settings

_IDLE_S = 300
_HEARTBEAT_S = 30


def main(queue_name: str, name: str, parent: str) -> None:
    die_with(int(parent))
    logs.configure("runner")
    queue = queues.open_queue(queues.connect(Settings().redis), queue_name)
    worker = SimpleWorker([queue], name, serializer=queue.serializer, worker_ttl=_HEARTBEAT_S)
    worker.work(logging_level="WARNING", max_idle_time=_IDLE_S)


if __name__ == "__main__":
    main(*sys.argv[1:])
