"""The request and response bodies of the native API."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from envhost import parsing, wire
from envhost.environment import Split
from envhost.errors import EnvhostError, too_large
from envhost_gateway import limits
from envhost_gateway.episodes import json_parts

SESSION_ID = "[A-Za-z0-9_.:-]{1,128}"
_PRINTABLE = r"^[^\x00-\x1f]*(?!\n)$"
_MAX_ID = 1024
_any = msgspec.json.Decoder()

SessionId = Annotated[str, Meta(pattern=f"^{SESSION_ID}$")]
Name = Annotated[str, Meta(min_length=1, max_length=128)]
Object = Annotated[Raw, Meta(extra_json_schema={"type": "object"})]
Number = Annotated[int, Meta(ge=0, lt=2**53)]
Labels = Annotated[
    dict[
        Annotated[str, Meta(min_length=1, max_length=limits.LABEL_NAME_CHARS, pattern=_PRINTABLE)],
        Annotated[str, Meta(max_length=limits.LABEL_VALUE_CHARS, pattern=_PRINTABLE)],
    ],
    Meta(max_length=limits.LABELS),
]
_Graders = Annotated[list[Name], Meta(max_length=16)]
_StepNumber = Annotated[int, Meta(ge=1, lt=2**53)]
OpSession = Annotated[Name, Meta(description="The id of the session.")]
RequestId = Annotated[
    Name | None, Meta(description="An id of your choice, which makes the request safe to send again.")
]
ExpectedEpisode = Annotated[
    Name | None,
    Meta(
        description="The id of the episode that the request is meant for. The request is refused if the session "
        "is in another episode."
    ),
]
Trace = Annotated[
    Object, Meta(description='What the model saw and said since the last step, such as `{"messages": [...]}`.')
]


class _Body(Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    pass


class ResetBody(_Body, kw_only=True):
    """The scenario of a new episode."""

    task: Annotated[
        Name | None, Meta(description="One of the environment's tasks. By default, the environment chooses.")
    ] = None
    split: Annotated[Split | None, Meta(description="The scenario's split. The default is `train`.")] = None
    seed: Annotated[
        Number | None,
        Meta(
            description="The seed of the scenario. By default, a seed is drawn and recorded. In a task with a data "
            "set, the seed is reduced modulo the size of the split."
        ),
    ] = None
    options: Annotated[
        Object, Meta(description="The environment's own options, which must fit its `schemas.options`.")
    ] = msgspec.field(default_factory=lambda: wire.EMPTY)
    labels: Annotated[Labels | None, Meta(description="Names and values to find the episode by later.")] = None
    graders: Annotated[_Graders | None, Meta(description="The graders to run when the episode ends.")] = None
    request_id: RequestId = None


class CreateBody(ResetBody, kw_only=True):
    """A new session, and the scenario of its first episode."""

    env: Annotated[Name, Meta(description="The name of the environment.")]
    session_id: Annotated[
        SessionId | None,
        Meta(
            description="An id of your choice for the session, which also makes the request safe to send again. By "
            "default, the gateway chooses one."
        ),
    ] = None


class StepBody(_Body, kw_only=True):
    """One action."""

    action: Annotated[Object, Meta(description="The action, which must fit the environment's `schemas.action`.")]
    trace: Trace = msgspec.field(default_factory=Raw)
    step: Annotated[
        _StepNumber | None,
        Meta(
            description="The number that this step will have. With a number, the request is safe to send again. "
            "Without one, the action is applied every time it is sent."
        ),
    ] = None
    episode_id: ExpectedEpisode = None


class TraceBody(_Body, kw_only=True):
    """A trace that is sent without a step."""

    trace: Trace
    episode_id: Annotated[
        Name | None,
        Meta(
            description="The episode that the trace belongs to, even if the session has since been reset. The default"
            " is the current episode."
        ),
    ] = None
    request_id: RequestId = None


class ForkBody(_Body, kw_only=True):
    """Where to fork an episode, and how many times."""

    step: Annotated[
        Number | None, Meta(description="The step that the forks continue from. The default is the latest step.")
    ] = None
    count: Annotated[int, Meta(ge=1, le=limits.FORKS, description="The number of forks to create.")] = 1
    labels: Annotated[Labels | None, Meta(description="Labels for the forks.")] = None
    inherit_labels: Annotated[bool, Meta(description="Whether the forks also have the parent's labels.")] = True
    episode_id: ExpectedEpisode = None
    request_id: RequestId = None


class CreateOp(CreateBody, tag_field="op", tag="create", kw_only=True):
    """Creates a session, like `POST /v1/sessions`."""


class StepOp(StepBody, tag_field="op", tag="step", kw_only=True):
    """Takes a step, like `POST /v1/sessions/{session_id}/step`."""

    session_id: OpSession


class ResetOp(ResetBody, tag_field="op", tag="reset", kw_only=True):
    """Starts a new episode, like `POST /v1/sessions/{session_id}/reset`."""

    session_id: OpSession


class ForkOp(ForkBody, tag_field="op", tag="fork", kw_only=True):
    """Forks a session, like `POST /v1/sessions/{session_id}/fork`."""

    session_id: OpSession


class TraceOp(TraceBody, tag_field="op", tag="trace", kw_only=True):
    """Stores a trace, like `POST /v1/sessions/{session_id}/trace`."""

    session_id: OpSession


class ForfeitOp(_Body, tag_field="op", tag="forfeit", kw_only=True):
    """Reads the reward for giving up, like `GET /v1/sessions/{session_id}/forfeit`."""

    session_id: OpSession


class CloseOp(_Body, tag_field="op", tag="close", kw_only=True):
    """Closes a session, like `DELETE /v1/sessions/{session_id}`."""

    session_id: OpSession
    forfeit: Annotated[
        Annotated[str, Meta(min_length=1, max_length=wire.MAX_CAUSE_CHARS, pattern=_PRINTABLE)] | None,
        Meta(description="Why the agent gave up the episode. Statistics then count the episode as a failure."),
    ] = None


Op = StepOp | CreateOp | ResetOp | ForkOp | TraceOp | ForfeitOp | CloseOp


class BatchBody(_Body, kw_only=True):
    """Several operations in one request."""

    ops: Annotated[list[Op], Meta(description="The operations. The field `op` of each one says which kind it is.")]
    id: Annotated[Any, Meta(description="Any JSON value. The response repeats it.")] = None


class Result(Struct, gc=False):
    """The outcome of a reset or a step."""

    session_id: Annotated[str, Meta(description="The id of the session.")]
    episode_id: Annotated[str, Meta(description="The id of the episode.")]
    step: Annotated[int, Meta(description="The number of the step. The reset is step 0.")]
    observation: Annotated[Object, Meta(description="What the agent sees.")]
    reward: Annotated[float | None, Meta(description="The step's reward. It is null after a reset.")]
    done: Annotated[bool, Meta(description="Whether the episode has ended.")]
    truncated: Annotated[bool, Meta(description="Whether a limit ended the episode.")]
    score: Annotated[float | None, Meta(description="The episode's score from 0 to 1, or null until `done`.")]
    success: Annotated[bool | None, Meta(description="Whether the episode succeeded, or null until `done`.")]
    metadata: Annotated[Object, Meta(description="Additional data from the environment.")]


class Forks(Struct, omit_defaults=True):
    """The sessions that a fork created."""

    sessions: Annotated[list[Result], Meta(description="For each new session, the step that it continues from.")]
    warning: Annotated[str | None, Meta(description="Present if the forks may not match their parent.")] = None


class Forfeit(Struct):
    """The reward for giving up an episode now."""

    reward: Annotated[float, Meta(description="This replaces all of the episode's future rewards.")]


class TraceAdded(Struct):
    """Where a trace was stored."""

    episode_id: Annotated[str, Meta(description="The id of the episode.")]
    step: Annotated[int, Meta(description="The number of the next step, even if the episode has ended.")]


def check_session_id(session_id: str) -> str:
    if not re.fullmatch(SESSION_ID, session_id) or not session_id.strip("."):
        raise EnvhostError("invalid", "session_id: use 1 to 128 letters, digits and any of _ . : -")
    return session_id


def read_id(text: Raw) -> Any:
    """Parse a message's `id`, which its response must repeat."""
    if len(text) > _MAX_ID:
        raise too_large("id", _MAX_ID)
    return parsing.read(_any, text, "id")


def id_of(text: bytes | Raw) -> Any:
    """Return the `id` of a refused message, or None if it cannot be found. The other fields may be malformed."""
    try:
        return next((read_id(value) for name, value in json_parts.fields_of(text) if name == "id"), None)
    except EnvhostError:
        return None


def error_body(error: EnvhostError) -> dict[str, Any]:
    body: dict[str, Any] = {"code": error.code, "message": error.message}
    if error.retry_after is not None:
        body["retry_after"] = error.retry_after
    return {"error": body}
