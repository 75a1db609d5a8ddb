"""The format in which a trace is sent and stored, and the checks that can be made on a single trace.

`messages` and `token_ids` contain only what is new. `calls` describes how to rebuild each call from those items, and
from ranges of an earlier call. A trace without `calls` is a plain trace, which simply continues the conversation.

docs/reference/traces.md describes the format.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from envhost.errors import EnvhostError

Message = dict[str, Any]
Count = Annotated[int, Meta(ge=0, lt=2**32)]
Range = tuple[Count, Count]
CallId = Annotated[str, Meta(min_length=1, max_length=64)]
Version = Annotated[str, Meta(max_length=1024)] | Annotated[int, Meta(gt=-(2**53), lt=2**53)] | None


class TraceError(EnvhostError):
    """A trace is inconsistent, refers to something that its episode does not contain, or is too large to read.

    This is an `EnvhostError` with the code `invalid`.

    Args:
        message: What is wrong, with the field or the step at fault.
    """

    def __init__(self, message: str) -> None:
        super().__init__("invalid", message)


class _Part(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Edit(_Part, kw_only=True):
    """A copy of the base's message at index `of`, whose `content` mixes new text with ranges of the original's."""

    of: Count
    content: list[str | Range]


class Entry(_Part, kw_only=True):
    """One call or, if it has no `id`, a plain trace that was joined with other traces.

    In `messages` and `prompt`, a number takes that many of the trace's new items, and a range copies items from the
    call named `base`. The last message is the reply. `completion` is the number of new tokens that follow the prompt.
    """

    id: CallId | None = None
    base: CallId | None = None
    messages: list[int | Range | Edit]  # msgspec 0.23 crashes on a union of a `Count` and a tuple.
    tools: list[Message] | UnsetType | None = UNSET
    prompt: list[int | Range] | None = None
    completion: Count | None = None
    logprobs: list[float | None] | None = None
    """The log-probabilities of a completion whose token ids are unknown."""
    keep: list[Range] | None = None
    keep_tokens: list[Range] | None = None
    policy_version: Version = None
    details: dict[str, Any] = {}
    proxied: bool = False
    late: bool = False

    @property
    def new_messages(self) -> int:
        return sum(piece for piece in self.messages if isinstance(piece, int))

    @property
    def new_tokens(self) -> int:
        return sum(piece for piece in self.prompt or () if isinstance(piece, int)) + (self.completion or 0)


class Trace(_Part, kw_only=True):
    """What the model saw and said since the last step."""

    messages: list[Message]
    token_ids: list[Count] | None = None
    loss_mask: list[Annotated[int, Meta(ge=0, le=1)] | bool] | None = None
    logprobs: list[float | None] | None = None
    policy_version: Version = None
    tools: list[Message] | UnsetType | None = UNSET
    keep: list[Range] | None = None
    keep_tokens: list[Range] | None = None
    calls: list[Entry] | None = None

    def entries(self) -> list[Entry]:
        if self.calls is not None:
            return self.calls
        prompt: list[int | Range] | None = None if self.token_ids is None else [len(self.token_ids)]
        said = Entry(messages=[len(self.messages)], prompt=prompt, tools=self.tools, policy_version=self.policy_version)
        said.keep, said.keep_tokens = self.keep, self.keep_tokens
        said.logprobs = None if self.token_ids else self.logprobs
        return [said]

    def mask(self) -> list[int]:
        """Return a mask value for each token. Without a `loss_mask`, no token counts as sampled."""
        return [0] * len(self.token_ids or ()) if self.loss_mask is None else list(map(int, self.loss_mask))

    def aligned_logprobs(self) -> Sequence[float | None]:
        """Return a log-probability for each token, even if the trace lists them only for the sampled tokens."""
        if self.logprobs is not None and len(self.logprobs) == len(self.token_ids or ()):
            return self.logprobs
        given = iter(self.logprobs or ())
        return [next(given, None) if sampled else None for sampled in self.mask()]


def parse(value: Any) -> Trace:
    """Validate JSON data as a trace, or raise `TraceError`."""
    try:
        trace = msgspec.convert(value, Trace)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise TraceError(f"trace{place.rstrip('`')}: {problem}"[:1000]) from None
    for problem in _problems(trace):
        raise TraceError(f"trace.{problem}")
    return trace


def _problems(trace: Trace) -> Iterator[str]:
    tokens = len(trace.token_ids or ())
    for index, message in enumerate(trace.messages):
        if trace.calls is None and not isinstance(message.get("role"), str):
            yield f"messages[{index}]: it needs a `role`, such as user or assistant"
    if trace.loss_mask is not None and len(trace.loss_mask) != tokens:
        yield f"loss_mask: it has {len(trace.loss_mask)} values for {tokens} token_ids"
    if trace.logprobs is not None and len(trace.logprobs) not in (tokens, sum(trace.mask())) and tokens:
        yield f"logprobs: it has {len(trace.logprobs)} values for {tokens} token_ids ({sum(trace.mask())} sampled)"
    if trace.calls is not None:
        if (trace.keep, trace.keep_tokens, trace.tools) != (None, None, UNSET):
            yield "calls: with it, keep, keep_tokens and tools belong in each call"
        taken = sum(each.new_messages for each in trace.calls), sum(each.new_tokens for each in trace.calls)
        if taken != (len(trace.messages), tokens):
            yield f"calls: they take {taken[0]} messages and {taken[1]} tokens, of {len(trace.messages)} and {tokens}"
    for entry in trace.entries():
        pieces = (*entry.messages, *(entry.prompt or ()))
        if any(isinstance(piece, int) and piece < 0 for piece in pieces):
            yield "calls: a call takes a negative number of items"
        copied = [piece for piece in pieces if not isinstance(piece, int)]
        if copied and not (entry.id and entry.base):
            yield "calls: a call that copies from an earlier one needs an id and a base"
        if entry.id and not (entry.messages and isinstance(entry.messages[-1], int) and entry.messages[-1]):
            yield f"calls: call {entry.id} must end with a new message, its reply"
        for piece in (*copied, *(entry.keep or ()), *(entry.keep_tokens or ())):
            if isinstance(piece, tuple) and piece[0] > piece[1]:
                yield f"{'calls' if trace.calls else 'keep'}: the range {list(piece)} ends before it starts"


def join(traces: Iterable[Trace]) -> Trace:
    """Return a single trace that is equivalent to these traces in order."""
    messages, entries = list[Message](), list[Entry]()
    tokens, mask, logprobs = list[int](), list[int](), list[float | None]()
    for trace in traces:
        messages += trace.messages
        entries += trace.entries()
        tokens += trace.token_ids or ()
        mask += trace.mask()
        logprobs += trace.aligned_logprobs()
    joined = Trace(messages=messages, calls=entries)
    if tokens:
        joined.token_ids, joined.loss_mask = tokens, mask
        joined.logprobs = logprobs if any(each is not None for each in logprobs) else None
    if len(versions := {each.policy_version for each in entries}) == 1:
        joined.policy_version = versions.pop()
    return joined


def as_late(trace: Trace) -> Trace:
    """Return a copy of the trace that is marked as late, which means that no step followed it."""
    late = join([trace])
    late.calls = [msgspec.structs.replace(each, late=True) for each in late.entries()]
    return late


def as_json(trace: Trace) -> dict[str, Any]:
    found: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(trace))
    return found


def cleaned(value: Any) -> Any:
    """Return a copy as plain JSON data. An unpaired surrogate becomes U+FFFD, and a non-finite number becomes None.

    Models and their servers occasionally produce both, and neither should stop a training job.
    """
    try:
        text = json.dumps(value, default=_plain, ensure_ascii=False)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return json.loads(text, parse_constant=lambda _: None, parse_float=_finite)
    except (TypeError, ValueError, RecursionError) as error:
        raise TraceError(f"trace: it cannot be written as JSON: {error}") from None


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # This is how the `openai` package serialises its own objects.
        return value.model_dump(mode="json", exclude_unset=True)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"it holds a {type(value).__name__}")
