"""`/v1/run-jobs`: lets an admin start, stop and resume the runs that a worker plays."""

import secrets
import time
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta, Raw, Struct

from envhost import parsing, wire
from envhost.errors import EnvhostError
from envhost_gateway.episodes import messages
from envhost_gateway.runs.validation import check_run
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.routes.runs import RunId
from envhost_gateway.transports.web import admin_of, gateway_of, read_body, reply
from envhost_store.archive.entries import Run, RunJob
from envhost_store.journal.layout import LOCAL_OWNER
from envhost_store.keys import KeyRequest
from envhost_store.workers import EVALUATIONS, TRAINING

router = APIRouter(prefix="/v1", tags=["runs"])

_SETTINGS_BYTES = 1 << 19
_MAX_LISTED = 1000


class NewRun(Struct, forbid_unknown_fields=True):
    """An evaluation or a training run for a worker to play."""

    kind: Annotated[
        Literal["eval", "reinforce", "grpo"], Meta(description="`eval` for an evaluation, or the name of a trainer.")
    ]
    env: Annotated[messages.Name, Meta(description="The name of the environment.")]
    settings: Annotated[
        Raw,
        Meta(
            description="The fields of the evaluation's or the trainer's `Settings`. An unknown or invalid field is "
            "refused."
        ),
    ] = msgspec.field(default_factory=lambda: wire.EMPTY)
    run_id: Annotated[
        Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$(?!\n)")] | None,
        Meta(description="An id of your choice for the run. By default, the gateway chooses one."),
    ] = None


class RunJobList(Struct):
    """The runs that workers play."""

    jobs: Annotated[list[RunJob], Meta(description="The jobs of those runs, newest first.")]
    runners: Annotated[dict[str, int], Meta(description="How many jobs the workers can run at once, by queue.")]


@router.post("/run-jobs", **documented(NewRun, RunJob, 202))
async def start_run(request: Request) -> Response:
    """Start a run.

    Queues an evaluation or a training run for a worker. In `keys` mode, a new key that is named after the run owns
    everything that the run creates. Only an admin may use this route.
    """
    caller = admin_of(request)
    gateway, body = gateway_of(request), await read_body(request, NewRun)
    settings = parsing.read_object(body.settings, "settings", _SETTINGS_BYTES) | {"env": body.env}
    run_id, owner, now = body.run_id or f"{body.kind}-{secrets.token_hex(4)}", caller.owner, time.time()
    taken = EnvhostError("conflict", f"There is a run {run_id!r} already. Choose another name, or resume or delete it.")
    if await gateway.archive.run(lambda sql: sql.runs.newest(1, run_id=run_id)):
        raise taken
    await check_run(gateway, caller, body.kind, settings)
    if owner != LOCAL_OWNER:
        key, _ = await gateway.archive.run(lambda sql: sql.keys.create(KeyRequest(name=f"run {run_id}")))
        owner = key.key_id
        await gateway.archive.run(lambda sql: sql.keys.revoke(owner))
    run = Run(run_id, owner, body.kind, body.env, "queued", Raw(wire.encode(settings)), wire.EMPTY, now, now)
    if not await gateway.archive.run(
        lambda sql: sql.run_jobs.add(run, EVALUATIONS if run.kind == "eval" else TRAINING)
    ):
        raise taken
    return reply(await _job(request, run_id), 202)


@router.get("/run-jobs", **documented(result=RunJobList))
async def list_run_jobs(request: Request) -> Response:
    """List the runs that the service plays.

    Returns the newest jobs. `runners` shows how many jobs the live workers can run at once, by queue. Only an admin may
    use this route.
    """
    admin_of(request)
    gateway = gateway_of(request)
    jobs = await gateway.archive.run(lambda sql: sql.run_jobs.newest(_MAX_LISTED))
    return reply(RunJobList(jobs, (await gateway.monitor.state()).runners))


@router.post("/run-jobs/{run_id}/stop", **documented(result=RunJob, status=202))
async def stop_run(request: Request, run_id: RunId) -> Response:
    """Stop a run.

    Tells the run to stop at a point from which it can be resumed. A run that has ended is left unchanged. Only an admin
    may use this route.
    """
    await _job(request, run_id)
    await gateway_of(request).archive.run(lambda sql: sql.run_jobs.stop(run_id))
    return reply(await _job(request, run_id), 202)


@router.post("/run-jobs/{run_id}/resume", **documented(result=RunJob, status=202))
async def resume_run(request: Request, run_id: RunId) -> Response:
    """Resume a run.

    Queues a run that has ended, so that it continues from where it stopped. Any other run is left unchanged. Only an
    admin may use this route.
    """
    await _job(request, run_id)
    await gateway_of(request).archive.run(lambda sql: sql.run_jobs.resume(run_id))
    return reply(await _job(request, run_id), 202)


async def _job(request: Request, run_id: str) -> RunJob:
    admin_of(request)
    job = await gateway_of(request).archive.run(lambda sql: sql.run_jobs.get(run_id))
    if job is None:
        raise EnvhostError("not_found", f"The service has not started a run {run_id!r}, or it was deleted.")
    return job
