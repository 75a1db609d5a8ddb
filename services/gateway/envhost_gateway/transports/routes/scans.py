"""`/v1/scans`: put a question to the judge about the episodes that the list's filters select, and read its answers."""

import re

import msgspec
from fastapi import APIRouter, Request, Response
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

_ENDED: tuple[Status, ...] = ("finished", "truncated", "abandoned", "lost")
_LISTED_AT_ONCE = 1000


class ScanBody(msgspec.Struct, forbid_unknown_fields=True):
    rubric: str


class Queued(msgspec.Struct):
    """`has_more` says that a quota or a limit left some out. The same request queues those later."""

    version: str
    queued: int
    has_more: bool


class Stopped(msgspec.Struct):
    stopped: int


class ScanList(msgspec.Struct):
    """`judge` is its model, if one is set up. `episodes` counts the selected ones that have ended."""

    judge: str | None
    episodes: int
    scans: list[Scan]


class ScanPage(msgspec.Struct):
    """`scan` is null if no selected episode has a job in it."""

    episodes: int
    scan: Scan | None
    results: list[ScanResult]
    next_cursor: str | None


@router.post("/scans", **documented(ScanBody, Queued, 202))
async def start_scan(request: Request, selection: Selected) -> Response:
    """Queue a job for each selected episode that has ended, and has not been asked this question."""
    gateway, caller, body = gateway_of(request), caller_of(request), await read_body(request, ScanBody)
    question = question_of(caller, body.rubric, gateway.settings.judge_model)
    selection, room = await _ended(request, selection), await caller.room_for_grades(limits.SCANNED_AT_ONCE)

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
    """The newest questions that were asked of the selected episodes."""
    gateway, selection = gateway_of(request), await _ended(request, selection)
    model, count = gateway.settings.judge_model, await gateway.listing.count(selection)
    scans = await gateway.archive.run(lambda sql: sql.scans.of(selection, model))
    return reply(ScanList(model or None, count.episodes, scans))


@router.get("/scans/{version}", **documented(result=ScanPage))
async def read_scan(
    request: Request,
    version: str,
    selection: Selected,
    failed: bool = False,
    limit: Limit = 100,
    cursor: EpisodeCursor = None,
) -> Response:
    """How far a scan is for the selected episodes, with its grades, highest first, or else with its failures."""
    gateway, selection = gateway_of(request), await _of_scan(request, selection, version)
    count = await gateway.listing.count(selection)
    scans = await gateway.archive.run(lambda sql: sql.scans.of(selection, gateway.settings.judge_model, version))
    results, after = await gateway.archive.run(lambda sql: sql.scans.results(selection, version, failed, cursor, limit))
    return reply(ScanPage(count.episodes, next(iter(scans), None), results, after))


@router.post("/scans/{version}/retry", **documented(result=Queued, status=202))
async def retry_scan(request: Request, version: str, selection: Selected) -> Response:
    """Queue the failed jobs of the selected episodes again."""
    archive, caller = gateway_of(request).archive, caller_of(request)
    selection = await _of_scan(request, selection, version)
    failed = await archive.run(lambda sql: sql.scans.job_ids(selection, version, "failed"))
    if failed:
        await caller.admit_grade()
    room = await caller.room_for_grades(limits.SCANNED_AT_ONCE)
    queued = await archive.run(lambda sql: sql.scans.retry(failed[:room], caller.owner))
    return reply(Queued(version, queued, len(failed) > room), 202)


@router.delete("/scans/{version}/queued", **documented(result=Stopped))
async def stop_scan(request: Request, version: str, selection: Selected) -> Response:
    """Delete the jobs that have not begun. Only an admin stops those that another has asked for."""
    archive, own = gateway_of(request).archive, caller_of(request).listed_owner()
    selection = await _of_scan(request, selection, version)
    queued = await archive.run(lambda sql: sql.scans.job_ids(selection, version, "queued", own))
    return reply(Stopped(await archive.run(lambda sql: sql.scans.withdraw(queued))))


async def _of_scan(request: Request, selection: Selection, version: str) -> Selection:
    if not re.fullmatch("[0-9a-f]{16}", version):
        raise EnvhostError("not_found", f"there is no scan {version[:128]!r}; GET /v1/scans lists them")
    return await _ended(request, selection)


async def _ended(request: Request, selection: Selection) -> Selection:
    """The selected episodes that have ended, as a selection that SQL can apply."""
    statuses = tuple(each for each in selection.statuses or _ENDED if each != "live")
    if not statuses:
        return replace(selection, text=None, among=frozenset())
    return await gateway_of(request).listing.after_search(replace(selection, statuses=statuses))
