"""`/v1/sessions` and `/v1/batch`."""

import asyncio

import msgspec
from fastapi import APIRouter, Request, Response

from envhost_gateway.episodes import forks, messages, sessions
from envhost_gateway.episodes.batch import Batch
from envhost_gateway.episodes.cursors import SessionRef
from envhost_gateway.episodes.messages import Result
from envhost_gateway.episodes.step import take_step
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import body_of, caller_of, gateway_of, read_body, reply

router = APIRouter(prefix="/v1", tags=["sessions"])


class Forks(msgspec.Struct):
    sessions: list[Result]


@router.post("/sessions/{session_id}/step", **documented(messages.StepBody, Result))
async def step(request: Request, session_id: str) -> Response:
    """Take a step. Sent again with the same `step` and action, it returns the stored result."""
    core, body = gateway_of(request).core, await read_body(request, messages.StepBody)
    result = await take_step(core, SessionRef(caller_of(request), session_id), body.action, body.step, body.episode_id)
    return reply(result.body())


@router.post("/sessions", **documented(messages.CreateBody, Result, 201))
async def create(request: Request) -> Response:
    """Begin a session."""
    core, body = gateway_of(request).core, await read_body(request, messages.CreateBody)
    return reply((await core.counted(sessions.create(core, caller_of(request), body))).body(), 201)


@router.post("/sessions/{session_id}/reset", **documented(messages.ResetBody, Result))
async def reset(request: Request, session_id: str) -> Response:
    """Begin another episode in a session."""
    core, body = gateway_of(request).core, await read_body(request, messages.ResetBody)
    return reply((await core.counted(sessions.reset(core, SessionRef(caller_of(request), session_id), body))).body())


@router.post("/sessions/{session_id}/fork", **documented(messages.ForkBody, Forks, 201))
async def fork(request: Request, session_id: str) -> Response:
    """Make sessions that go on from a step of this one."""
    core, body = gateway_of(request).core, await read_body(request, messages.ForkBody)
    results = await core.counted(forks.fork_session(core, SessionRef(caller_of(request), session_id), body))
    return reply(Forks([result.body() for result in results]), 201)


@router.get("/sessions/{session_id}", **documented(result=Result))
async def latest(request: Request, session_id: str) -> Response:
    """The latest result."""
    core = gateway_of(request).core
    return reply((await core.counted(sessions.latest(core, SessionRef(caller_of(request), session_id)))).body())


@router.delete("/sessions/{session_id}", **documented(status=204))
async def close(request: Request, session_id: str) -> Response:
    """End a session. An unfinished episode is archived as abandoned."""
    core = gateway_of(request).core
    await core.counted(sessions.close(core, SessionRef(caller_of(request), session_id)))
    return Response(status_code=204)


@router.post("/batch", **documented(messages.BatchBody))
async def batch(request: Request) -> Response:
    """Run many operations. The socket `/v1/ws` takes the same bodies."""
    done: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
    Batch(gateway_of(request).core, caller_of(request), await body_of(request), done.set_result).begin()
    return Response(await asyncio.shield(done), media_type="application/json")
