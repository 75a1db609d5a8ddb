"""The query parameters that filter episodes. The episode list, the statistics and scans share them."""

from typing import Annotated, Literal

from fastapi import Depends, Query, Request

from envhost.environment import Split
from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.episodes import reading
from envhost_gateway.transports.labels import Labels, read_labels
from envhost_gateway.transports.queries import EnvFilter, hex_id, natural, word
from envhost_gateway.transports.web import caller_of, gateway_of
from envhost_store.archive.entries import Selection
from envhost_store.queries import totals
from envhost_store.records import Status


async def _selection(
    request: Request,
    env: EnvFilter = None,
    env_version: Annotated[str | None, word("Selects episodes that began on this version of the environment.")] = None,
    task: Annotated[str | None, word("Selects episodes of this task.")] = None,
    seed: Annotated[int | None, natural("Selects episodes with this seed.")] = None,
    owner: Annotated[
        str | None, word("Selects episodes of the key with this id. Only an admin may name another key.")
    ] = None,
    split: Annotated[Split | None, Query(description="Selects episodes of this split.")] = None,
    status: Annotated[
        list[Status | Literal[""]] | None,
        Query(description="Selects episodes with this status. Repeat the parameter to allow several."),
    ] = None,
    label: Labels = None,
    min_score: Annotated[
        float | None, Query(allow_inf_nan=False, description="Selects episodes with at least this score.")
    ] = None,
    max_score: Annotated[
        float | None, Query(allow_inf_nan=False, description="Selects episodes with at most this score.")
    ] = None,
    scored: Annotated[
        bool | None,
        Query(
            description="Selects episodes with a score, or without one. Live, forfeited, abandoned and lost episodes "
            "have no score."
        ),
    ] = None,
    forks: Annotated[bool, Query(description="Whether to include forks.")] = True,
    parent: Annotated[str | None, hex_id("Selects the forks of the episode with this id.")] = None,
    group_of: Annotated[
        str | None,
        hex_id(
            "Selects episodes with the same environment, task, split, seed and options as the episode with this id."
        ),
    ] = None,
    mismatch: Annotated[
        bool | None,
        Query(description="Selects episodes that are marked because their replay differed, or those that are not."),
    ] = None,
    id_part: Annotated[
        str | None,
        Query(alias="id", max_length=128, description="Selects episodes whose id begins or ends with these digits."),
    ] = None,
    q: Annotated[
        str | None,
        Query(max_length=limits.SEARCH_CHARS, description="Selects episodes with this text in an action or a trace."),
    ] = None,
) -> Selection:
    caller = caller_of(request)
    caller.check_owner(owner)
    return Selection(
        owner=caller.listed_owner() or owner or None,
        env=env or None,
        env_version=env_version or None,
        task=task or None,
        seed=seed,
        split=split,
        statuses=tuple({each for each in status or () if each}),
        labels=read_labels(label),
        min_score=min_score,
        max_score=max_score,
        scored=scored,
        forks=forks,
        parent=parent or None,
        group=await _group_of(request, group_of) if group_of else None,
        mismatch=mismatch,
        id_part=_hexadecimal(id_part or "") or None,
        text=q or None,
    )


async def _group_of(request: Request, episode_id: str) -> str:
    history = gateway_of(request).core.history
    summary = await reading.find(history, caller_of(request), episode_id)
    return totals.group_of((await reading.last_step(history, summary)).header)


def _hexadecimal(text: str) -> str:
    part = text.strip().lower()
    if len(part) > 32 or part.strip("0123456789abcdef"):
        raise EnvhostError("invalid", "id: an episode's id has 32 characters, all of them digits or a to f")
    return part


Selected = Annotated[Selection, Depends(_selection)]
