"""`/v1/failures`: lists failed steps and resets. Tracebacks reveal an environment's code, so this needs an admin."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta

from envhost_gateway.episodes.failures import FailedStep
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.queries import EnvFilter, Limit, hex_id, word
from envhost_gateway.transports.web import admin_of, gateway_of, reply

router = APIRouter(prefix="/v1", tags=["monitoring"])


class FailureList(msgspec.Struct):
    """The latest failed steps and resets."""

    failures: Annotated[list[FailedStep], Meta(description="The failures, newest first.")]


@router.get("/failures", **documented(result=FailureList))
async def list_failures(
    request: Request,
    env: EnvFilter = None,
    session_id: Annotated[str | None, word("Selects the failures of this session.")] = None,
    episode_id: Annotated[str | None, hex_id("Selects the failures of this episode.")] = None,
    limit: Limit = 20,
) -> Response:
    """List failed steps.

    Returns the latest steps and resets that failed in an environment, newest first, with their tracebacks. Only an
    admin may use this route.
    """
    admin_of(request)
    core = gateway_of(request).core
    found = await core.counted(core.failures.latest([env] if env else core.backends.names()))
    matching = [
        each
        for each in found
        if session_id in (None, "", each.session_id) and episode_id in (None, "", each.episode_id)
    ]
    return reply(FailureList(matching[:limit]))
