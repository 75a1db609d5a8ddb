"""`/v1/sessions` and `/v1/batch`."""

import asyncio

import msgspec
from fastapi import APIRouter, Request, Response

from envhost_gateway.episodes import forks, messages, sessions
from envhost_gateway.episodes.batch import Batch
from envhost_gateway.episodes.cursors import Ref
from envhost_gateway.episodes.messages import Result
from envhost_gateway.episodes.step import take_step
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.web import body_of, caller_of, gateway_of, read_body, reply

router = APIRouter(prefix="/v1", tags=["sessions"])

_creates = msgspec.json.Decoder(messages.Create)
_steps = msgspec.json.Decoder(messages.Step)
_resets = msgspec.json.Decoder(messages.Reset)
_forks = msgspec.json.Decoder(messages.Fork)


class Forks(msgspec.Struct):
    sessions: list[Result]


@router.post("/sessions/{session_id}/step", **documented(messages.Step, Result))
async def step(request: Request, session_id: str) -> Response:
    """Take a step. Sent again with the same `step` and action, it returns the stored result."""
    core, body = gateway_of(request).core, await read_body(request, _steps)
    moment = await take_step(core, Ref(caller_of(request), session_id), body.action, body.step, body.episode_id)
    return reply(moment.result())


@router.post("/sessions", **documented(messages.Create, Result, 201))
async def create(request: Request) -> Response:
    """Begin a session."""
    core, body = gateway_of(request).core, await read_body(request, _creates)
    return reply((await core.counted(sessions.create(core, caller_of(request), body))).result(), 201)


@router.post("/sessions/{session_id}/reset", **documented(messages.Reset, Result))
async def reset(request: Request, session_id: str) -> Response:
    """Begin another episode in a session."""
    core, body = gateway_of(request).core, await read_body(request, _resets)
    return reply((await core.counted(sessions.reset(core, Ref(caller_of(request), session_id), body))).result())


@router.post("/sessions/{session_id}/fork", **documented(messages.Fork, Forks, 201))
async def fork(request: Request, session_id: str) -> Response:
    """Make sessions that go on from a step of this one."""
    core, body = gateway_of(request).core, await read_body(request, _forks)
    moments = await core.counted(forks.fork_session(core, Ref(caller_of(request), session_id), body))
    return reply(Forks([moment.result() for moment in moments]), 201)


@router.get("/sessions/{session_id}", **documented(result=Result))
async def latest(request: Request, session_id: str) -> Response:
    """The latest result."""
    core = gateway_of(request).core
    return reply((await core.counted(sessions.latest(core, Ref(caller_of(request), session_id)))).result())


@router.delete("/sessions/{session_id}", **documented(status=204))
async def close(request: Request, session_id: str) -> Response:
    """End a session. An unfinished episode is archived as abandoned."""
    core = gateway_of(request).core
    await core.counted(sessions.close(core, Ref(caller_of(request), session_id)))
    return Response(status_code=204)


@router.post("/batch", **documented(messages.Batch))
async def batch(request: Request) -> Response:
    """Run many operations. The socket `/v1/ws` takes the same bodies."""
    done: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
    Batch(gateway_of(request).core, caller_of(request), await body_of(request), done.set_result).begin()
    return Response(await asyncio.shield(done), media_type="application/json")
