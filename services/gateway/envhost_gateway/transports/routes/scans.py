"""`/v1/scans`: asks the judge one question about all episodes that match a filter, and reads the answers."""

import re
from typing import Annotated

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response
from msgspec import Meta
from msgspec.structs import replace

from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.episodes.questions import question_of
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.queries import EpisodeCursor, Limit
from envhost_gateway.transports.selection import Selected
from envhost_gateway.transports.web import caller_of, gateway_of, read_body, reply
from envhost_store.archive.entries import Scan, ScanResult, Selection
from envhost_store.records import Status

router = APIRouter(prefix="/v1", tags=["grading"])

ScanVersion = Annotated[str, Path(description="The `version` that `POST /v1/scans` returned.")]

_ENDED: tuple[Status, ...] = ("finished", "truncated", "abandoned", "lost")
_LISTED_AT_ONCE = 1000


class ScanBody(msgspec.Struct, forbid_unknown_fields=True):
    rubric: Annotated[str, Meta(description="The question or rubric for the judge.")]


class Queued(msgspec.Struct):
    """The result of queuing a scan's jobs."""

    version: Annotated[str, Meta(description="The id of the scan, which the other scan routes take.")]
    queued: Annotated[int, Meta(description="The number of jobs that this request queued.")]
    has_more: Annotated[
        bool,
        Meta(
            description="Whether a quota or a limit left some episodes out. Send the same request later to queue them."
        ),
    ]


class Stopped(msgspec.Struct):
    """The result of stopping a scan."""

    stopped: Annotated[int, Meta(description="The number of queued jobs that were deleted.")]


class ScanList(msgspec.Struct):
    """The scans of the selected episodes."""

    judge: Annotated[str | None, Meta(description="The judge's model, or null if no judge is set up.")]
    episodes: Annotated[int, Meta(description="The number of selected episodes that have ended.")]
    scans: Annotated[list[Scan], Meta(description="The newest scans, with the progress of each.")]


class ScanPage(msgspec.Struct):
    """One page of a scan's results."""

    episodes: Annotated[int, Meta(description="The number of selected episodes that have ended.")]
    scan: Annotated[
        Scan | None, Meta(description="The scan's progress, or null if no selected episode has a job in it.")
    ]
    results: Annotated[list[ScanResult], Meta(description="The results on this page.")]
    next_cursor: Annotated[str | None, Meta(description="The `cursor` for the next page, or null on the last page.")]


@router.post("/scans", **documented(ScanBody, Queued, 202))
async def start_scan(request: Request, selection: Selected) -> Response:
    """Start a scan.

    A scan asks the judge one question about many episodes. This route queues a job for each selected episode that has
    ended and has no job for this question yet. It returns 409 if no judge is set up.
    """
    gateway, caller, body = gateway_of(request), caller_of(request), await read_body(request, ScanBody)
    question = question_of(caller, body.rubric, gateway.settings.judge_model)
    selection, room = await _ended(request, selection), await caller.allowed_grades(limits.SCANNED_AT_ONCE)

    async def queue_page(cursor: str | None, most: int) -> tuple[int, bool, str | None]:
        page = await gateway.listing.page(selection, cursor, _LISTED_AT_ONCE)
        unasked = await gateway.archive.run(lambda sql: sql.scans.unasked(page.episodes, question.version))
        await gateway.archive.run(lambda sql: sql.scans.add(unasked[:most], question))
        return min(len(unasked), most), len(unasked) > most, page.cursor

    queued, has_more, cursor = await queue_page(None, room)
    while cursor and not has_more:
        more, has_more, cursor = await queue_page(cursor, room - queued)
        queued += more
    if has_more and not queued:
        await caller.admit_grade()
    return reply(Queued(question.version, queued, has_more), 202)


@router.get("/scans", **documented(result=ScanList))
async def list_scans(request: Request, selection: Selected) -> Response:
    """List scans.

    Returns the newest questions that were asked about the selected episodes, with the progress of each.
    """
    gateway, selection = gateway_of(request), await _ended(request, selection)
    model, count = gateway.settings.judge_model, await gateway.listing.count(selection)
    scans = await gateway.archive.run(lambda sql: sql.scans.of(selection, model))
    return reply(ScanList(model or None, count.episodes, scans))


@router.get("/scans/{version}", **documented(result=ScanPage))
async def read_scan(
    request: Request,
    version: ScanVersion,
    selection: Selected,
    failed: Annotated[bool, Query(description="Returns the failed jobs instead of the grades.")] = False,
    limit: Limit = 100,
    cursor: EpisodeCursor = None,
) -> Response:
    """Read a scan.

    Returns the scan's progress for the selected episodes, and its grades from the highest to the lowest.
    """
    gateway, selection = gateway_of(request), await _of_scan(request, selection, version)
    count = await gateway.listing.count(selection)
    scans = await gateway.archive.run(lambda sql: sql.scans.of(selection, gateway.settings.judge_model, version))
    results, after = await gateway.archive.run(lambda sql: sql.scans.results(selection, version, failed, cursor, limit))
    return reply(ScanPage(count.episodes, next(iter(scans), None), results, after))


@router.post("/scans/{version}/retry", **documented(result=Queued, status=202))
async def retry_scan(request: Request, version: ScanVersion, selection: Selected) -> Response:
    """Retry a scan's failed jobs.

    Queues the failed jobs of the selected episodes again.
    """
    archive, caller = gateway_of(request).archive, caller_of(request)
    selection = await _of_scan(request, selection, version)
    failed = await archive.run(lambda sql: sql.scans.job_ids(selection, version, "failed"))
    if failed:
        await caller.admit_grade()
    room = await caller.allowed_grades(limits.SCANNED_AT_ONCE)
    queued = await archive.run(lambda sql: sql.scans.retry(failed[:room], caller.owner))
    return reply(Queued(version, queued, len(failed) > room), 202)


@router.delete("/scans/{version}/queued", **documented(result=Stopped))
async def stop_scan(request: Request, version: ScanVersion, selection: Selected) -> Response:
    """Stop a scan.

    Deletes the selected episodes' jobs that have not started. Only an admin can stop the jobs that another key
    requested.
    """
    archive, own = gateway_of(request).archive, caller_of(request).listed_owner()
    selection = await _of_scan(request, selection, version)
    queued = await archive.run(lambda sql: sql.scans.job_ids(selection, version, "queued", own))
    return reply(Stopped(await archive.run(lambda sql: sql.scans.withdraw(queued))))


async def _of_scan(request: Request, selection: Selection, version: str) -> Selection:
    if not re.fullmatch("[0-9a-f]{16}", version):
        raise EnvhostError("not_found", f"there is no scan {version[:128]!r}; GET /v1/scans lists them")
    return await _ended(request, selection)


async def _ended(request: Request, selection: Selection) -> Selection:
    """Restrict a selection to episodes that have ended, and resolve its text search so that SQL can apply it."""
    statuses = tuple(each for each in selection.statuses or _ENDED if each != "live")
    if not statuses:
        return replace(selection, text=None, among=frozenset())
    return await gateway_of(request).listing.resolve_search(replace(selection, statuses=statuses))
