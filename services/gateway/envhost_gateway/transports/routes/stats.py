"""`/v1/stats`: statistics of the episodes that match a filter."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from envhost.errors import EnvhostError
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.selection import Selected
from envhost_gateway.transports.web import gateway_of
from envhost_store.queries.statistics import MAX_GROUPS, By, Ranking, Statistics

router = APIRouter(prefix="/v1", tags=["episodes"])


@router.get("/stats", **documented(result=Statistics))
async def stats(
    request: Request,
    selection: Selected,
    by: Annotated[By, Query(description="Whether each row describes a task or a scenario.")] = "task",
    order: Annotated[
        Ranking,
        Query(description="Which rows come first. Rows are sorted by pass rate, then by score, and then by reward."),
    ] = "hardest",
    limit: Annotated[int, Query(ge=0, le=MAX_GROUPS, description="The maximum number of rows to return.")] = MAX_GROUPS,
    options: Annotated[bool, Query(description="Adds each scenario's options. This requires `by=scenario`.")] = False,
) -> Response:
    """Read statistics.

    Summarises the selected episodes that have ended: in total, by kind of group, over time, and in a row for each task
    or scenario.
    """
    if options and by != "scenario":
        raise EnvhostError("invalid", "options: this requires by=scenario")
    gateway = gateway_of(request)
    json = await gateway.core.counted(gateway.statistics.read_json(selection, by, order, limit, options))
    return Response(json, media_type="application/json")
