"""Lists open sessions, and closes those that match a filter. Filters apply to each session's current episode."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct

from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import session_log
from envhost_gateway.episodes.core import MAX_TRIES, Core, contention_error
from envhost_gateway.episodes.types import SessionRef
from envhost_store.archive.entries import Selection, Summary
from envhost_store.journal.sessions import OpenSession, open_sessions

_READ_AT_ONCE = 250
_MAX_SCANNED = 5000


class SessionPage(Struct):
    """One page of a list of open sessions."""

    sessions: Annotated[list[Summary], Meta(description="Each session's current episode, which may have ended.")]
    next_cursor: Annotated[str | None, Meta(description="The `cursor` for the next page, or null on the last page.")]


async def page(core: Core, selection: Selection, after: str | None, limit: int) -> SessionPage:
    """Return a page of the matching sessions.

    Redis has no index for the filters, so each page scans a limited number of sessions. A short or empty page can
    therefore be followed by another.
    """
    found: list[OpenSession] = []
    scanned = 0
    async for some in open_sessions(core.journal, selection.owner, after, _READ_AT_ONCE):
        found += (each for each in some if selection.admits(each.summary))
        scanned += len(some)
        if len(found) > limit:
            return SessionPage([each.summary for each in found[:limit]], found[limit - 1].name)
        if scanned >= _MAX_SCANNED:
            return SessionPage([each.summary for each in found], some[-1].name)
    return SessionPage([each.summary for each in found], None)


async def close_matching(core: Core, selection: Selection) -> int:
    """Close the matching sessions, and return how many were closed. A session created meanwhile may stay open."""
    closed = 0
    async for some in open_sessions(core.journal, selection.owner, None, _READ_AT_ONCE):
        matching = (each for each in some if selection.admits(each.summary))
        closed += sum(await asyncio.gather(*(_close(core, each, selection) for each in matching)))
    return closed


async def _close(core: Core, session: OpenSession, selection: Selection) -> bool:
    """Close one session, and return whether this call closed it.

    If the session has changed since it was read, the filter is checked again, because a reset replaces its labels.
    """
    for _ in range(MAX_TRIES):
        if await core.journal.close(session, "the session was closed"):
            core.session_cache.discard(SessionRef(Caller(session.header.owner, admin=False), session.header.session_id))
            session_log.event("a session was closed", session.header)
            return True
        head = await core.journal.head(session.name)
        if head is None:
            return False
        session = OpenSession.of(head.episode)
        if not selection.admits(session.summary):
            return False
    raise contention_error()
