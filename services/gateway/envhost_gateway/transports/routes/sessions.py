"""`/v1/sessions` and `/v1/batch`."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta

from envhost import wire
from envhost.errors import EnvhostError
from envhost_gateway.access.caller import Caller
from envhost_gateway.access.visitors import VISITORS_OWNER
from envhost_gateway.episodes import forks, messages, session_list, sessions, traces
from envhost_gateway.episodes.batch import Batch
from envhost_gateway.episodes.messages import Forks, Result
from envhost_gateway.episodes.step import take_step
from envhost_gateway.episodes.types import SessionRef
from envhost_gateway.gateway import Gateway
from envhost_gateway.transports.labels import Labels, read_labels
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.queries import PRINTABLE, EnvFilter, Limit, SessionId, page_cursor, word
from envhost_gateway.transports.web import body_of, caller_of, gateway_of, read_body, reply
from envhost_store.archive.entries import Selection
from envhost_store.journal.layout import LOCAL_OWNER
from envhost_store.journal.sessions import owners_with

router = APIRouter(prefix="/v1", tags=["sessions"])

Cursor = Annotated[str | None, page_cursor(f"^([a-z0-9]{{1,32}}/{messages.SESSION_ID})?$")]
Cause = Annotated[
    str | None,
    Query(
        min_length=1,
        max_length=wire.MAX_CAUSE_CHARS,
        pattern=PRINTABLE,
        description="Why the agent gave up the episode. Statistics then count the episode as a failure.",
    ),
]
Owner = Annotated[str | None, word("The id of the key whose sessions are meant. Only an admin may name another key.")]


class Closed(msgspec.Struct):
    """The result of closing the sessions that match a filter."""

    closed: Annotated[int, Meta(description="The number of sessions that this request closed.")]


@router.post("/sessions/{session_id}/step", **documented(messages.StepBody, Result))
async def step(request: Request, session_id: SessionId) -> Response:
    """Take a step.

    Applies an action, and returns the result once the step is stored. Sending the same `step` and action again returns
    the stored result. A step that is refused, or that fails in the environment, leaves the episode unchanged.
    """
    core, body = gateway_of(request).core, await read_body(request, messages.StepBody)
    ref = SessionRef(caller_of(request), session_id)
    return reply((await take_step(core, ref, body.action, body.step, body.episode_id, body.trace)).body())


@router.post("/sessions/{session_id}/trace", **documented(messages.TraceBody, messages.TraceAdded))
async def add_trace(request: Request, session_id: SessionId) -> Response:
    """Store a trace without a step.

    The trace is added to the trace of the session's next step. If no step follows, it is added to the trace of the last
    step.
    """
    core, body = gateway_of(request).core, await read_body(request, messages.TraceBody)
    return reply(await core.counted(traces.add(core, SessionRef(caller_of(request), session_id), body)))


@router.post("/sessions", **documented(messages.CreateBody, Result, 201))
async def create(request: Request) -> Response:
    """Create a session.

    Creates a session, starts its first episode, and returns the result of step 0.
    """
    core, body = gateway_of(request).core, await read_body(request, messages.CreateBody)
    return reply((await core.counted(sessions.create(core, caller_of(request), body))).body(), 201)


@router.post("/sessions/{session_id}/reset", **documented(messages.ResetBody, Result))
async def reset(request: Request, session_id: SessionId) -> Response:
    """Start a new episode.

    Starts another episode in the session, and returns the result of step 0. An unfinished episode is archived as
    abandoned.
    """
    core, body = gateway_of(request).core, await read_body(request, messages.ResetBody)
    return reply((await core.counted(sessions.reset(core, SessionRef(caller_of(request), session_id), body))).body())


@router.post("/sessions/{session_id}/fork", **documented(messages.ForkBody, Forks, 201))
async def fork(request: Request, session_id: SessionId) -> Response:
    """Fork a session.

    Creates sessions that each continue from a step of this session's episode. A fork does not inherit its parent's
    graders.
    """
    core, body = gateway_of(request).core, await read_body(request, messages.ForkBody)
    results = await core.counted(forks.fork_session(core, SessionRef(caller_of(request), session_id), body))
    return reply(forks.reply_to(results), 201)


@router.get("/sessions/{session_id}", **documented(result=Result))
async def latest(request: Request, session_id: SessionId) -> Response:
    """Read the latest result.

    Returns the result of the session's most recent step or reset.
    """
    core = gateway_of(request).core
    return reply((await core.counted(sessions.latest(core, SessionRef(caller_of(request), session_id)))).body())


@router.get("/sessions/{session_id}/forfeit", **documented(result=messages.Forfeit))
async def forfeit(request: Request, session_id: SessionId) -> Response:
    """Read the reward for giving up.

    Returns the reward for abandoning the episode now, or 0 if the episode has ended. The session stays open and
    unchanged.
    """
    core = gateway_of(request).core
    return reply(await core.counted(sessions.forfeit(core, SessionRef(caller_of(request), session_id))))


@router.get("/sessions", **documented(result=session_list.SessionPage))
async def list_sessions(
    request: Request,
    env: EnvFilter = None,
    label: Labels = None,
    owner: Owner = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """List open sessions.

    Returns the caller's open sessions, including those whose episode has ended. An admin sees every key's sessions,
    unless `owner` is given. A visitor may not use this route.
    """
    core, caller = gateway_of(request).core, caller_of(request)
    own = caller.listed_owner()
    caller.check_owner(owner)
    selection = Selection(owner=own or owner or None, env=env or None, labels=read_labels(label))
    page = await core.counted(session_list.page(core, selection, cursor, limit))
    if owner and owner != caller.owner and not (page.sessions or page.next_cursor or cursor):
        await _known_owners(gateway_of(request), owner)
    return reply(page)


@router.delete("/sessions", **documented(result=Closed))
async def close_sessions(
    request: Request,
    env: EnvFilter = None,
    label: Labels = None,
    owner: Owner = None,
    everything: Annotated[bool, Query(alias="all", description="Allows the request to have no filter.")] = False,
) -> Response:
    """Close matching sessions.

    Closes the caller's sessions that match the filters, or an admin can name another `owner`. The request must have
    `env`, `label` or `all=true`. Unfinished episodes are archived as abandoned. A visitor may not use this route.
    """
    core, caller = gateway_of(request).core, caller_of(request)
    # This raises for a caller that may not list sessions. Such a caller may not close them by filter either.
    caller.listed_owner()
    caller.check_owner(owner)
    selection = Selection(owner=owner or caller.owner, env=env or None, labels=read_labels(label))
    if not (selection.env or selection.labels or everything):
        raise EnvhostError("invalid", "say which sessions to close: give env, label=NAME=VALUE, or all=true")
    closed = await core.counted(session_list.close_matching(core, selection))
    if owner and owner != caller.owner and not closed:
        await _known_owners(gateway_of(request), owner)
    return reply(Closed(closed))


@router.delete("/sessions/{session_id}", **documented(status=204))
async def close(request: Request, session_id: SessionId, owner: Owner = None, forfeit: Cause = None) -> Response:
    """Close a session.

    An unfinished episode is archived as abandoned. The route also returns 204 if the session is already closed. An
    admin who names no `owner` gets 409 if the session belongs to another key.
    """
    core, caller = gateway_of(request).core, caller_of(request)
    caller.check_owner(owner)
    whose = owner or caller.owner
    if caller.admin and not await owners_with(core.journal, session_id, [whose]):
        await _explain_absence(gateway_of(request), caller, session_id, owner)
    else:
        await core.counted(sessions.close(core, SessionRef(Caller(whose, admin=False), session_id), forfeit))
    return Response(status_code=204)


async def _explain_absence(gateway: Gateway, admin: Caller, session_id: str, owner: str | None) -> None:
    """Handle an admin's request to close a session that does not exist under the given owner.

    Raise an error if the owner is unknown, or if no owner was given and another owner has a session with this id.
    Otherwise the session was already closed, which is not an error.
    """
    if owner == admin.owner:
        return
    known = await _known_owners(gateway, owner)
    if not owner and (others := await owners_with(gateway.journal, session_id, known)):
        message = f"nothing was closed: session {session_id!r} is not yours, but belongs to {', '.join(others[:10])}"
        raise EnvhostError("conflict", f"{message}; to close it, name its owner, as in ?owner={others[0]} or --owner")


async def _known_owners(gateway: Gateway, named: str | None) -> list[str]:
    """Return the ids of all possible owners of sessions. Raise `not_found` if `named` is not one of them."""
    names = {}
    try:
        names = {key.key_id: key.name for key in await gateway.archive.run(lambda sql: sql.keys.all())}
    except EnvhostError:
        if named or gateway.settings.access == "keys":  # In `local` mode, sessions do not depend on the database.
            raise
    known = [LOCAL_OWNER, VISITORS_OWNER, *names]
    if named and named not in known:
        meant = [key_id for key_id, name in names.items() if name == named]
        hint = f"the key of that name has the id {' or '.join(meant)}" if meant else "GET /v1/keys lists them"
        raise EnvhostError("not_found", f"owner: no key has the id {named!r}; {hint}")
    return known


@router.post("/batch", **documented(messages.BatchBody))
async def batch(request: Request) -> Response:
    """Run several operations.

    Returns `{results, id}`, with the results in the order of the operations. Operations on the same session run in
    order. A failed operation has an `error` as its result, and does not affect the others. The WebSocket `/v1/ws` takes
    the same bodies.
    """
    done: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
    Batch(gateway_of(request).core, caller_of(request), await body_of(request), done.set_result).begin()
    return Response(await asyncio.shield(done), media_type="application/json")
