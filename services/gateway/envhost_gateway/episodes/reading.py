"""Reads live and archived episodes, with their steps and grades, and encodes both in the same way.

An episode may be larger than the gateway's memory. Its JSON is therefore generated in pieces, and each piece is read
from the store only after the previous one has been sent.
"""

import contextlib
from collections.abc import AsyncIterator
from itertools import takewhile
from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, structs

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
    """One stored step of an episode."""

    step: Annotated[int, Meta(description="The number of the step. The reset is step 0.")]
    action: Annotated[Raw, Meta(description="The agent's action, or null for the reset.")]
    observation: Annotated[Raw, Meta(description="What the agent saw after the action.")]
    reward: Annotated[float | None, Meta(description="The step's reward, or null for the reset.")]
    metadata: Annotated[Raw, Meta(description="Additional data from the environment.")]
    at: Annotated[float, Meta(description="The Unix time at which the step was recorded.")]
    env_version: Annotated[str, Meta(description="The version of the environment that ran the step.")]
    code_digest: Annotated[str | None, Meta(description="The digest of the code that ran the step, if it is known.")]
    calls: Annotated[
        tuple[CallRecord, ...] | None,
        Meta(
            description="The step's recorded calls. They can reveal a judge's reasoning, so they are omitted for some "
            "callers."
        ),
    ] = None
    trace: Annotated[Any, Meta(description="What the model saw and said. It is omitted if no trace was stored.")] = None


class WholeEpisode(Summary):
    """An episode with its options, grades and steps. The other fields are those of `Summary`."""

    session_id: Annotated[  # type: ignore[assignment]
        str | None, Meta(description="The id of the session, or null if the caller is a visitor.")
    ]
    options: Annotated[Raw, Meta(description="The options that the episode was reset with.")]
    data_digest: Annotated[
        str | None,
        Meta(description="The digest of the data set that contains the episode's row, or null if there is no row."),
    ]
    grades: Annotated[list[GradeJob], Meta(description="The episode's grading jobs.")]
    # `_encode_episode` needs this to be the last field that it encodes, so that it can append steps to the JSON.
    steps: Annotated[list[EpisodeStep], Meta(description="The requested steps, in order.")]
    next_trace: Annotated[Any, Meta(description="The trace so far of a live episode's next step.")] = None
    reward: Annotated[
        float | UnsetType, Meta(description="The total reward of all steps, present with `rewards=true`.")
    ] = UNSET


async def find(history: History, caller: Caller, episode_id: str) -> Summary:
    """Return an episode's summary. Raise `not_found` if the episode does not exist or the caller may not read it."""
    summary = await history.summary(episode_id)
    if summary is None or not caller.may_read(summary.owner):
        raise _not_found(episode_id)
    return summary


async def last_step(history: History, summary: Summary) -> Episode:
    """Return the episode with only its last step. If that step is damaged, a placeholder is returned in its place."""
    tail = await history.salvage(summary.episode_id, summary.last_step, summary.last_step)
    if tail is None or not tail.steps:
        raise _not_found(summary.episode_id)
    return tail


async def read(
    core: Core, archive: AsyncArchive, caller: Caller, summary: Summary, first: int, last: int | None, with_reward: bool
) -> Pieces:
    """Yield the JSON of a `WholeEpisode` with steps `first` to `last`. Steps newer than `summary` are omitted."""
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
        # If the database is down, an episode that is still in Redis can be read without it.
        with contextlib.suppress(EnvhostError):
            stored = await archive.run(lambda sql: sql.episodes.rewards([summary.episode_id]))
            if (reward := stored.get(summary.episode_id)) is not None:
                return reward
    if (found := await history.totals(summary)) is None:
        raise _not_found(summary.episode_id)
    return found[1].reward


async def row_of(history: History, episode_id: str) -> Row:
    """Return an episode's data set row. It contains the reference answer, so check that the caller is an admin."""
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
        await history.summary(episode_id)  # This also raises, unless the episode is still in Redis.
        return []


async def read_page(core: Core, archive: AsyncArchive, caller: Caller, page: Page, order: Order) -> Pieces:
    """Yield the JSON of a page of whole episodes. The page ends early once it reaches `limits.PIECE_BYTES`."""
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
    """Read the short episodes at the start of the list together. If the first is long, read only its first steps."""
    if short := [each.episode_id for each in takewhile(lambda each: each.last_step < _MAX_STEPS, summaries)]:
        return await history.read_some(short, most_bytes)
    start = None
    with contextlib.suppress(decoding.NewerFormat):
        start = await history.salvage(summaries[0].episode_id, 0, _FIRST_STEPS - 1)
    return {summaries[0].episode_id: start}


def _without_steps(summary: Summary, grades: list[GradeJob], part: Episode, caller: Caller) -> WholeEpisode:
    """Return the episode as this caller may see it, with an empty list of steps."""
    header = part.header
    options = EMPTY if decoding.has_damaged_header(header.options) and not caller.admin else header.options
    digest = header.row.data_digest if header.row else None
    shown = WholeEpisode(**structs.asdict(summary), options=options, data_digest=digest, grades=grades, steps=[])
    return shown if caller.sees_session_ids else structs.replace(shown, session_id=None)


async def _encode_episode(
    core: Core, caller: Caller, shown: WholeEpisode, part: Episode, last: int, is_traced: bool
) -> Pieces:
    """Yield an episode's JSON, from the first step in `part` to step `last`.

    The status is encoded after the steps, because reading a step may reveal that the episode is damaged. `is_traced` is
    False only if the episode is known to have no traces of its own outside of its steps.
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
    """Return the number of the first step whose recorded calls this caller may see.

    Recorded calls can reveal a judge's reasoning or a reference answer. Only an admin sees them for a live episode, for
    an episode with a data set row, or for the steps that a fork shares with its parent, which may still be live.
    """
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
