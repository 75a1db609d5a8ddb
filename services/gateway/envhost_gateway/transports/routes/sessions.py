"""`/v1/sessions` and `/v1/batch`."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response

from envhost import wire
from envhost.errors import EnvhostError
from envhost_gateway.access.caller import Caller
from envhost_gateway.access.visitors import VISITORS_OWNER
from envhost_gateway.episodes import forks, listing, messages, sessions, traces
from envhost_gateway.episodes.batch import Batch
from envhost_gateway.episodes.cursors import SessionRef
from envhost_gateway.episodes.messages import Forks, Result
from envhost_gateway.episodes.step import take_step
from envhost_gateway.gateway import Gateway
from envhost_gateway.transports.labels import Labels, read_labels
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.queries import PRINTABLE, Limit, Word
from envhost_gateway.transports.web import body_of, caller_of, gateway_of, read_body, reply
from envhost_store.archive.entries import Selection
from envhost_store.journal.layout import LOCAL_OWNER
from envhost_store.journal.sessions import owners_with

router = APIRouter(prefix="/v1", tags=["sessions"])

Cursor = Annotated[str | None, Query(pattern=f"^([a-z0-9]{{1,32}}/{messages.SESSION_ID})?$")]
Cause = Annotated[str | None, Query(min_length=1, max_length=wire.MAX_CAUSE_CHARS, pattern=PRINTABLE)]


class Closed(msgspec.Struct):
    closed: int


@router.post("/sessions/{session_id}/step", **documented(messages.StepBody, Result))
async def step(request: Request, session_id: str) -> Response:
    """Take a step. Sent again with the same `step` and action, it returns the stored result."""
    core, body = gateway_of(request).core, await read_body(request, messages.StepBody)
    ref = SessionRef(caller_of(request), session_id)
    return reply((await take_step(core, ref, body.action, body.step, body.episode_id, body.trace)).body())


@router.post("/sessions/{session_id}/trace", **documented(messages.TraceBody, messages.TraceAdded))
async def add_trace(request: Request, session_id: str) -> Response:
    """Store a trace that no step carries. It joins that of the next step or, if none follows, of the last."""
    core, body = gateway_of(request).core, await read_body(request, messages.TraceBody)
    return reply(await core.counted(traces.add(core, SessionRef(caller_of(request), session_id), body)))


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
    return reply(forks.reply_to(results), 201)


@router.get("/sessions/{session_id}", **documented(result=Result))
async def latest(request: Request, session_id: str) -> Response:
    """The latest result."""
    core = gateway_of(request).core
    return reply((await core.counted(sessions.latest(core, SessionRef(caller_of(request), session_id)))).body())


@router.get("/sessions/{session_id}/forfeit", **documented(result=messages.Forfeit))
async def forfeit(request: Request, session_id: str) -> Response:
    """What abandoning the episode now would earn, or 0 if it has ended. The session stays open."""
    core = gateway_of(request).core
    return reply(await core.counted(sessions.forfeit(core, SessionRef(caller_of(request), session_id))))


@router.get("/sessions", **documented(result=listing.SessionPage))
async def list_sessions(
    request: Request,
    env: Word = None,
    label: Labels = None,
    owner: Word = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """The caller's open sessions, also those whose episode has ended. An admin gets everybody's, or `owner`'s."""
    core, caller = gateway_of(request).core, caller_of(request)
    own = caller.listed_owner()
    caller.check_owner(owner)
    selection = Selection(owner=own or owner or None, env=env or None, labels=read_labels(label))
    page = await core.counted(listing.page(core, selection, cursor, limit))
    if owner and owner != caller.owner and not (page.sessions or page.next_cursor or cursor):
        await _known_owners(gateway_of(request), owner)
    return reply(page)


@router.delete("/sessions", **documented(result=Closed))
async def close_sessions(
    request: Request,
    env: Word = None,
    label: Labels = None,
    owner: Word = None,
    everything: Annotated[bool, Query(alias="all")] = False,
) -> Response:
    """End the caller's sessions that match or, for an admin, `owner`'s. It needs `env`, `label` or `all=true`."""
    core, caller = gateway_of(request).core, caller_of(request)
    caller.listed_owner()  # Whoever may not list sessions may not close them unseen.
    caller.check_owner(owner)
    selection = Selection(owner=owner or caller.owner, env=env or None, labels=read_labels(label))
    if not (selection.env or selection.labels or everything):
        raise EnvhostError("invalid", "say which sessions to close: give env, label=NAME=VALUE, or all=true")
    closed = await core.counted(listing.close_matching(core, selection))
    if owner and owner != caller.owner and not closed:
        await _known_owners(gateway_of(request), owner)
    return reply(Closed(closed))


@router.delete("/sessions/{session_id}", **documented(status=204))
async def close(request: Request, session_id: str, owner: Word = None, forfeit: Cause = None) -> Response:
    """End a session of the caller's or, for an admin, of `owner`'s. An unfinished episode is archived as abandoned.

    `forfeit` says why the agent gave it up. Statistics then count it as a failure.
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
    """Raise if the admin must have meant another owner's session. Otherwise the close is a harmless repeat."""
    if owner == admin.owner:
        return
    known = await _known_owners(gateway, owner)
    if not owner and (others := await owners_with(gateway.journal, session_id, known)):
        message = f"nothing was closed: session {session_id!r} is not yours, but belongs to {', '.join(others[:10])}"
        raise EnvhostError("conflict", f"{message}; to close it, name its owner, as in ?owner={others[0]} or --owner")


async def _known_owners(gateway: Gateway, named: str | None) -> list[str]:
    """Everybody who can own a session. It raises `not_found` if an owner is named that is none of them."""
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
    """Run many operations. The socket `/v1/ws` takes the same bodies."""
    done: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
    Batch(gateway_of(request).core, caller_of(request), await body_of(request), done.set_result).begin()
    return Response(await asyncio.shield(done), media_type="application/json")
