"""The queues' names, and the workers that serve them. A live worker keeps renewing a key in the non-cluster Redis."""

from typing import Any

import msgspec
from redis import Redis

GRADES = "grades"
EVALUATIONS = "evaluations"
TRAINING = "training"

HEARTBEAT_S = 4
_SILENCE_S = 15
_ALL = "eh:workers"
_ANNOUNCE = """#!lua flags=allow-oom
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
redis.call('SADD', KEYS[2], KEYS[1])
"""


class WorkerInfo(msgspec.Struct):
    runners: dict[str, int]
    """The maximum number of jobs that the worker runs at once, by queue."""


def announce(redis: Redis, name: str, worker: WorkerInfo) -> None:
    """Renew a worker's heartbeat. This uses a script so that it also works when Redis is at its memory limit."""
    redis.eval(_ANNOUNCE, 2, f"{_ALL}:{name}", _ALL, msgspec.json.encode(worker), _SILENCE_S)


def withdraw(redis: Redis, name: str) -> None:
    redis.delete(f"{_ALL}:{name}")
    redis.srem(_ALL, f"{_ALL}:{name}")


async def alive(redis: Any) -> list[WorkerInfo]:
    """Return the live workers. `redis` must be an asynchronous client."""
    keys = list(await redis.smembers(_ALL))
    found = dict(zip(keys, await redis.mget(keys), strict=True)) if keys else {}
    if gone := [key for key, stored in found.items() if stored is None]:
        await redis.srem(_ALL, *gone)
    return [msgspec.json.decode(stored, type=WorkerInfo) for stored in found.values() if stored]
