"""Rebuilds an episode's calls one at a time. It enforces limits, because a small range can expand to a lot of data."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET

from envhost.traces import form
from envhost.traces.call import Call
from envhost.traces.form import Edit, Entry, Message, Range, Trace, TraceError

CALL_MESSAGES = 100_000
CALL_TOKENS = 4 << 20
CALL_BYTES = 64 << 20
HELD_BYTES = 256 << 20
FREE_BYTES = 64 << 20
GROWTH = 5000
"""An episode's expanded calls may total `FREE_BYTES`, plus this many times the size of its traces."""
_TOKEN_BYTES = 4
_ENTRY_BYTES = 64

Traces = Iterable[Mapping[str, Any] | None]
T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """A call's prompt and reply. The messages are kept as JSON bytes, which are quick to measure and to compare."""

    messages: tuple[bytes, ...] = ()
    tools: bytes = b"null"
    tokens: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return sum(map(len, self.messages)) + len(self.tools) + _TOKEN_BYTES * len(self.tokens)


@dataclass(frozen=True)
class Expanded:
    """An entry with its full context. `mask` and `logprobs` cover only the entry's new tokens."""

    number: int
    base: int | None
    last_use: int
    """The number of the last entry that uses this one as its base."""
    step: int
    entry: Entry
    context: Context
    mask: Sequence[int]
    logprobs: Sequence[float | None]

    def replies(self) -> list[int]:
        """Return the indexes of the messages that the model produced in this entry."""
        messages = self.context.messages
        if self.entry.id:
            return [len(messages) - 1]
        new = range(len(messages) - self.entry.new_messages, len(messages))
        return [index for index in new if _is_reply(msgspec.json.decode(messages[index]))]

    def spans(self) -> list[Range]:
        """Return the ranges of the context's tokens that were sampled in this entry."""
        end = len(self.context.tokens)
        if self.entry.id:
            return [] if self.entry.completion is None else [(end - self.entry.completion, end)]
        found, position = [], end - len(self.mask)
        for sampled, run in itertools.groupby(self.mask):
            start, position = position, position + len(list(run))
            if sampled:
                found.append((start, position))
        return found


def _is_reply(message: Message) -> bool:
    return message.get("role") == "assistant" and message.get("weight") != 0


def read_calls(traces: Traces) -> Iterator[Call]:
    """Rebuild the model calls of an episode, exactly as they were made.

    In a plain trace, each assistant message counts as one call. Those calls have token ids only if the loss mask
    contains one run of sampled tokens for each of them.

    Args:
        traces: Each step's trace, starting with step 0, as in `Episode.traces`.

    Yields:
        The calls, in the order in which they were recorded.

    Raises:
        TraceError: A trace is damaged, refers to something that the episode does not contain, or is too large to read.
    """
    for found in expand(traces):
        entry, context, replies, spans = found.entry, found.context, found.replies(), found.spans()
        for position, index in enumerate(replies):
            prompt, completion, logprobs = None, None, entry.logprobs if len(replies) == 1 else None
            if len(spans) == len(replies):
                start, stop = spans[position]
                first_new = len(context.tokens) - len(found.mask)
                prompt, completion = list(context.tokens[:start]), list(context.tokens[start:stop])
                given = list(found.logprobs[start - first_new : stop - first_new])
                logprobs = given if any(each is not None for each in given) else None
            elif entry.id:
                prompt = list(context.tokens)
            *messages, reply = decoded(context.messages[: index + 1])
            yield Call(
                messages,
                reply,
                tools=msgspec.json.decode(context.tools),
                prompt_token_ids=None if entry.prompt is None else prompt,
                completion_token_ids=completion,
                logprobs=logprobs,
                policy_version=entry.policy_version,
                details=entry.details,
                step=found.step,
                late=entry.late,
            )


def decoded(messages: Iterable[bytes]) -> list[Message]:
    found: list[Message] = msgspec.json.decode(b"[%b]" % b",".join(messages))
    return found


def expand(traces: Traces) -> Iterator[Expanded]:
    """Yield each entry with its context. An earlier context stays in memory only while a later entry needs it."""
    parts = list(_parts(traces))
    bases = _bases(parts)
    last_use = {base: number for number, base in enumerate(bases)}
    held, held_bytes, allowance = dict[int, Context](), 0, FREE_BYTES
    for number, ((step, entry, new), base) in enumerate(zip(parts, bases, strict=True)):
        try:
            context = context_of(entry, new, Context() if base is None else held[base])
        except TraceError as error:
            raise TraceError(f"the trace of step {step} {error.message}") from None
        found = Expanded(
            number, base, last_use.get(number, number), step, entry, context, new.mask(), new.aligned_logprobs()
        )
        if base is not None and last_use[base] == number:
            held_bytes -= held.pop(base).size
        if number in last_use:
            held[number], held_bytes = context, held_bytes + context.size
        allowance += GROWTH * (len(msgspec.json.encode((new.messages, new.token_ids, entry))) + _ENTRY_BYTES)
        allowance -= context.size * max(1, len(found.replies()))
        if held_bytes > HELD_BYTES or allowance < 0:
            raise TraceError(f"the traces up to step {step} expand to far more than they hold, and are not read")
        yield found


def _parts(traces: Traces) -> Iterator[tuple[int, Entry, Trace]]:
    """Yield each entry with its step and its share of the new items. A call that was stored twice is yielded once."""
    seen = set[str | None]()
    for step, value in enumerate(traces):
        if value is None:
            continue
        if value.get("damaged"):
            raise TraceError(f"the stored trace of step {step} is damaged")
        trace, message, token = form.parse(value), 0, 0
        tokens, mask, logprobs = trace.token_ids or [], trace.mask(), trace.aligned_logprobs()
        for entry in trace.entries():
            messages = slice(message, message := message + entry.new_messages)
            own = slice(token, token := token + entry.new_tokens)
            if entry.id is None or entry.id not in seen:
                seen.add(entry.id)
                new = Trace(messages=trace.messages[messages], token_ids=tokens[own], loss_mask=mask[own])
                new.logprobs = list(logprobs[own])
                yield step, entry, new


def _bases(parts: Sequence[tuple[int, Entry, Trace]]) -> list[int | None]:
    """Return the number of each entry's base. A plain trace continues the last entry not from the model proxy."""
    numbers, bases, latest = dict[str | None, int](), list[int | None](), None
    for number, (step, entry, _) in enumerate(parts):
        if entry.base and entry.base not in numbers:
            raise TraceError(f"the trace of step {step} builds on call {entry.base}, which this episode does not hold")
        bases.append(latest if entry.id is None else numbers[entry.base] if entry.base else None)
        numbers[entry.id] = number
        latest = latest if entry.proxied else number
    return bases


def context_of(entry: Entry, new: Trace, base: Context) -> Context:
    messages: list[int | Range | Edit] = entry.messages
    tokens: list[int | Range] = [*(entry.prompt or ()), entry.completion or 0]
    if entry.id is None:
        all_tokens = [(0, len(base.tokens))] if entry.keep is None else []
        messages = [*([(0, len(base.messages))] if entry.keep is None else entry.keep), *messages]
        tokens = [*(all_tokens if entry.keep_tokens is None else entry.keep_tokens), *tokens]
    context = Context(
        _assemble(messages, base.messages, map(msgspec.json.encode, new.messages), "messages", CALL_MESSAGES),
        base.tools if entry.tools is UNSET else msgspec.json.encode(entry.tools),
        _assemble(tokens, base.tokens, iter(new.token_ids or ()), "tokens", CALL_TOKENS),
    )
    _require_within(context.size, CALL_BYTES, "bytes")
    return context


def _assemble(pieces: Iterable[Any], base: Sequence[T], new: Iterator[T], what: str, most: int) -> tuple[T, ...]:
    found, edited_bytes = list[Any](), 0
    for piece in pieces:
        if isinstance(piece, int):
            found += itertools.islice(new, piece)
        elif isinstance(piece, Edit):
            original: Any = _copy(base, (piece.of, piece.of + 1), what)[0]
            found.append(_edited(original, piece))
            _require_within(edited_bytes := edited_bytes + len(original) + len(found[-1]), 2 * CALL_BYTES, "bytes")
        else:
            found += _copy(base, piece, what)
        _require_within(len(found), most, what)
    return tuple(found)


def _edited(original: bytes, edit: Edit) -> bytes:
    message = msgspec.json.decode(original)
    if not isinstance(text := message.get("content"), str):
        raise TraceError(f"edits message {edit.of}, whose content is not text")
    length = sum(len(each) if isinstance(each, str) else max(0, each[1] - each[0]) for each in edit.content)
    _require_within(length, CALL_BYTES, "bytes")
    parts = (each if isinstance(each, str) else str(_copy(text, each, "characters")) for each in edit.content)
    return msgspec.json.encode(message | {"content": "".join(parts)})


def _copy(base: Sequence[T], span: Range, what: str) -> Sequence[T]:
    if span[1] > len(base):
        raise TraceError(f"refers to {what} {span[0]} to {span[1]}, of {len(base)}")
    return base[span[0] : span[1]]


def _require_within(amount: int, most: int, what: str) -> None:
    if amount > most:
        raise TraceError(f"has a call of more than {most:,} {what}")
