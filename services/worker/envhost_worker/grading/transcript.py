"""Formats an episode as a transcript for the judge.

A transcript contains only what the episode's owner may read. It never contains a recorded call, a state or a data set's
row, because a caller's own question could make the judge repeat those. Rewards are omitted, so that the judge does not
simply echo them.
"""

import asyncio
from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Raw

from envhost import wire
from envhost.traces import TraceError
from envhost.traces.reading import expand
from envhost_backends.interface import Backend
from envhost_store.archive.entries import summary_of
from envhost_store.records import Episode
from envhost_store.traces.merging import TraceMerger
from envhost_store.traces.standalone import StandaloneTraces
from envhost_worker.grading.errors import GradingError

Replies = dict[int, list[Raw]]
"""The model's own messages, by the step that they led to. Messages after the last step have the next number."""

_RENDERED_AT_ONCE = 16


async def write(backend: Backend | None, episode: Episode, replies: Replies, max_chars: int) -> str:
    """Return the transcript as JSON.

    Observations are rendered as the agent saw them. Without a backend, they are left as their stored JSON.
    """
    steps, entries = episode.steps, list[dict[str, Any]]()
    size = sum(len(message) for messages in replies.values() for message in messages)
    for start in range(0, len(steps), _RENDERED_AT_ONCE):
        some = steps[start : start + _RENDERED_AT_ONCE]
        texts = await _texts(backend, episode.header.owner, [step.turn.observation for step in some])
        for number, (step, text) in enumerate(zip(some, texts, strict=True), start):
            said = {"replies": replies[number]} if number in replies else {}
            entries.append({"step": number, **said, "action": step.action, "observation": text})
            size += len(step.action) + len(text)
        if size > max_chars:
            raise GradingError("refusal", f"the transcript is over {max_chars:,} characters (ENVHOST_JUDGE_MOST_CHARS)")
    late = {"last_replies": replies[len(steps)]} if len(steps) in replies else {}
    return wire.encode({"status": episode.status, "steps": entries, **late}).decode()


async def _texts(backend: Backend | None, owner: str, observations: list[Raw]) -> list[str]:
    if backend is None:
        return [bytes(each).decode() for each in observations]
    texts = await backend.ask(wire.RenderRequest("text", observations), owner, isolated=True)
    return msgspec.convert(texts, list[str])


async def read_replies(standalone_traces: StandaloneTraces, episode: Episode) -> Replies:
    """Read the agent's replies from its traces. An unreadable trace fails the grade, as it may hold the answer."""
    merger = TraceMerger(summary_of(episode), standalone_traces.read(episode.header))
    traces = [await merger.of_step(number, step.trace) for number, step in enumerate(episode.steps)]
    try:
        return await asyncio.to_thread(_replies_in, traces)
    except TraceError as error:
        raise GradingError("refusal", f"the agent's replies cannot be read: {error.message}") from None


def _replies_in(traces: list[Raw]) -> Replies:
    replies = defaultdict(list)
    for call in expand(msgspec.json.decode(trace) if trace else None for trace in traces):
        for index in call.replies():
            replies[call.step + call.entry.late].append(Raw(call.context.messages[index]))
    return dict(replies)
