"""A complete call to a model, which `Recorder.record` accepts and `read_calls` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    """One request to a model, and its reply. Messages and tools are in OpenAI's chat format.

    Attributes:
        messages: The request's messages, as they were sent.
        reply: The assistant message that the server returned.
        tools: The request's tools, if it had any.
        prompt_token_ids: The tokens of the whole prompt, if they are known.
        completion_token_ids: The tokens that were sampled, if they are known.
        logprobs: The log-probability of each sampled token. A value that is not finite is stored as None.
        policy_version: A name or a number that identifies the model's weights.
        details: Other small facts to store, such as `model` and `finish_reason`.
        step: The step whose trace contains the call. Only `read_calls` sets this.
        late: Whether the call came after that step, and no further step followed. Only `read_calls` sets this.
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
