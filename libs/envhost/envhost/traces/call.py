"""A call to a model, whole: what a recorder takes, and what reading gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    """One request to a model, and its reply. Messages and tools are in OpenAI's chat format.

    Args:
        messages: The request's messages, as they were sent.
        reply: The reply's message, as the server sent it.
        tools: The request's tools, if it had any.
        prompt_token_ids: The whole prompt's tokens, if they are known.
        completion_token_ids: The tokens that were sampled, if they are known.
        logprobs: One for each sampled token. One that is not finite comes back as None.
        policy_version: Names the weights that answered.
        details: Other small facts to keep, such as `model` and `finish_reason`.
        step: Set by reading: the step whose trace holds the call.
        late: Set by reading: the call came after that step, and no step followed it.
    """

    messages: Sequence[Mapping[str, Any]]
    reply: Mapping[str, Any]
    _: KW_ONLY
    tools: Sequence[Mapping[str, Any]] | None = None
    prompt_token_ids: Sequence[int] | None = None
    completion_token_ids: Sequence[int] | None = None
    logprobs: Sequence[float | None] | None = None
    policy_version: str | int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    step: int = field(default=0, compare=False)
    late: bool = field(default=False, compare=False)
