"""OpenEnv's HTTP routes `/reset`, `/step` and `/state`. Here they keep an episode between requests."""

import contextlib
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Raw

from envhost import parsing
from envhost.errors import EnvhostError
from envhost_gateway.episodes import sessions
from envhost_gateway.episodes.step import take_step
from envhost_gateway.episodes.types import SessionRef, StepResult
from envhost_gateway.transports.openenv import dialect
from envhost_gateway.transports.openenv.mcp import steps, transports
from envhost_gateway.transports.web import body_of, caller_of, gateway_of, reply
from envhost_store.journal import layout

router = APIRouter()
router.include_router(transports.router)

HEADER = "x-session-id"
_WARNING = (
    f"this request named no session, so it continued the last one reset from its address; send the {HEADER} header, "
    "or callers behind one address will share an episode"
)


class _Wrapped(msgspec.Struct):
    action: Raw = Raw()


_wrapped = msgspec.json.Decoder(_Wrapped)


def _cookie(env: str) -> str:
    return f"envhost-{env}"


def _address(request: Request, env: str) -> str:
    return f"{caller_of(request).owner}/{env}/{request.client.host if request.client else ''}"


def _named(request: Request) -> str | None:
    return request.path_params.get("session_id") or request.headers.get(HEADER)


async def _session(request: Request, env: str) -> SessionRef:
    """Find the request's session from its path, its header, its cookie or its address, in that order."""
    gateway, caller = gateway_of(request), caller_of(request)
    if session_id := _named(request) or request.cookies.get(_cookie(env)):
        return SessionRef(caller, session_id, env)
    if gateway.settings.nameless_sessions:
        last = await gateway.journal.recall_nameless(_address(request, env), gateway.settings.nameless_keep_s)
        if last and await gateway.core.session_cache.find(ref := SessionRef(caller, last, env, nameless=True)):
            return ref
    await gateway.backends.find(env)
    raise EnvhostError("not_found", f"this request names no session; POST /reset, and send back its {HEADER} header")


async def _close_if_over(request: Request, env: str) -> None:
    """Close the caller's previous session if its episode has ended.

    OpenEnv's HTTP API has no way to close a session. Without this, a client that plays many episodes would fill its
    quota with sessions that it no longer uses.
    """
    core = gateway_of(request).core
    with contextlib.suppress(EnvhostError):
        last = await _session(request, env)
        if (await core.session_cache.load(last)).over:
            await sessions.close(core, last)


def _result(result: StepResult, extra: dict[str, Any]) -> Response:
    return reply(dialect.outcome(result, extra, with_info=True), headers={HEADER: result.header.session_id})


@router.post("/step")
async def step(request: Request, env: str) -> Response:
    """Take a step.

    The body is `{"action": {...}}` or the bare action. The header `x-session-id` names the session.
    """
    core, body = gateway_of(request).core, await body_of(request)
    wrapped = parsing.read(_wrapped, body or b"{}").action
    action = wrapped if bytes(wrapped)[:1] == b"{" else Raw(body or b"{}")
    if tool := steps.tool_request(core, env, action):
        if tool["type"] == "list_tools":
            return reply(await steps.list_tools(core, env))
        return reply(await steps.call_tool(core, await _session(request, env), tool))
    ref = await _session(request, env)
    result = await take_step(core, ref, dialect.bare_action(core, env, action))
    return _result(result, {"warning": _WARNING} if ref.nameless else {})


@router.post("/reset")
async def reset(request: Request, env: str) -> Response:
    """Start an episode.

    The body may have `task`, `split`, `seed` and `episode_id`, and any other key is an option. The response names the
    session in the header `x-session-id`.
    """
    gateway, named = gateway_of(request), _named(request)
    core, nameless = gateway.core, not named and gateway.settings.nameless_sessions
    ref = SessionRef(caller_of(request), named or layout.new_session_id(), env, nameless)
    if not named and gateway.settings.access != "local":
        await _close_if_over(request, env)
    response = _result(*await core.counted(dialect.reset(core, ref, await body_of(request), may_create=True)))
    if nameless:
        await gateway.journal.remember_nameless(
            _address(request, env), ref.session_id, gateway.settings.nameless_keep_s
        )
    if not named:
        # Without a path, the cookie applies to the prefix that the caller used.
        path = None if gateway.settings.root_path else "/"
        response.set_cookie(_cookie(env), ref.session_id, path=path, httponly=True, samesite="strict")
    return response


@router.get("/state")
async def state(request: Request, env: str) -> Response:
    """Read the episode's state.

    Returns the episode's id, its step count and the part of its state that the environment makes public.
    """
    core, ref = gateway_of(request).core, await _session(request, env)
    headers = {HEADER: ref.session_id} | ({"x-envhost-warning": _WARNING} if ref.nameless else {})
    return reply(await core.counted(dialect.state(core, ref)), headers=headers)
