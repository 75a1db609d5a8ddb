"""The routes that request, read and retry grading jobs. A job is accepted once it is stored in the database."""

from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response
from msgspec import Meta

from envhost.errors import EnvhostError
from envhost_gateway.episodes import messages, reading
from envhost_gateway.episodes.questions import question_of
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.queries import EpisodeId, JobCursor, Limit
from envhost_gateway.transports.web import caller_of, gateway_of, read_body, reply
from envhost_store.archive.entries import GradeJob, JobStatus, Summary
from envhost_store.graders import JUDGE, SCAN, find_grader

router = APIRouter(prefix="/v1", tags=["grading"])

JobId = Annotated[str, Path(description="The id of the grading job.")]


class GradeBody(msgspec.Struct, forbid_unknown_fields=True):
    """Either a grader or a rubric."""

    grader: Annotated[messages.Name | None, Meta(description="The name of one of the environment's graders.")] = None
    rubric: Annotated[str | None, Meta(description="A question or a rubric of your own for the judge.")] = None

    def __post_init__(self) -> None:
        if self.rubric is None and self.grader is None:
            raise ValueError("name a `grader`, or give a `rubric` for the judge")
        if self.rubric is not None and self.grader not in (None, JUDGE.name, SCAN.name):
            raise ValueError("only the judge takes a `rubric`; leave `grader` out")


class JobPage(msgspec.Struct):
    """One page of a list of grading jobs."""

    jobs: Annotated[list[GradeJob], Meta(description="The jobs on this page, newest first.")]
    next_cursor: Annotated[str | None, Meta(description="The `cursor` for the next page, or null on the last page.")]


@router.post("/episodes/{episode_id}/grades", **documented(GradeBody, GradeJob, 202))
async def request_grade(request: Request, episode_id: EpisodeId) -> Response:
    """Request a grade.

    Queues a job that grades an episode that has ended, and returns the job. Sending the request again returns the same
    job, unless the grader's version has changed.
    """
    body = await read_body(request, GradeBody)
    summary = await reading.find(gateway_of(request).core.history, caller_of(request), episode_id)
    if body.rubric is not None:
        return reply(await _scan_job(request, summary, body.rubric), 202)
    return reply(await _grader_job(request, summary, body.grader or ""), 202)


async def _grader_job(request: Request, summary: Summary, name: str) -> GradeJob:
    gateway, caller, episode_id = gateway_of(request), caller_of(request), summary.episode_id
    tail = await reading.last_step(gateway.core.history, summary)
    backend = await gateway.backends.for_grading(tail, name)
    grader = find_grader(backend.description, name, gateway.settings.judge_model)
    _require_ended(summary)
    job = await gateway.archive.run(lambda sql: sql.grades.find(episode_id, grader.name, grader.version))
    if job is None:
        await caller.admit_grade(episode_id)
        header = (await gateway.core.stored(episode_id, 0, 0)).header
        job = await gateway.archive.run(lambda sql: sql.grades.request(header, grader.name, grader.version))
    return job


async def _scan_job(request: Request, summary: Summary, rubric: str) -> GradeJob:
    gateway, caller = gateway_of(request), caller_of(request)
    question = question_of(caller, rubric, gateway.settings.judge_model)
    _require_ended(summary)
    if await gateway.archive.run(lambda sql: sql.scans.unasked([summary], question.version)):
        await caller.admit_grade(summary.episode_id)
    return await gateway.archive.run(lambda sql: sql.scans.request(summary, question))


def _require_ended(summary: Summary) -> None:
    if summary.status == "live":
        raise EnvhostError("conflict", "the episode is still live; try again when it has ended, or close its session")


@router.get("/jobs", **documented(result=JobPage))
async def list_jobs(
    request: Request,
    status: Annotated[
        list[JobStatus | Literal[""]] | None,
        Query(description="Selects jobs with this status. Repeat the parameter to allow several."),
    ] = None,
    limit: Limit = 100,
    cursor: JobCursor = None,
) -> Response:
    """List grading jobs.

    Returns the jobs, newest first. A key sees its own jobs, and an admin sees all.
    """
    owner, statuses = caller_of(request).listed_owner(), [each for each in status or () if each]
    after = await _job(request, cursor) if cursor else None
    jobs = await gateway_of(request).archive.run(lambda sql: sql.grades.page(owner, statuses, after, limit + 1))
    return reply(JobPage(jobs[:limit], jobs[limit - 1].job_id if len(jobs) > limit else None))


@router.get("/jobs/{job_id}", **documented(result=GradeJob))
async def read_job(request: Request, job_id: JobId) -> Response:
    """Read a grading job.

    Returns the job. Once its `status` is `done`, `value` holds the grade.
    """
    return reply(await _job(request, job_id))


@router.post("/jobs/{job_id}/retry", **documented(result=GradeJob, status=202))
async def retry_job(request: Request, job_id: JobId) -> Response:
    """Retry a grading job.

    Queues a failed job again. A job that has not failed is left unchanged.
    """
    archive, caller, job = gateway_of(request).archive, caller_of(request), await _job(request, job_id)
    if job.status == "failed" and job.rubric is None:
        await caller.admit_grade(job.episode_id)
        await archive.run(lambda sql: sql.grades.retry(job.job_id))
    elif job.status == "failed":
        caller.check_may_scan()
        await caller.admit_grade(job.episode_id)
        await archive.run(lambda sql: sql.scans.retry([job.job_id], caller.owner))
    return reply(await _job(request, job_id), 202)


async def _job(request: Request, job_id: str) -> GradeJob:
    job = await gateway_of(request).archive.run(lambda sql: sql.grades.get(job_id)) if job_id.isalnum() else None
    if job is None or not caller_of(request).may_read(job.owner):
        raise EnvhostError("not_found", f"there is no job {job_id[:128]!r}; GET /v1/jobs lists them")
    return job
