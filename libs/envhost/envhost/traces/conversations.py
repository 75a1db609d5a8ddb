"""Merges an episode's calls into as few conversations as possible."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from envhost.calls.completions import was_interrupted
from envhost.traces.form import Message
from envhost.traces.reading import Expanded, Traces, decoded, expand


@dataclass(frozen=True)
class Reply:
    """A message that the model produced in a conversation.

    Attributes:
        index: The message's position in the conversation's `messages`.
        step: The step whose trace contains the reply.
        late: Whether the reply came after that step, and no further step followed.
        policy_version: The version of the model's weights, as it was recorded with the call.
        details: The other facts that were recorded with the call.
    """

    index: int
    step: int
    late: bool = False
    policy_version: str | int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Conversation:
    """A sequence of model calls, each of which only appends to the previous one.

    Attributes:
        messages: The messages of the last call, including its reply.
        tools: The tools in the requests, if there were any.
        replies: The messages that the model produced in this conversation. Any other assistant message was only part of
            the prompt. Each reply belongs to exactly one conversation.
        token_ids: The conversation's tokens, if they were requested and are known.
        loss_mask: For each token, 1 if it was sampled in this conversation, and otherwise 0.
        logprobs: For each token, its log-probability, or None if that is unknown.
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
    """The log-probability of each sampled token, by its position."""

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
    """Merge an episode's model calls into conversations.

    A call joins a conversation if it only appends to it. Otherwise it starts a new one. A call is left out if its
    `finish_reason` shows that the provider filtered, broke off or withheld the reply.

    Args:
        traces: Each step's trace, starting with step 0, as in `Episode.traces`.
        tokens: Whether to include token ids, where the calls have them. A call then joins a conversation only if its
            tokens also append to it, which is not the case if the chat template drops earlier reasoning.
        after: A step, such as the one at which a fork began. Replies up to that step count as part of the prompt.

    Yields:
        The conversations, in the order in which they end.

    Raises:
        TraceError: A trace is damaged, refers to something that the episode does not contain, or is too large to read.
            Some conversations may already have been yielded.
    """
    growing: dict[int | None, _ConversationBuilder] = {}
    whole: dict[int | None, bool] = {None: True}
    for found in expand(traces):
        has_tokens = whole[found.number] = tokens and _has_tokens(found, whole[found.base])
        if was_interrupted(found.entry.details.get("finish_reason")):
            if found.base in growing:  # The retry uses this call as its base.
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
    """Return whether all of an entry's tokens are known. For a plain trace, its base's must be known too."""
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
    """Return a message in a form that can be compared. Servers and clients add or drop empty fields."""
    found = {name: value for name, value in message.items() if value not in (None, "", [], {})}
    if isinstance(calls := found.get("tool_calls"), list):  # Only a streamed call has an index.
        found["tool_calls"] = [each | {"index": None} if isinstance(each, dict) else each for each in calls]
    return found
