"""The worker's periodic tasks. Each has its own loop, so one that is slow or failing delays no other."""

import asyncio
import contextlib
import logging
import signal
import time
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from redis import Redis, RedisError

from envhost.errors import EnvhostError
from envhost_store import queues, workers
from envhost_store.archive import AsyncArchive
from envhost_store.journal import Journal
from envhost_store.queue_names import GRADES
from envhost_worker.archiver import Archiver
from envhost_worker.dispatcher import MOST_SENT, Dispatcher
from envhost_worker.runners import Runners
from envhost_worker.runs.scheduler import RunScheduler, capacity
from envhost_worker.settings import Settings

log = logging.getLogger(__name__)

_GRADING = "envhost_worker.grading.job.run"
_PAUSE_S = 0.25
_PAUSE_AFTER_FAILURE_S = 1.0
_RUNS_PAUSE_S = 1.0
_HEARTBEAT_S = 5.0
_DAY_S = 86_400
_DELETED_AT_ONCE = 500


async def work(settings: Settings) -> None:
    """Work until SIGTERM or SIGINT."""
    journal, archive = Journal(settings.journal, settings.outage_patience_s), AsyncArchive(settings.database, None)
    redis = queues.connect(settings.redis)
    grades, graders = Dispatcher(redis, GRADES, _GRADING), Runners(redis, GRADES, settings.grade_runners)
    run_capacity, name = capacity(settings), uuid.uuid4().hex
    runs = RunScheduler(redis, archive, run_capacity)
    about = workers.WorkerInfo({GRADES: settings.grade_runners, **run_capacity})
    loops = [
        _repeat("announce this worker", partial(_announce, redis, name, about), workers.HEARTBEAT_S),
        _repeat("queue runs", runs.poll, _RUNS_PAUSE_S),
        _repeat("archive episodes", Archiver(journal, archive).drain, _PAUSE_S),
        _repeat("queue grades", partial(_dispatch, archive, grades), _PAUSE_S),
        _repeat("start runners", graders.poll, 2 * _PAUSE_S),
    ]
    if settings.retention_days:
        keep_s = settings.retention_days * _DAY_S
        loops.append(_repeat("delete old episodes", partial(_delete_old, archive, keep_s), min(keep_s, 60)))
    if settings.heartbeat_file:
        loops.append(_repeat("touch the heartbeat file", partial(_touch, settings.heartbeat_file), _HEARTBEAT_S))
    tasks = [asyncio.create_task(loop) for loop in loops]
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await stop.wait()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    graders.stop()
    runs.stop()
    with contextlib.suppress(RedisError):
        workers.withdraw(redis, name)
    archive.close()
    await journal.connection.close()


async def _announce(redis: Redis, name: str, about: workers.WorkerInfo) -> bool:
    await asyncio.to_thread(workers.announce, redis, name, about)
    return False


async def _dispatch(archive: AsyncArchive, dispatcher: Dispatcher) -> bool:
    if due := await archive.run(lambda sql: sql.grades.due(MOST_SENT)):
        await asyncio.to_thread(dispatcher.send, due)
    return False


async def _delete_old(archive: AsyncArchive, keep_s: float) -> bool:
    deleted = await archive.run(lambda sql: sql.episodes.delete_ended_before(time.time() - keep_s, _DELETED_AT_ONCE))
    return deleted == _DELETED_AT_ONCE


async def _touch(file: Path) -> bool:
    file.touch()
    return False


async def _repeat(what: str, task: Callable[[], Awaitable[bool]], pause_s: float) -> None:
    """`task` returns True to be called again at once. A failure is logged once, however long it lasts."""
    failure = None
    while True:
        try:
            has_more = await task()
        except Exception as error:
            if failure != str(error):
                log.warning("cannot %s: %s", what, error, exc_info=not isinstance(error, EnvhostError | RedisError))
            failure = str(error)
            await asyncio.sleep(_PAUSE_AFTER_FAILURE_S)
        else:
            if failure is not None:
                log.warning("can %s again", what)
            failure = None
            await asyncio.sleep(0 if has_more else pause_s)
