"""Replays a sample of archived episodes in new processes, to detect when one session changes another's outcomes.

A step can leave state behind in its process, such as a module-level variable, and so affect later steps in that
process. A new process has no such state, so its replay differs. The worker then makes the replicas replace their
processes, and records a mismatch for the episode.

A replay is not an RQ job, because a runner costs far more than a replay does. The worker only compares outcomes, and
the environment's code runs in a replica. This module connects only to envhost's own replicas, so it never replays on a
foreign server.
"""

import asyncio
import contextlib
import logging
import time
from functools import cached_property
from typing import NamedTuple

from envhost.errors import EnvhostError
from envhost_backends.replicas.backend import Replay, ReplicaBackend
from envhost_backends.replicas.discovery import Replicas
from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import DueReplay, Mismatch
from envhost_store.history import History
from envhost_store.journal import Journal
from envhost_store.records import Episode
from envhost_store.replays import Differences
from envhost_worker.settings import Settings

log = logging.getLogger(__name__)

MAX_RECYCLES_AN_HOUR = 5
_EPISODES_PER_S = 100
"""One worker replays its full sample up to this many episodes a second. Above that, it replays a smaller share."""
_LONGEST_PAUSE_S = 1.0
_LONGEST_REPLAY_S = 60.0
_REPLICA_PATIENCE_S = 1.0
_MAX_FAULTS = 3
_MAX_OUTAGES = 12
_LONGEST_RETRY_S = 300.0
_FIRST_STEPS = 32
_MAX_STEPS = 256
_PAGE_BYTES = 4 << 20
_SHOWN_CHARS = 200
_OWNER = "the worker's replays"
"""Replays run under their own owner, so that they do not use any key's share of a replica."""


class _Divergence(NamedTuple):
    step: int
    differences: Differences
    played_at: float
    code_change: str | None


class Replayer:
    def __init__(self, settings: Settings, journal: Journal, archive: AsyncArchive) -> None:
        self._settings = settings
        self._archive = archive
        self._history = History(journal, archive)

    @cached_property
    def _replicas(self) -> Replicas:
        """The replicas. They are set up lazily, so that a mistake in their addresses does not stop archiving."""
        settings = self._settings
        return Replicas(settings.replica_targets, settings.step_deadline_s, _REPLICA_PATIENCE_S, settings.toml)

    async def stay_connected(self) -> None:
        async with self._replicas.running():
            await asyncio.Event().wait()

    async def replay_next(self) -> bool:
        """Replay one episode, and then pause. Return False if none was due."""
        lease_s = self._settings.job_lease_s
        due = await self._archive.run(lambda sql: sql.replays.take(lease_s))
        if due is None:
            return False
        renewing = asyncio.create_task(self._renew(due, lease_s))
        try:
            mismatch = await self._check(due)
        except Exception as error:
            renewing.cancel()
            await self._record_failure(due, error)
        else:
            await self._archive.run(lambda sql: sql.replays.finish(due, mismatch))
        finally:
            renewing.cancel()
        await asyncio.sleep(min(1 / (_EPISODES_PER_S * self._settings.replay_share), _LONGEST_PAUSE_S))
        return True

    async def _renew(self, due: DueReplay, lease_s: float) -> None:
        while True:
            await asyncio.sleep(lease_s / 5)
            with contextlib.suppress(EnvhostError):
                await self._archive.run(lambda sql: sql.replays.postpone(due, lease_s))

    async def _check(self, due: DueReplay) -> Mismatch | None:
        backend = await self._replicas.find(due.env, due.env_version, exact=True)
        try:
            first = await asyncio.wait_for(self._replay(backend, due, due.last_step), _LONGEST_REPLAY_S)
        except TimeoutError:
            log.info("a replay matched its episode until its time was up", extra=_ids(due))
            return None
        if first is None:
            log.info("a replay matched its episode", extra=_ids(due))
            return None
        if first.code_change:
            log.info("an episode cannot be checked by a replay", extra=_ids(due) | {"reason": first.code_change})
            return None
        repeatable, found_at = first == await self._replay(backend, due, first.step), time.time()
        recycled = repeatable and await self._may_recycle(due, first.played_at) and await backend.recycle()
        found = {"step": first.step, "parts": list(first.differences), "repeatable": repeatable, "recycled": recycled}
        log.error("a replay differed from its episode", extra=_ids(due) | found)
        return Mismatch(first.step, first.differences, repeatable, recycled, found_at)

    async def _replay(self, backend: ReplicaBackend, due: DueReplay, last: int) -> _Divergence | None:
        """Return the first difference up to step `last`. An episode can be of any size, so it is read in pages."""
        page = await self._read(due, 0, min(last, _FIRST_STEPS - 1))
        with Replay(backend, page.header, _OWNER, _SHOWN_CHARS) as replay:
            while True:
                for number, step in enumerate(page.steps, page.first):
                    if differences := await replay.compare(number, step):
                        return _Divergence(number, differences, step.at, replay.code_change)
                if page.last >= last:
                    return None
                count = min(1 + _PAGE_BYTES // max(step.size for step in page.steps), _MAX_STEPS)
                page = await self._read(due, page.last + 1, min(last, page.last + count))

    async def _read(self, due: DueReplay, first: int, last: int) -> Episode:
        if (page := await self._history.read(due.episode_id, first, last)) and page.steps:
            return page
        raise EnvhostError("not_found", "the episode is no longer kept")

    async def _may_recycle(self, due: DueReplay, played_at: float) -> bool:
        """Return False if the processes were replaced after the step was played, or too often in the last hour."""
        recent = await self._archive.run(lambda sql: sql.replays.recycles(due.env, due.env_version, 3600))
        return len(recent) < MAX_RECYCLES_AN_HOUR and all(at < played_at for at in recent)

    async def _record_failure(self, due: DueReplay, error: Exception) -> None:
        """Handle a replay that failed, which is not a mismatch. The episode is retried later, or left unchecked."""
        code = error.code if isinstance(error, EnvhostError) else None
        told = _ids(due) | {"reason": str(error)[:1000]}
        if code in ("not_found", "version_gone"):
            log.info("an episode cannot be replayed on our replicas", extra=told)
        elif due.tries >= (_MAX_OUTAGES if code == "unavailable" else _MAX_FAULTS):
            log.warning("every attempt at a replay failed", extra=told, exc_info=None if code else error)
        else:
            log.info("a replay attempt failed", extra=told)
            return await self._archive.run(lambda sql: sql.replays.postpone(due, min(2**due.tries, _LONGEST_RETRY_S)))
        return await self._archive.run(lambda sql: sql.replays.finish(due))


def _ids(due: DueReplay) -> dict[str, object]:
    return {"episode_id": due.episode_id, "env": due.env, "env_version": due.env_version}
