"""`/v1/runs`: the records and curves of evaluations and training runs."""

import contextlib
import functools
import time
from typing import Annotated

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response
from msgspec import Meta, Raw, Struct

from envhost import parsing, wire
from envhost.errors import EnvhostError
from envhost.runs.secrets import without_secrets
from envhost_gateway.episodes import messages, session_list
from envhost_gateway.runs.comparison import RunComparison, compare_runs
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.queries import PRINTABLE, EnvFilter, Limit, natural, word
from envhost_gateway.transports.web import caller_of, gateway_of, read_body, reply
from envhost_store.archive.entries import Point, Run, Selection
from envhost_store.records import NULL

router = APIRouter(prefix="/v1", tags=["runs"])

_RECORD_BYTES = 1 << 20
_MAX_POINTS = 10_000
_MAX_VALUES = 256
_MISSED_HEARTBEATS = 6
_MAX_SILENCE_S = 3600
"""A run can be deleted after this long without an update, even if its record says that it is still running."""

RunId = Annotated[str, Path(max_length=128, pattern=PRINTABLE, description="The id of the run.")]
RunOwner = Annotated[
    str | None, word("The id of the key that owns the run. An admin uses this to choose another key's run.")
]
_Name = Annotated[str, Meta(min_length=1, max_length=128, pattern=PRINTABLE)]


class RunRecord(Struct, forbid_unknown_fields=True):
    """The record of an evaluation or a training run."""

    kind: Annotated[_Name, Meta(description="The kind of run, such as `eval` or `grpo`.")]
    env: Annotated[_Name, Meta(description="The name of the environment.")]
    status: Annotated[_Name, Meta(description="The status of the run.")] = "running"
    settings: Annotated[Raw, Meta(description="The run's settings, as an object of any shape.")] = msgspec.field(
        default_factory=lambda: wire.EMPTY
    )
    summary: Annotated[
        Raw,
        Meta(
            description="The run's results, as an object of any shape. If it has `heartbeat_s`, the run is shown as "
            "`interrupted` after six such periods without an update."
        ),
    ] = msgspec.field(default_factory=lambda: wire.EMPTY)


class NewPoint(Point):
    """A point to add to a run's curves."""

    step: Annotated[messages.Number, Meta(description="The step of the run that the values belong to.")]
    values: Annotated[
        dict[_Name, float | None],
        Meta(max_length=_MAX_VALUES, description="The value of each curve, by the curve's name."),
    ]


class NewPoints(Struct, forbid_unknown_fields=True):
    points: Annotated[list[NewPoint], Meta(max_length=_MAX_POINTS, description="The points to add.")]


class RunWithPoints(Run):
    """A run with its curves. The other fields are those of `Run`."""

    points: Annotated[list[Point], Meta(description="The points of the run's curves.")]


class _Heartbeat(Struct):
    heartbeat_s: Annotated[float, Meta(gt=0)]


class RunList(Struct):
    """A list of evaluations and training runs."""

    runs: Annotated[list[Run], Meta(description="The runs, newest first.")]


@router.get("/runs", **documented(result=RunList))
async def list_runs(
    request: Request,
    kind: Annotated[str | None, word("Selects runs of this kind, such as `eval`.")] = None,
    env: EnvFilter = None,
    limit: Limit = 1000,
) -> Response:
    """List runs.

    Returns the newest evaluations and training runs, without their points. A key sees its own runs, and an admin sees
    all.
    """
    equal = {"owner": caller_of(request).listed_owner(), "kind": kind or None, "env": env or None}
    runs = await gateway_of(request).archive.run(lambda sql: sql.runs.newest(limit, **equal))
    return reply(RunList([_as_shown(run) for run in runs]))


@router.put("/runs/{run_id}", **documented(RunRecord, Run))
async def save_run(request: Request, run_id: RunId, owner: RunOwner = None) -> Response:
    """Record a run.

    Creates the run's record, or replaces it. The run's points are kept.
    """
    body, now = await read_body(request, RunRecord), time.time()
    settings, summary = _checked(body.settings, "settings"), _checked(body.summary, "summary")
    old = await (_find(request, run_id, owner) if owner is None else _require(request, run_id, owner))
    whose, created_at = (old.owner, old.created_at) if old else (caller_of(request).owner, now)
    run = Run(run_id, whose, body.kind, body.env, body.status, settings, summary, created_at, now)
    await gateway_of(request).archive.run(lambda sql: sql.runs.save(run))
    return reply(run)


@router.get("/runs/{run_id}", **documented(result=RunWithPoints))
async def read_run(
    request: Request,
    run_id: RunId,
    owner: RunOwner = None,
    first: Annotated[int | None, natural("The step of the first point to return.")] = 0,
) -> Response:
    """Read a run.

    Returns the run's record with the points of its curves.
    """
    run = await _require(request, run_id, owner)
    points = await gateway_of(request).archive.run(lambda sql: sql.runs.points(run, first or 0))
    return reply(RunWithPoints(**msgspec.structs.asdict(_as_shown(run)), points=points))


@router.post("/runs/{run_id}/points", **documented(NewPoints))
async def add_points(request: Request, run_id: RunId, owner: RunOwner = None) -> Response:
    """Add points to a run.

    Adds points to the run's curves, and returns their number as `{points}`. Values for a step that already has a point
    are merged into that point, so the request is safe to send again.
    """
    body = await read_body(request, NewPoints)
    run = await _require(request, run_id, owner)
    await gateway_of(request).archive.run(lambda sql: sql.runs.add_points(run, body.points))
    return reply({"points": len(body.points)})


@router.get("/runs/{run_id}/comparison", **documented(result=RunComparison))
async def compare(
    request: Request,
    run_id: RunId,
    against: Annotated[
        str, Query(min_length=1, max_length=128, pattern=PRINTABLE, description="The id of the second evaluation.")
    ],
    owner: RunOwner = None,
    against_owner: Annotated[str | None, word("The id of the key that owns the run `against`.")] = None,
) -> Response:
    """Compare two evaluations.

    Pairs the episodes of two evaluations by task and seed, as `envhost compare` does. Each difference is the result of
    `against` minus the result of this run.
    """
    first, second = await _require(request, run_id, owner), await _require(request, against, against_owner)
    comparing = functools.partial(compare_runs, _as_shown(first), _as_shown(second))
    return reply(await gateway_of(request).archive.run_in_subprocess(comparing))


@router.delete("/runs/{run_id}", **documented(status=204))
async def delete_run(request: Request, run_id: RunId, owner: RunOwner = None) -> Response:
    """Delete a run.

    Deletes the run's record, points and job, and closes the sessions that it left open. Its episodes, grades and files
    are kept. A run that is queued or running cannot be deleted.
    """
    gateway, run = gateway_of(request), await _require(request, run_id, owner or caller_of(request).owner)
    job = await gateway.archive.run(lambda sql: sql.run_jobs.get(run_id))
    under_way = EnvhostError("conflict", f"The run {run_id!r} is queued or running. Stop it, and then delete it.")
    if job and job.owner == run.owner and job.status != "ended":
        raise under_way
    if _as_shown(run).status == "running" and time.time() < run.updated_at + _MAX_SILENCE_S:
        advice = "Stop its process first. If that has died, the run can be deleted within an hour of its last update."
        raise EnvhostError("conflict", f"The run {run_id!r} is running. {advice}")
    # An evaluation derives its session ids from its run id, so a new run with this id would resume the old sessions.
    its_sessions = Selection(owner=run.owner, labels=(("run", run_id),))
    await gateway.core.counted(session_list.close_matching(gateway.core, its_sessions))
    if not await gateway.archive.run(lambda sql: sql.runs.delete(run)):
        raise under_way
    return Response(status_code=204)


def _as_shown(run: Run) -> Run:
    """Return the run as callers see it.

    A killed process cannot update its status, so a run that has missed its heartbeats is shown as `interrupted`.
    Secrets in URLs are removed, because records that the first release stored may contain them.
    """
    run = msgspec.structs.replace(run, settings=_redacted(run.settings), summary=_redacted(run.summary))
    if run.status == "running":
        with contextlib.suppress(msgspec.ValidationError):
            heartbeat_s = msgspec.json.decode(run.summary, type=_Heartbeat).heartbeat_s
            if time.time() > run.updated_at + _MISSED_HEARTBEATS * heartbeat_s:
                return msgspec.structs.replace(run, status="interrupted")
    return run


def _checked(text: Raw, name: str) -> Raw:
    return _redacted(Raw(wire.encode({} if text == NULL else parsing.read_object(text, name, _RECORD_BYTES))))


def _redacted(text: Raw) -> Raw:
    return Raw(wire.encode(without_secrets(msgspec.json.decode(text)))) if b"://" in bytes(text) else text


async def _find(request: Request, run_id: str, owner: str | None) -> Run | None:
    """Return the run with this id, or None.

    Run ids are unique only for each owner. An admin gets `owner`'s run if `owner` is given. Otherwise an admin gets its
    own run or, if it has none, the newest run of any owner.
    """
    caller = caller_of(request)
    whose = caller.listed_owner() or owner
    runs = await gateway_of(request).archive.run(lambda sql: sql.runs.newest(1000, run_id=run_id, owner=whose))
    return min(
        (run for run in runs if owner in (None, run.owner)), key=lambda run: run.owner != caller.owner, default=None
    )


async def _require(request: Request, run_id: str, owner: str | None) -> Run:
    run = await _find(request, run_id, owner)
    if run is None:
        raise EnvhostError("not_found", f"There is no run {run_id!r}. It was deleted, or it has not been recorded yet.")
    return run
