"""`/v1/episodes`: lists, reads and forks episodes, and closes their sessions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Meta

from envhost.errors import EnvhostError
from envhost.wire import Row
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes import episode_list, forks, messages, reading, sessions
from envhost_gateway.episodes.types import SessionRef
from envhost_gateway.transports.openapi import documented
from envhost_gateway.transports.queries import EpisodeCursor, EpisodeId, Limit, natural
from envhost_gateway.transports.selection import Selected
from envhost_gateway.transports.web import admin_of, caller_of, gateway_of, read_body, reply
from envhost_store.queries.pagination import Order

router = APIRouter(prefix="/v1", tags=["episodes"])


class DataSetRow(Row, frozen=True):
    """The data set row that an episode uses."""

    # The OpenAPI document needs a class with its own name, because the statistics also have a `Row`.
    index: Annotated[int, Meta(description="The row's index in its split.")]
    data_digest: Annotated[str, Meta(description="The digest of the data set.")]
    values: Annotated[messages.Object, Meta(description="The row's fields, including the reference answer.")]


@router.get("/episodes", **documented(result=episode_list.EpisodePage))
async def list_episodes(
    request: Request,
    selection: Selected,
    order: Annotated[
        Order,
        Query(
            description="`score` sorts from the lowest score, and `-score` from the highest. Episodes without a score"
            " come last."
        ),
    ] = "newest",
    count: Annotated[
        bool,
        Query(
            description="Adds `count`, the number of matches on all pages. `count_is_exact` is false if Redis holds "
            "more episodes than were examined."
        ),
    ] = False,
    rewards: Annotated[
        bool, Query(description="Adds each episode's total `reward`, which is null until the episode is archived.")
    ] = False,
    full: Annotated[
        bool,
        Query(
            description="Adds each episode's options, steps and grades. The page then ends with the episode that "
            "takes it past 4 MiB. This cannot be combined with `count` or `rewards`."
        ),
    ] = False,
    limit: Limit = 100,
    cursor: EpisodeCursor = None,
) -> Response:
    """List episodes.

    Returns the live and archived episodes that match the filters. A key sees its own episodes, and an admin sees all.
    Follow `next_cursor` until it is null, even after an empty page.
    """
    gateway, caller = gateway_of(request), caller_of(request)
    if full and (count or rewards):
        raise EnvhostError("invalid", "full: it cannot be combined with count or rewards; request those separately")
    page = await gateway.core.counted(gateway.listing.page(selection, cursor, limit, order))
    if full:
        pieces = reading.read_page(gateway.core, gateway.archive, caller, page, order)
        return await gateway.core.counted(_reply_in_pieces(pieces))
    listed = episode_list.page_of(page)
    if rewards:
        await episode_list.add_rewards(gateway.archive, listed.episodes)
    if count:
        listed.count, listed.count_is_exact = await gateway.core.counted(gateway.listing.count(selection))
    return reply(listed)


@router.get("/episodes/{episode_id}", **documented(result=reading.WholeEpisode))
async def read_episode(
    request: Request,
    episode_id: EpisodeId,
    first: Annotated[int | None, natural("The first step to return. Step 0 is the reset.")] = 0,
    last: Annotated[int | None, natural("The last step to return. The default is the latest step.")] = None,
    rewards: Annotated[bool, Query(description="Adds `reward`, the total over all of the episode's steps.")] = False,
) -> Response:
    """Read an episode.

    Returns a live or archived episode with its options, grades and steps. Each step includes its trace and its recorded
    calls, if the caller may see them.
    """
    gateway, caller = gateway_of(request), caller_of(request)
    history = gateway.core.history
    summary = await reading.find(history, caller, episode_id)
    pieces = reading.read(gateway.core, gateway.archive, caller, summary, first or 0, last, rewards)
    return await gateway.core.counted(_reply_in_pieces(pieces))


@router.get("/episodes/{episode_id}/row", **documented(result=DataSetRow))
async def read_row(request: Request, episode_id: EpisodeId) -> Response:
    """Read an episode's data set row.

    Returns the row of the task's data set that the episode uses. The row contains the reference answer, so only an
    admin may read it.
    """
    history = gateway_of(request).core.history
    summary = await reading.find(history, admin_of(request), episode_id)
    return reply(await reading.row_of(history, summary.episode_id))


async def _reply_in_pieces(pieces: reading.Pieces) -> Response:
    """Return a small response at once, and stream a large one.

    Once streaming has started, an error can only abort the response, because the status has been sent.
    """
    start = bytearray()

    async def everything() -> reading.Pieces:
        yield bytes(start)
        start.clear()
        async for piece in pieces:
            yield piece

    async for piece in pieces:
        start += piece
        if len(start) > limits.PIECE_BYTES:
            return StreamingResponse(everything(), media_type="application/json")
    return Response(bytes(start), media_type="application/json")


@router.post("/episodes/{episode_id}/fork", **documented(messages.ForkBody, messages.Forks, 201))
async def fork(request: Request, episode_id: EpisodeId) -> Response:
    """Fork an episode.

    Creates sessions that continue from a step of the episode, even if the episode's own session no longer exists. This
    route takes no `request_id`, so sending the request again creates more sessions.
    """
    core, caller, body = gateway_of(request).core, caller_of(request), await read_body(request, messages.ForkBody)
    if body.episode_id not in (None, episode_id):
        raise EnvhostError("invalid", "episode_id: the path names another episode; leave it out of the body")
    summary = await reading.find(core.history, caller, episode_id)
    results = await core.counted(forks.fork_episode(core, caller, summary, body))
    return reply(forks.reply_to(results), 201)


@router.delete("/episodes/{episode_id}/session", **documented(status=204))
async def end_session(request: Request, episode_id: EpisodeId) -> Response:
    """Close an episode's session.

    Closes the session that is playing the episode, if there still is one. An unfinished episode is archived as
    abandoned. A visitor may not use this route.
    """
    core, caller = gateway_of(request).core, caller_of(request)
    if not caller.sees_session_ids:
        raise EnvhostError("forbidden", "an episode's id lets a visitor read and fork it; end a session by its own id")
    episode = await reading.find(core.history, caller, episode_id)
    ref = SessionRef(Caller(episode.owner, admin=False), episode.session_id)
    head = await core.journal.head(ref.name)
    if head and head.header.episode_id == episode_id:
        await core.counted(sessions.close(core, ref))
    return Response(status_code=204)
