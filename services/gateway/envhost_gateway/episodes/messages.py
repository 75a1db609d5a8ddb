"""The bodies of the native API."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from envhost import parsing, wire
from envhost.environment import Split
from envhost.errors import EnvhostError, too_large
from envhost_gateway import limits
from envhost_gateway.episodes import splitting

SESSION_ID = "[A-Za-z0-9_.:-]{1,128}"
_PRINTABLE = r"^[^\x00-\x1f]*(?!\n)$"
_LONGEST_ID = 1024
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


class _Body(Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    pass


class ResetBody(_Body, kw_only=True):
    """Begins an episode. `options` is an object that fits the environment's `schemas.options`."""

    task: Name | None = None
    split: Split | None = None
    seed: Number | None = None
    options: Object = msgspec.field(default_factory=lambda: wire.EMPTY)
    labels: Labels | None = None
    graders: Annotated[list[Name], Meta(max_length=16)] | None = None
    request_id: Name | None = None


class CreateBody(ResetBody, kw_only=True):
    """Begins a session with a reset."""

    env: Name
    session_id: SessionId | None = None


class StepBody(_Body, kw_only=True):
    """`action` fits the environment's `schemas.action`. `step` is the number that this step will have.

    `trace` is what the model saw and said since the last step, such as `{"messages": [...]}`.
    """

    action: Object
    trace: Object = msgspec.field(default_factory=Raw)
    step: Annotated[int, Meta(ge=1, lt=2**53)] | None = None
    episode_id: Name | None = None


class TraceBody(_Body, kw_only=True):
    """A trace that no step carries. With a `request_id`, sending it again stores nothing more."""

    trace: Object
    episode_id: Name | None = None
    request_id: Name | None = None


class ForkBody(_Body, kw_only=True):
    """`labels` are added to the parent's or, if `inherit_labels` is false, are the fork's only ones."""

    step: Number | None = None
    count: Annotated[int, Meta(ge=1, le=limits.FORKS)] = 1
    labels: Labels | None = None
    inherit_labels: bool = True
    episode_id: Name | None = None
    request_id: Name | None = None


class CreateOp(CreateBody, tag_field="op", tag="create", kw_only=True):
    pass


class StepOp(StepBody, tag_field="op", tag="step", kw_only=True):
    session_id: Name


class ResetOp(ResetBody, tag_field="op", tag="reset", kw_only=True):
    session_id: Name


class ForkOp(ForkBody, tag_field="op", tag="fork", kw_only=True):
    session_id: Name


class TraceOp(TraceBody, tag_field="op", tag="trace", kw_only=True):
    session_id: Name


class ForfeitOp(_Body, tag_field="op", tag="forfeit", kw_only=True):
    session_id: Name


class CloseOp(_Body, tag_field="op", tag="close", kw_only=True):
    """`forfeit` says why the agent gave up the episode."""

    session_id: Name
    forfeit: Annotated[str, Meta(min_length=1, max_length=wire.MAX_CAUSE_CHARS, pattern=_PRINTABLE)] | None = None


Op = StepOp | CreateOp | ResetOp | ForkOp | TraceOp | ForfeitOp | CloseOp


class BatchBody(_Body, kw_only=True):
    """Operations on one session run in their order. `id` is sent back."""

    ops: list[Op]
    id: Any = None


class Result(Struct, gc=False):
    session_id: str
    episode_id: str
    step: int
    observation: Object
    reward: float | None
    done: bool
    truncated: bool
    score: float | None
    success: bool | None
    metadata: Object


class Forks(Struct, omit_defaults=True):
    sessions: list[Result]
    warning: str | None = None


class Forfeit(Struct):
    """What stopping now earns, in place of all the rewards that are still to come."""

    reward: float


class TraceAdded(Struct):
    """`step` is the number that the next step has, or would have had."""

    episode_id: str
    step: int


def check_session_id(session_id: str) -> str:
    if not re.fullmatch(SESSION_ID, session_id) or not session_id.strip("."):
        raise EnvhostError("invalid", "session_id: use 1 to 128 letters, digits and any of _ . : -")
    return session_id


def read_id(text: Raw) -> Any:
    """The `id` that a message's reply must carry."""
    if len(text) > _LONGEST_ID:
        raise too_large("id", _LONGEST_ID)
    return parsing.read(_any, text, "id")


def id_of(text: bytes | Raw) -> Any:
    """The `id` of a message that was refused, if one can be found, also among fields that cannot be read."""
    try:
        return next((read_id(value) for name, value in splitting.fields_of(text) if name == "id"), None)
    except EnvhostError:
        return None


def error_body(error: EnvhostError) -> dict[str, Any]:
    body: dict[str, Any] = {"code": error.code, "message": error.message}
    if error.retry_after is not None:
        body["retry_after"] = error.retry_after
    return {"error": body}
