"""One attempt at a grading job: take its lease, run its grader within the deadline, and store the result."""

import asyncio
import contextlib
import functools
import logging
import threading
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

import msgspec

from envhost import Verdict, wire
from envhost.description import GraderInfo
from envhost.errors import EnvhostError
from envhost_backends.catalog import Catalog
from envhost_backends.interface import Backend
from envhost_backends.proxy.mailbox import GatewayClient
from envhost_store.archive import AsyncArchive
from envhost_store.archive.archive import Archive
from envhost_store.archive.entries import FailureKind, GradeJob
from envhost_store.graders import REPLAY, SCAN, find_grader, scan_version
from envhost_store.history import History
from envhost_store.journal import Journal
from envhost_store.records import Episode
from envhost_store.traces.standalone import StandaloneTraces
from envhost_worker.grading import judge, transcript
from envhost_worker.grading.errors import GradingError
from envhost_worker.settings import Settings

log = logging.getLogger(__name__)

_DETAILS_BYTES = 1 << 20
_NOT_SERVED = ("version_gone", "not_found", "invalid")
"""Errors that mean that the episode's version is not served.

`invalid` comes from an environment whose code changed under the same version, and that cannot read its old
observations.
"""
_FAILURE_KINDS: dict[str, FailureKind] = {
    "unavailable": "outage",
    "environment_failed": "fault",
    "environment_timeout": "fault",
}


def run(job_id: str) -> None:
    """The function that RQ calls."""
    loop, grading = _started()
    asyncio.run_coroutine_threadsafe(grading.run(job_id), loop).result()


@functools.cache
def _started() -> tuple[asyncio.AbstractEventLoop, "_Grading"]:
    """Start the event loop once. It keeps running between jobs, so that the connections to replicas stay current."""
    loop, grading = asyncio.new_event_loop(), _Grading(Settings())
    threading.Thread(target=loop.run_until_complete, args=[grading.stay_connected()], daemon=True).start()
    return loop, grading


class _Grading:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._archive = AsyncArchive(settings.database)
        journal = Journal(settings.journal, settings.outage_patience_s)
        self._history = History(journal, self._archive)
        self._standalone_traces = StandaloneTraces(journal, self._archive, self._history)
        self._backends = Catalog(settings, journal, GatewayClient(journal).run)

    async def stay_connected(self) -> None:
        async with self._backends.replicas.running():
            await asyncio.Event().wait()

    async def run(self, job_id: str) -> None:
        """Run one attempt. If it loses its lease, it is cancelled, which also stops the process that is grading."""
        lease_s = self._settings.job_lease_s
        job = await self._archive.run(lambda sql: sql.grades.begin(job_id, lease_s))
        if job is None:
            return
        attempt = asyncio.create_task(self._attempt(job))
        while not (await asyncio.wait([attempt], timeout=lease_s / 5))[0]:
            with contextlib.suppress(EnvhostError):
                if not await self._archive.run(lambda sql: sql.grades.renew(job, lease_s)):
                    attempt.cancel()

    async def _attempt(self, job: GradeJob) -> None:
        try:
            if (verdict := await self._verdict(job)) is None:
                return
            if len(details := wire.encode(verdict.details)) > _DETAILS_BYTES:
                raise GradingError("refusal", f"the grader's details are over the limit of {_DETAILS_BYTES:,} bytes")
        except Exception as error:
            kind, reason = _explain(error)
            ids = {"job_id": job.job_id, "episode_id": job.episode_id, "grader": job.grader}
            log.warning("a grading attempt failed", extra={**ids, "reason": reason[:1000]})
            await self._store(lambda sql: sql.grades.fail(job, kind, reason))
        else:
            await self._store(lambda sql: sql.grades.finish(job, verdict.value, details))

    async def _store(self, write: Callable[[Archive], None]) -> None:
        while True:
            with contextlib.suppress(EnvhostError):
                return await self._archive.run(write)
            await asyncio.sleep(1)

    async def _verdict(self, job: GradeJob) -> Verdict | None:
        """Run the job's grader. Return None if the job was merged into another job for the same grade."""
        episode = await self._history.read(job.episode_id)
        if episode is None:
            raise GradingError("refusal", "the episode is no longer kept")
        if job.rubric is not None:
            return await self._scan(episode, job.rubric, job.version)
        backend = await self._backends.for_grading(episode, job.grader)
        grader = find_grader(backend.description, job.grader, self._settings.judge_model)
        if not await self._archive.run(lambda sql: sql.grades.take_version(job, grader.version)):
            return None
        if grader in backend.description.graders:
            return await _run_env_grader(backend, episode, grader)
        return await self._run_built_in(backend, episode, grader)

    async def _run_built_in(self, backend: Backend, episode: Episode, grader: GraderInfo) -> Verdict:
        async with _deadline_of(grader):
            if grader == REPLAY:
                details = await backend.replay(episode)
                return Verdict(float(details["same"]), details)
            return await judge.grade(backend, episode, self._settings)

    async def _scan(self, episode: Episode, rubric: str, version: str | None) -> Verdict:
        """Run a scan's job. It never switches versions, so that one scan never mixes the answers of two models."""
        if (model := self._settings.judge_model) and version != scan_version(rubric, model):
            remedy = "give gateways and workers the same ENVHOST_JUDGE_MODEL, and ask again"
            raise GradingError("refusal", f"the question was for another judge than this worker's, {model}; {remedy}")
        async with _deadline_of(SCAN):
            replies = await transcript.read_replies(self._standalone_traces, episode)
            try:
                backend = await self._backends.for_grading(episode, SCAN.name)
                return await judge.scan(backend, episode, replies, rubric, self._settings)
            except EnvhostError as error:
                if error.code not in _NOT_SERVED:
                    raise
            return await judge.scan(None, episode, replies, rubric, self._settings)


@contextlib.asynccontextmanager
async def _deadline_of(grader: GraderInfo) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(grader.deadline_s):
            yield
    except TimeoutError:
        raise GradingError(
            "fault", f"{grader.name} gave no grade in {grader.deadline_s:g} s, and was stopped"
        ) from None


class _GraderAnswer(msgspec.Struct):
    value: Annotated[float, msgspec.Meta(ge=0, le=1)]
    details: dict[str, Any]


async def _run_env_grader(backend: Backend, episode: Episode, grader: GraderInfo) -> Verdict:
    """Run one of an environment's long graders. Its answer is not trusted."""
    header, steps = episode.header, episode.steps
    key = msgspec.Raw(wire.scenario_key(wire.encode(header.spec)))
    request = wire.GradeRequest(key, grader.name, steps[-1].turn.state, [step.action for step in steps[1:]])
    data = await backend.ask(request, header.owner, header, isolated=True, deadline_s=grader.deadline_s)
    try:
        answer = msgspec.convert(data, _GraderAnswer)
    except ValueError as error:
        raise GradingError(
            "refusal", f"the grader's answer is not a number from 0 to 1 with details: {error}"
        ) from None
    return Verdict(answer.value, answer.details)


def _explain(error: Exception) -> tuple[FailureKind, str]:
    if isinstance(error, GradingError):
        return error.kind, str(error)
    if isinstance(error, EnvhostError):
        return _FAILURE_KINDS.get(error.code, "refusal"), error.message
    log.error("a grading job failed", exc_info=error)
    return "fault", f"the worker failed ({type(error).__name__}); its log says why"
