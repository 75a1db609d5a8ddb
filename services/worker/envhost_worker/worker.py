"""The worker's periodic tasks. Each has its own loop, so one that is slow or failing delays no other."""

import asyncio
import contextlib
import logging
import signal
import time
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from redis import RedisError

from envhost.errors import EnvhostError
from envhost_store.archive import AsyncArchive
from envhost_store.archive.inspection import DAMAGE_REMEDY
from envhost_store.blobs import BlobError, open_blobs
from envhost_store.history import History
from envhost_store.journal import Journal
from envhost_store.workers import EVALUATIONS, GRADES, HEARTBEAT_S, TRAINING, WorkerInfo, announce, withdraw
from envhost_worker.archiver import Archiver
from envhost_worker.collector import Collector
from envhost_worker.queues import JobQueue, connect
from envhost_worker.replayer import Replayer
from envhost_worker.settings import Settings
from envhost_worker.totals import TotalsUpdater

log = logging.getLogger(__name__)

_GRADING = "envhost_worker.grading.job.run"
_RUNNING = "envhost_worker.runs.job.run"
_TRAIN_EXTRA = ("torch", "transformers", "peft", "datasets", "matplotlib")
_QUEUED_AT_ONCE = 64
_PAUSE_S = 0.25
_PAUSE_AFTER_FAILURE_S = 1.0
_RUNS_PAUSE_S = 1.0
_REPLAYS_PAUSE_S = 1.0
_TOTALS_PAUSE_S = 1.0
_TOUCH_EVERY_S = 5.0
_HOUR_S = 3600
_DAY_S = 86_400
_DELETED_AT_ONCE = 500


async def work(settings: Settings) -> None:
    """Work until SIGTERM or SIGINT."""
    journal, archive = Journal(settings.journal, settings.outage_patience_s), AsyncArchive(settings.database, None)
    redis = connect(settings.redis)
    run_capacity, name = _run_capacity(settings), uuid.uuid4().hex
    grades = JobQueue(redis, GRADES, _GRADING, settings.grade_runners)
    runs = {queue: JobQueue(redis, queue, _RUNNING, most) for queue, most in run_capacity.items() if most}
    about = WorkerInfo({GRADES: settings.grade_runners, **run_capacity})
    archiver = Archiver(journal, archive, settings.replay_share)
    collector = Collector(open_blobs(settings.blobs), journal, archive, settings.blob_grace_hours * _HOUR_S)
    loops = [
        _repeat("announce this worker", partial(asyncio.to_thread, announce, redis, name, about), HEARTBEAT_S),
        _repeat("queue runs", partial(_queue_runs, archive, runs), _RUNS_PAUSE_S),
        _repeat("archive episodes", partial(_archive_episodes, archive, archiver), _PAUSE_S),
        _repeat("add up rewards", TotalsUpdater(History(journal, archive), archive).add_totals, _TOTALS_PAUSE_S),
        _repeat("queue grades", partial(_queue_grades, archive, grades), _PAUSE_S),
        _repeat("start runners", grades.scale, 2 * _PAUSE_S),
        _repeat("collect blobs", collector.collect_if_due, collector.pause_s, collector.pause_s),
    ]
    if settings.replay_share and settings.replica_targets:
        replayer = Replayer(settings, journal, archive)
        loops.append(_repeat("connect to the replicas", replayer.stay_connected, _REPLAYS_PAUSE_S))
        loops.append(_repeat("replay episodes", replayer.replay_next, _REPLAYS_PAUSE_S))
    if settings.retention_days:
        keep_s = settings.retention_days * _DAY_S
        loops.append(_repeat("delete old episodes", partial(_delete_old, journal, archive, keep_s), min(keep_s, 60)))
    if settings.heartbeat_file:
        loops.append(_repeat("touch the heartbeat file", partial(_touch, settings.heartbeat_file), _TOUCH_EVERY_S))
    tasks = [asyncio.create_task(loop) for loop in loops]
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await stop.wait()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    for queue in (grades, *runs.values()):
        queue.stop()
    with contextlib.suppress(RedisError):
        withdraw(redis, name)
    archive.close()
    await journal.connection.close()


def _run_capacity(settings: Settings) -> dict[str, int]:
    """Return how many runs this worker can play at once, by queue. Packages are located but not imported."""
    can_play = bool(settings.url and find_spec("envhost_agents"))
    can_train = can_play and all(map(find_spec, _TRAIN_EXTRA))
    return {EVALUATIONS: settings.eval_runners * can_play, TRAINING: settings.train_runners * can_train}


async def _archive_episodes(archive: AsyncArchive, archiver: Archiver) -> bool:
    """Archive a batch. If the archive is damaged, keep episodes in Redis, since a backup will probably replace it."""
    if damage := await archive.damage():
        raise EnvhostError("unavailable", f"the archive is damaged ({damage}); {DAMAGE_REMEDY}")
    return await archiver.drain()


async def _queue_runs(archive: AsyncArchive, runs: dict[str, JobQueue]) -> None:
    due = await archive.run(lambda sql: sql.run_jobs.due())
    for name, queue in runs.items():
        if name in due:
            await asyncio.to_thread(queue.send, due[name])
        await queue.scale()


async def _queue_grades(archive: AsyncArchive, grades: JobQueue) -> None:
    if due := await archive.run(lambda sql: sql.grades.due(_QUEUED_AT_ONCE)):
        await asyncio.to_thread(grades.send, due)


async def _delete_old(journal: Journal, archive: AsyncArchive, keep_s: float) -> bool:
    """Delete a batch of old episodes, and return True if more may be waiting.

    Redis is read first. A fork that has left Redis by then is in the archive, where it also protects its parent.
    """
    moment = time.time() - keep_s
    parents = await journal.begin_retention(moment)
    deleted = await archive.run(lambda sql: sql.episodes.delete_ended_before(moment, _DELETED_AT_ONCE, parents))
    return deleted == _DELETED_AT_ONCE


async def _touch(file: Path) -> None:
    file.touch()


async def _repeat(
    what: str, task: Callable[[], Awaitable[bool | None]], pause_s: float, retry_s: float = _PAUSE_AFTER_FAILURE_S
) -> None:
    """Call `task` forever, without a pause whenever it returns True. A lasting failure is logged only once."""
    failure = None
    while True:
        try:
            has_more = await task()
        except Exception as error:
            kind = "Redis" if isinstance(error, RedisError) else str(error)  # One outage has many messages.
            if failure != kind:
                is_expected = isinstance(error, EnvhostError | RedisError | BlobError)
                log.warning("cannot %s: %s", what, error, exc_info=not is_expected)
            failure = kind
            await asyncio.sleep(retry_s)
        else:
            if failure is not None:
                log.warning("can %s again", what)
            failure = None
            await asyncio.sleep(0 if has_more else pause_s)
