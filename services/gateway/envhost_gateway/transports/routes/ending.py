"""Ends a session by the id of its episode, which is how an admin reaches another owner's."""

from fastapi import APIRouter, Request, Response

from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import reading, sessions
from envhost_gateway.episodes.cursors import SessionRef
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import caller_of, gateway_of

router = APIRouter(prefix="/v1", tags=["episodes"])


@router.delete("/episodes/{episode_id}/session", **documented(status=204))
async def end_session(request: Request, episode_id: str) -> Response:
    """End the session that is in this episode, if one still is. An unfinished episode is archived as abandoned."""
    core = gateway_of(request).core
    episode = await reading.find(core.history, caller_of(request), episode_id)
    ref = SessionRef(Caller(episode.owner, admin=False), episode.session_id)
    head = await core.journal.head(ref.name)
    if head and head.header.episode_id == episode_id:
        await core.counted(sessions.close(core, ref))
    return Response(status_code=204)
