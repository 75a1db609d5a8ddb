"""Episodes as callers read them, with their steps and grades. Live and archived ones look the same.

An episode may be larger than a gateway's memory, so its JSON is made in pieces, each read when the last has been sent.
"""

import contextlib
from collections.abc import AsyncIterator
from itertools import takewhile
from typing import Any

from msgspec import UNSET, Raw, Struct, UnsetType, structs

from envhost.errors import EnvhostError
from envhost.wire import EMPTY, CallRecord, Row, encode
from envhost_gateway import limits
from envhost_gateway.access.caller import Caller
from envhost_gateway.episodes.core import Core
from envhost_store import decoding
from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import GradeJob, Summary
from envhost_store.history import History
from envhost_store.journal.standalone_traces import STEP_SPAN
from envhost_store.queries.pagination import Order, Page, cursor_of
from envhost_store.records import Episode, Header, StepRecord
from envhost_store.traces.merging import TraceMerger

Pieces = AsyncIterator[bytes]

_FIRST_STEPS = 16
_MAX_STEPS = 64


class EpisodeStep(Struct, gc=False, omit_defaults=True):
    step: int
    action: Raw
    observation: Raw
    reward: float | None
    metadata: Raw
    at: float
    env_version: str
    code_digest: str | None
    calls: tuple[CallRecord, ...] | None = None
    """They can hold a judge's reasoning, so not every caller sees them."""
    trace: Any = None


class WholeEpisode(Summary):
    session_id: str | None  # type: ignore[assignment]
    """Null for the visitors of a public service."""
    options: Raw
    data_digest: str | None
    """That of the data set which the episode's row came from, if it has one."""
    grades: list[GradeJob]
    steps: list[EpisodeStep]
    """This field must be encoded last, so that more steps can be appended to the JSON."""
    next_trace: Any = None
    """What has been stored for the next step of a live episode, if anything."""
    reward: float | UnsetType = UNSET
    """The total of all its steps, if the caller asked for it."""


async def find(history: History, caller: Caller, episode_id: str) -> Summary:
    """An episode that the caller may read, or `not_found`."""
    summary = await history.summary(episode_id)
    if summary is None or not caller.may_read(summary.owner):
        raise _not_found(episode_id)
    return summary


async def last_step(history: History, summary: Summary) -> Episode:
    """The episode with only its last step, which is a stand-in if it is damaged."""
    tail = await history.salvage(summary.episode_id, summary.last_step, summary.last_step)
    if tail is None or not tail.steps:
        raise _not_found(summary.episode_id)
    return tail


async def read(
    core: Core, archive: AsyncArchive, caller: Caller, summary: Summary, first: int, last: int | None, with_reward: bool
) -> Pieces:
    """A `WholeEpisode` with steps `first` to `last`, of those that the episode had when `summary` was read."""
    history, last = core.history, summary.last_step if last is None else min(last, summary.last_step)
    start = await history.salvage(summary.episode_id, min(first, last + 1), min(last, first + _FIRST_STEPS - 1))
    if start is None:
        raise _not_found(summary.episode_id)
    grades = [] if summary.status == "live" else await _grades(history, archive, summary.episode_id)
    shown = _without_steps(summary, grades, start, caller)
    if with_reward:
        shown.reward = await _total_reward(history, archive, summary)
    async for piece in _encode_episode(core, caller, shown, start, last, is_traced=True):
        yield piece


async def _total_reward(history: History, archive: AsyncArchive, summary: Summary) -> float:
    if summary.status != "live":
        with contextlib.suppress(EnvhostError):  # An episode that waits for the archive can be read without it.
            stored = await archive.run(lambda sql: sql.episodes.rewards([summary.episode_id]))
            if (reward := stored.get(summary.episode_id)) is not None:
                return reward
    if (found := await history.totals(summary)) is None:
        raise _not_found(summary.episode_id)
    return found[1].reward


async def row_of(history: History, episode_id: str) -> Row:
    """An episode's row, with its reference answer. The caller must be an admin."""
    start = await history.salvage(episode_id, 0, 0)
    if start is None:
        raise _not_found(episode_id)
    if not start.header.row:
        raise EnvhostError("not_found", start.damage or f"episode {episode_id} has no row: its task has no data set")
    return start.header.row


async def _grades(history: History, archive: AsyncArchive, episode_id: str) -> list[GradeJob]:
    try:
        return (await archive.run(lambda sql: sql.grades.of_episodes([episode_id]))).get(episode_id, [])
    except EnvhostError:
        await history.summary(episode_id)  # This raises too, unless the episode still waits for the archive.
        return []


async def read_page(core: Core, archive: AsyncArchive, caller: Caller, page: Page, order: Order) -> Pieces:
    """A page of whole episodes. It ends early if they are large."""
    summaries = {each.episode_id: each for each in page.episodes}
    grades = await archive.run(lambda sql: sql.grades.of_episodes(list(summaries)))
    traced = await core.standalone_traces.episodes_with_traces(list(summaries))
    done, size = 0, 0
    yield b'{"episodes":['
    while done < len(page.episodes) and size < limits.PIECE_BYTES:
        starts = await _read_beginnings(core.history, page.episodes[done:], limits.PIECE_BYTES - size)
        for episode_id, start in starts.items():
            done += 1
            if start:
                yield b"," if size else b""
                shown = _without_steps(summaries[episode_id], grades.get(episode_id, []), start, caller)
                async for piece in _encode_episode(core, caller, shown, start, shown.last_step, episode_id in traced):
                    size += len(piece)
                    yield piece
    cursor = page.cursor if done == len(page.episodes) else cursor_of(page.episodes[done - 1], order)
    yield b'],"next_cursor":%b}' % encode(cursor)


async def _read_beginnings(history: History, summaries: list[Summary], most_bytes: int) -> dict[str, Episode | None]:
    """Read the leading short episodes together or, if the first episode is long, only its first steps."""
    if short := [each.episode_id for each in takewhile(lambda each: each.last_step < _MAX_STEPS, summaries)]:
        return await history.read_some(short, most_bytes)
    start = None
    with contextlib.suppress(decoding.NewerFormat):
        start = await history.salvage(summaries[0].episode_id, 0, _FIRST_STEPS - 1)
    return {summaries[0].episode_id: start}


def _without_steps(summary: Summary, grades: list[GradeJob], part: Episode, caller: Caller) -> WholeEpisode:
    """All that the caller sees of an episode but its steps."""
    header = part.header
    options = EMPTY if decoding.has_damaged_header(header.options) and not caller.admin else header.options
    digest = header.row.data_digest if header.row else None
    shown = WholeEpisode(**structs.asdict(summary), options=options, data_digest=digest, grades=grades, steps=[])
    return shown if caller.sees_session_ids else structs.replace(shown, session_id=None)


async def _encode_episode(
    core: Core, caller: Caller, shown: WholeEpisode, part: Episode, last: int, is_traced: bool
) -> Pieces:
    """The episode from the steps in `part` up to `last`. Its status comes last, since any step may prove damaged.

    `is_traced` says that it may have standalone traces of its own.
    """
    fields, damage, inherited_damage = structs.asdict(shown), part.damage, part.inherited_damage
    ending = {name: fields.pop(name) for name in ("status", "reason")}
    del fields["next_trace"], fields["reward"]
    yield encode(fields).removesuffix(b"]}")
    calls_from = _first_shown_calls(caller, shown, part.header)
    traces = None
    if part.steps and (is_traced or part.header.traces_from):
        traces = TraceMerger(shown, core.standalone_traces.read(part.header, part.first * STEP_SPAN))
    async for piece in _encode_steps(part, last, calls_from, traces):
        yield piece
    while part.steps and part.last < last:
        count = min(max(limits.PIECE_BYTES // max(each.size for each in part.steps), 1), _MAX_STEPS)
        more = await core.history.salvage(shown.episode_id, part.last + 1, min(last, part.last + count))
        if more is None or not more.steps:
            raise _not_found(shown.episode_id)
        part, damage, inherited_damage = more, damage or more.damage, inherited_damage or more.inherited_damage
        yield b","
        async for piece in _encode_steps(part, last, calls_from, traces):
            yield piece
    if damage and shown.status != "lost":
        ending = {"status": "lost", "reason": damage}
    elif inherited_damage:
        ending["reason"] = inherited_damage
    if shown.reward is not UNSET:
        ending["reward"] = shown.reward
    if traces and shown.status == "live" and last == shown.last_step and (waiting := await traces.of_step(last + 1)):
        ending["next_trace"] = waiting
    yield b"]," + encode(ending).removeprefix(b"{")


def _first_shown_calls(caller: Caller, episode: Summary, header: Header) -> int:
    """The first step whose calls the caller sees. A fork's earlier steps are those of a parent that may be live."""
    if caller.admin:
        return 0
    if episode.status == "live" or header.row or decoding.has_damaged_header(header.options):
        return episode.last_step + 1
    return header.parent.step + 1 if header.parent else 0


async def _encode_steps(part: Episode, last: int, calls_from: int, traces: TraceMerger | None) -> Pieces:
    piece = bytearray()
    for number, record in zip(range(part.first, last + 1), part.steps, strict=False):
        step = _step(part.header, number, record, number >= calls_from)
        step.trace = (await traces.of_step(number, record.trace) if traces else record.trace) or None
        piece += b"," * (number > part.first) + encode(step)
        if len(piece) > limits.PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _step(header: Header, number: int, record: StepRecord, with_calls: bool) -> EpisodeStep:
    turn = record.turn
    return EpisodeStep(
        step=number,
        action=record.action,
        observation=turn.observation,
        reward=turn.reward,
        metadata=turn.metadata,
        at=record.at,
        env_version=record.env_version,
        code_digest=record.digest_in(header) or None,
        calls=turn.calls if with_calls and turn.calls else None,
    )


def _not_found(episode_id: str) -> EnvhostError:
    return EnvhostError("not_found", f"there is no episode {episode_id[:128]!r}; GET /v1/episodes lists them")
