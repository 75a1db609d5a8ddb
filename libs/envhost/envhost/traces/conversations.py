"""Gathers an episode's calls into the fewest conversations that hold them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from envhost.calls.completions import is_broken_off
from envhost.traces.form import Message
from envhost.traces.reading import Expanded, Traces, decoded, expand


@dataclass(frozen=True)
class Reply:
    """A message that the model produced, at `index` in its conversation. The other fields are those of its `Call`."""

    index: int
    step: int
    late: bool = False
    policy_version: str | int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Conversation:
    """Calls of which each only extends the one before. Each reply is in the `replies` of just one conversation.

    Other assistant's messages merely stood in the prompt. `token_ids`, `loss_mask` and `logprobs` have the same length.
    The mask is 1 for the tokens that were sampled in this conversation, and `logprobs` is None wherever none is known.
    """

    messages: list[Message]
    tools: list[Message] | None
    replies: list[Reply]
    token_ids: list[int] | None = None
    loss_mask: list[int] | None = None
    logprobs: list[float | None] | None = None


@dataclass
class _ConversationBuilder:
    last: Expanded
    has_tokens: bool
    replies: list[Reply] = field(default_factory=list)
    sampled: dict[int, float | None] = field(default_factory=dict)
    """The log-probability at each position that was sampled."""

    def add(self, found: Expanded, is_own: bool) -> None:
        self.last, entry = found, found.entry
        if not is_own:
            return
        self.replies += [
            Reply(at, found.step, entry.late, entry.policy_version, entry.details) for at in found.replies()
        ]
        first_new = len(found.context.tokens) - len(found.mask)
        for start, stop in found.spans() if self.has_tokens else ():
            self.sampled.update(enumerate(found.logprobs[start - first_new : stop - first_new], start))

    def finished(self) -> Conversation:
        context = self.last.context
        said = decoded(context.messages), msgspec.json.decode(context.tools), self.replies
        if not self.has_tokens:
            return Conversation(*said)
        mask, logprobs = [0] * len(context.tokens), list[float | None]([None]) * len(context.tokens)
        for position, logprob in self.sampled.items():
            mask[position], logprobs[position] = 1, logprob
        return Conversation(*said, list(context.tokens), mask, logprobs)


def read_conversations(traces: Traces, *, tokens: bool = False, after: int | None = None) -> Iterator[Conversation]:
    """The conversations in an episode's traces, which are given as to `read_calls`, in the order in which they end.

    With `tokens`, a call joins a conversation only if its tokens extend it too, which they do not if the chat template
    drops earlier reasoning. A conversation then has `token_ids` if its calls do. Without `tokens`, none has them.
    With `after`, such as a fork's first step, what the model said up to that step counts as part of the prompt.
    A call whose `finish_reason` says that the provider ended or withheld its reply is left out.

    Raises:
        TraceError: As `read_calls`. Some conversations may have been given by then.
    """
    growing: dict[int | None, _ConversationBuilder] = {}
    whole: dict[int | None, bool] = {None: True}
    for found in expand(traces):
        has_tokens = whole[found.number] = tokens and _has_tokens(found, whole[found.base])
        if is_broken_off(found.entry.details.get("finish_reason")):
            if found.base in growing:  # The next try builds on this call.
                growing[found.number] = growing.pop(found.base)
            continue
        for number in (found.base, found.number - 1):
            if (before := growing.get(number)) and before.has_tokens == has_tokens and _extends(before, found):
                conversation = growing.pop(number)
                break
        else:
            conversation = _ConversationBuilder(found, has_tokens)
        conversation.add(found, is_own=after is None or found.step > after or found.entry.late)
        for number in (found.base, found.number - 1):
            if number in growing and growing[number].last.last_use <= found.number:
                yield growing.pop(number).finished()
        growing[found.number] = conversation
    for conversation in growing.values():
        yield conversation.finished()


def _has_tokens(found: Expanded, base_has_them: bool) -> bool:
    """A plain trace's tokens are whole only if those that it continues are."""
    entry = found.entry
    if entry.id:
        return entry.prompt is not None and entry.completion is not None
    begins_anew = entry.keep is not None and not entry.keep_tokens
    return entry.prompt is not None and (base_has_them or begins_anew)


def _extends(conversation: _ConversationBuilder, found: Expanded) -> bool:
    old, new = conversation.last.context, found.context
    first_reply = min(found.replies(), default=len(new.messages))
    if old.tools != new.tools or first_reply < len(old.messages):
        return False
    if conversation.has_tokens:
        first_sampled = min((start for start, _ in found.spans()), default=len(new.tokens))
        if first_sampled < len(old.tokens) or new.tokens[: len(old.tokens)] != old.tokens:
            return False
    changed = (decoded(pair) for pair in zip(old.messages, new.messages, strict=False) if pair[0] != pair[1])
    return all(comparable(was) == comparable(now) for was, now in changed)


def comparable(message: Message) -> Message:
    """What to compare of a message. Servers and clients add or drop empty fields, such as `refusal: null`."""
    found = {name: value for name, value in message.items() if value not in (None, "", [], {})}
    if isinstance(calls := found.get("tool_calls"), list):  # Only a streamed call has an index.
        found["tool_calls"] = [each | {"index": None} if isinstance(each, dict) else each for each in calls]
    return found
