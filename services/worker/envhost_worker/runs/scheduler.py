"""Queues the run jobs that are due, and starts their runners."""

import asyncio
import importlib.util

from redis import Redis

from envhost_store.archive import AsyncArchive
from envhost_store.queue_names import EVALUATIONS, TRAINING
from envhost_worker.dispatcher import Dispatcher
from envhost_worker.runners import Runners
from envhost_worker.settings import Settings

_FUNCTION = "envhost_worker.runs.job.run"
_TRAIN_EXTRA = ("torch", "transformers", "peft", "datasets", "matplotlib")


def capacity(settings: Settings) -> dict[str, int]:
    """The most runs that this worker plays at once, by queue. It looks for packages, and imports none."""
    can_play = bool(settings.url and importlib.util.find_spec("envhost_agents"))
    can_train = can_play and all(map(importlib.util.find_spec, _TRAIN_EXTRA))
    return {EVALUATIONS: settings.eval_runners * can_play, TRAINING: settings.train_runners * can_train}


class RunScheduler:
    """No runner is started for a queue until it has a job."""

    def __init__(self, redis: Redis, archive: AsyncArchive, most: dict[str, int]) -> None:
        self._redis = redis
        self._archive = archive
        self._most = most
        self._queues: dict[str, tuple[Dispatcher, Runners]] = {}

    async def poll(self) -> bool:
        due = await self._archive.run(lambda sql: sql.run_jobs.due())
        for queue in due.keys() - self._queues.keys():
            if most := self._most.get(queue):
                self._queues[queue] = Dispatcher(self._redis, queue, _FUNCTION), Runners(self._redis, queue, most)
        for queue, (dispatcher, runners) in self._queues.items():
            if queue in due:
                await asyncio.to_thread(dispatcher.send, due[queue])
            await runners.poll()
        return False

    def stop(self) -> None:
        """A run under way is cut off, and goes on from its last checkpoint when its lease has ended."""
        for _, runners in self._queues.values():
            runners.stop()
