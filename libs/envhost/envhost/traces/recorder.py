"""Converts complete model calls into traces that contain only what is new."""

import contextlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from envhost.traces import form, reading
from envhost.traces.call import Call
from envhost.traces.form import Edit, Entry, Message, Range, Trace, TraceError
from envhost.traces.matching import runs, shared
from envhost.traces.reading import Context

_BASES = 8
"""This many conversations can be interleaved, as with subagents, and each is still stored incrementally."""
_TOKEN_BLOCK = 16
_TEXT_BLOCK = 32
_SHORTEST_EDITED = 512


@dataclass(frozen=True)
class WholeCall:
    """A validated copy of a call. `entry` is complete, except that it does not yet refer to a base."""

    entry: Entry
    context: Context

    @classmethod
    def of(cls, call: Call, proxied: bool = False) -> Self:
        prompt, completion = call.prompt_token_ids, call.completion_token_ids
        messages, tools, logprobs, version, details, prompt, completion = form.cleaned(
            (
                [*call.messages, call.reply],
                call.tools,
                call.logprobs,
                call.policy_version,
                call.details,
                prompt,
                completion,
            )
        )
        if logprobs is not None and completion is not None and len(logprobs) != len(completion):
            raise TraceError(f"trace.logprobs: it has {len(logprobs)} values for {len(completion)} sampled tokens")
        described = {"id": secrets.token_hex(6), "messages": [len(messages)], "tools": tools}
        described |= {"prompt": None if prompt is None else [len(prompt)], "logprobs": logprobs, "proxied": proxied}
        described |= {"completion": None if completion is None else len(completion)}
        described |= {"policy_version": version, "details": details}
        tokens = (prompt or []) + (completion or [])
        (entry,) = form.parse({"messages": messages, "token_ids": tokens, "calls": [described]}).entries()
        context = Context(tuple(map(msgspec.json.encode, messages)), msgspec.json.encode(tools), tuple(tokens))
        return cls(entry, context)


@dataclass(frozen=True)
class Bases:
    """The stored calls that later calls can refer to, with their ids, oldest first."""

    contexts: tuple[tuple[str | None, Context], ...] = ()

    @property
    def size(self) -> int:
        return sum(context.size for _, context in self.contexts)

    def after(self, entry: Entry, context: Context) -> "Bases":
        """Return the bases with this call added.

        The call replaces its own base if it continues that conversation, but not if the two merely share a system
        prompt.
        """
        kept = [(name, old) for name, old in self.contexts if name != entry.base or not _continues(old, context)]
        return Bases((*kept, (entry.id, context))[-_BASES:])

    def after_stored(self, stored: Any) -> "Bases":
        """Return the bases after a stored trace of one call, which `encode` may have produced in another process.

        A trace whose base is unknown is skipped.
        """
        with contextlib.suppress(TraceError, KeyError):
            entry = (trace := form.parse(stored)).entries()[0]
            base = dict(self.contexts)[entry.base] if entry.base else Context()
            return self.after(entry, reading.context_of(entry, trace, base))
        return self

    def encode(self, call: WholeCall) -> tuple[Trace, "Bases"]:
        """Return the call's trace, and the bases to use once that trace is stored."""
        context, entry = call.context, msgspec.structs.replace(call.entry)
        entry.base, base = max(
            reversed(self.contexts),
            key=lambda it: (_extends(it[1], context), _overlap(it[1], context)),
            default=(None, Context()),
        )
        entry.messages, messages = _messages(base.messages, context.messages)
        if context.tools == base.tools:
            entry.tools = msgspec.UNSET
        sampled, tokens = entry.completion or 0, list[int]()
        prompt = context.tokens[: len(context.tokens) - sampled]
        if entry.prompt is not None:
            entry.prompt = []
            for is_copied, start, stop in runs(base.tokens, prompt, _TOKEN_BLOCK):
                entry.prompt.append((start, stop) if is_copied else stop - start)
                tokens += () if is_copied else prompt[start:stop]
        trace = Trace(messages=messages, calls=[entry], token_ids=[*tokens, *context.tokens[len(prompt) :]])
        trace.loss_mask = [0] * len(tokens) + [1] * sampled
        if entry.completion is not None:
            trace.logprobs, entry.logprobs = entry.logprobs, None
        return form.join([trace]), self.after(entry, context)


def _extends(base: Context, context: Context) -> bool:
    """Return whether the prompt appends to the base's prompt. Agents often alter the reply, so it is not compared."""
    old, new = base.messages[:-1], context.messages[:-1]
    return len(new) > len(old) and new[: len(old)] == old


def _continues(base: Context, context: Context) -> bool:
    return base.messages[-1] in context.messages[:-1] or _extends(base, context)


def _overlap(base: Context, context: Context) -> int:
    """Return how many bytes of the base's messages the context shares.

    That includes the common prefix of the first message that differs, if the prefix is long.
    """
    whole = sum(map(len, set(base.messages).intersection(context.messages)))
    pairs = zip(base.messages, context.messages, strict=False)
    start = next((shared(old, 0, new, 0) for old, new in pairs if old != new), 0)
    return whole + (start if start >= _SHORTEST_EDITED else 0)


def _messages(old: tuple[bytes, ...], new: tuple[bytes, ...]) -> tuple[list[int | Range | Edit], list[Message]]:
    """Return the pieces that describe `new`, and the new messages that they consume. The reply is always new."""
    pieces, taken, kept = list[int | Range | Edit](), list[bytes](), set(new)
    for is_copied, start, stop in [*runs(old, new[:-1], 1), (False, len(new) - 1, len(new))]:
        if is_copied:
            pieces.append((start, stop))
        for index in () if is_copied else range(start, stop):
            replaces = index < min(len(old), len(new) - 1) and old[index] not in kept
            if replaces and (edit := _edit(index, old[index], new[index])):
                pieces.append(edit)
                continue
            taken.append(new[index])
            if pieces and isinstance(pieces[-1], int):
                pieces[-1] += 1
            else:
                pieces.append(1)
    return pieces, reading.decoded(taken)


def _edit(index: int, old: bytes, new: bytes) -> Edit | None:
    """Encode a long message as an edit of the message that it replaced, such as a system prompt that grows."""
    if len(new) < _SHORTEST_EDITED:
        return None
    was, now = reading.decoded((old, new))
    before, text = was.get("content"), now.get("content")
    if not (isinstance(before, str) and isinstance(text, str) and msgspec.json.encode(was | {"content": text}) == new):
        return None
    found = runs(before, text, _TEXT_BLOCK)
    edit = Edit(
        of=index, content=[(start, stop) if is_copied else text[start:stop] for is_copied, start, stop in found]
    )
    return edit if 2 * len(msgspec.json.encode(edit)) < len(new) else None


class Recorder:
    """Collects complete model calls, and turns them into traces that contain only what is new.

    Pass the recorder itself as the `trace` of a session's `step`, `call` or `add_trace`. Its calls wait until they are
    stored, so the calls of a refused step are sent with the next step. You can start a new recorder at any point in an
    episode.

    Example:
        ```python
        recorder = Recorder()
        recorder.record(Call(messages, reply))
        session.step(action, trace=recorder)
        ```
    """

    def __init__(self) -> None:
        self._waiting: list[WholeCall] = []
        self._bases = Bases()
        self._stored_at: tuple[str, int] | None = None

    @property
    def waiting(self) -> int:
        """The number of calls that have been recorded, but not yet stored."""
        return len(self._waiting)

    def record(self, call: Call) -> None:
        """Add a call to the next trace.

        Args:
            call: The call. It is copied, so you may modify its lists afterwards.

        Raises:
            TraceError: The call's lengths do not match, or it contains a value that JSON cannot represent. The call is
                then not recorded.
        """
        self._waiting.append(WholeCall.of(call))

    def take(self) -> dict[str, Any] | None:
        """Remove the waiting calls, and return their trace. Use this if you send traces without envhost's client.

        Later traces refer to this one, so you must store it, in the same episode as those.

        Returns:
            The trace as JSON data, or None if no call is waiting.
        """
        offer = self.offer()
        self.stored(offer)
        return offer.trace

    def copy(self) -> "Recorder":
        """Copy the recorder for use in a fork.

        Returns:
            An independent recorder that continues from the same point.
        """
        other = Recorder()
        other._waiting, other._bases, other._stored_at = list(self._waiting), self._bases, self._stored_at
        return other

    def offer(self, held: Mapping[str, float] | None = None) -> "Offer":
        """Build the trace of the waiting calls, but keep them waiting until `stored` is called.

        Sessions call this method. You do not need to.

        Args:
            held: The last step of each episode whose traces the session can refer to, by episode id. If the recorder's
                earlier calls were stored elsewhere, the new trace does not refer to them.

        Returns:
            The trace, with the state that `stored` needs.
        """
        bases, traces = self._bases, []
        if held is not None and self._stored_at and held.get(self._stored_at[0], -1) < self._stored_at[1]:
            bases = Bases()
        for call in list(self._waiting):
            trace, bases = bases.encode(call)
            traces.append(trace)
        return Offer(form.as_json(form.join(traces)) if traces else None, len(traces), bases)

    def stored(self, offer: "Offer", at: tuple[str, int] | None = None) -> None:
        """Mark the calls of an offer as stored. Sessions call this method. You do not need to.

        Args:
            offer: The value that `offer` returned.
            at: The id of the episode and the number of the step with which the trace was stored.
        """
        if offer.calls:
            del self._waiting[: offer.calls]
            self._bases, self._stored_at = offer.bases, at


@dataclass(frozen=True)
class Offer:
    """A trace that has not been stored yet, the number of calls in it, and the bases to use once it is stored."""

    trace: dict[str, Any] | None
    calls: int
    bases: Bases
