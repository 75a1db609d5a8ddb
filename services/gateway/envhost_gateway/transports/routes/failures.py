"""`/v1/failures`: the latest failed steps and resets. A traceback shows an environment's code, so only to an admin."""

import msgspec
from fastapi import APIRouter, Request, Response

from envhost_gateway.episodes.failures import FailedStep
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.queries import Id, Limit, Word
from envhost_gateway.transports.web import admin_of, gateway_of, reply

router = APIRouter(prefix="/v1", tags=["monitoring"])


class FailureList(msgspec.Struct):
    failures: list[FailedStep]


@router.get("/failures", **documented(result=FailureList))
async def list_failures(
    request: Request, env: Word = None, session_id: Word = None, episode_id: Id = None, limit: Limit = 20
) -> Response:
    """The steps and resets that an environment failed lately, with their tracebacks, the newest first."""
    admin_of(request)
    core = gateway_of(request).core
    found = await core.counted(core.failures.latest([env] if env else core.backends.names()))
    matching = [
        each
        for each in found
        if session_id in (None, "", each.session_id) and episode_id in (None, "", each.episode_id)
    ]
    return reply(FailureList(matching[:limit]))
