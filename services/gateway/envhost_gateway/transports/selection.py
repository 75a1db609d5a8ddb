"""The query parameters that select episodes, which the list, the statistics and a scan share."""

from typing import Annotated, Literal

from fastapi import Depends, Query, Request

from envhost.environment import Split
from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.episodes import reading
from envhost_gateway.transports.labels import Labels, read_labels
from envhost_gateway.transports.queries import Id, Score, Seed, Word
from envhost_gateway.transports.web import caller_of, gateway_of
from envhost_store import totals
from envhost_store.archive.entries import Selection
from envhost_store.records import Status


async def _selection(
    request: Request,
    env: Word = None,
    env_version: Word = None,
    task: Word = None,
    seed: Seed = None,
    owner: Word = None,
    split: Split | None = None,
    status: Annotated[list[Status | Literal[""]] | None, Query()] = None,
    label: Labels = None,
    min_score: Score = None,
    max_score: Score = None,
    scored: bool | None = None,
    forks: bool = True,
    parent: Id = None,
    group_of: Id = None,
    mismatch: bool | None = None,
    id_part: Annotated[str | None, Query(alias="id", max_length=128)] = None,
    q: Annotated[str | None, Query(max_length=limits.SEARCH_CHARS)] = None,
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
