"""`/v1/stats`: what the selected episodes add up to."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from envhost.errors import EnvhostError
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.selection import Selected
from envhost_gateway.transports.web import gateway_of
from envhost_store.statistics import MOST_GROUPS, By, Ranking, Statistics

router = APIRouter(prefix="/v1", tags=["episodes"])


@router.get("/stats", **documented(result=Statistics))
async def stats(
    request: Request,
    selection: Selected,
    by: By = "task",
    order: Ranking = "hardest",
    limit: Annotated[int, Query(ge=0, le=MOST_GROUPS)] = MOST_GROUPS,
    options: bool = False,
) -> Response:
    """Figures of the ended episodes that match: in all, by group, over time, and in a row for each task or scenario."""
    if options and by != "scenario":
        raise EnvhostError("invalid", "options: only a scenario has them; give by=scenario too")
    gateway = gateway_of(request)
    json = await gateway.core.counted(gateway.statistician.json(selection, by, order, limit, options))
    return Response(json, media_type="application/json")
