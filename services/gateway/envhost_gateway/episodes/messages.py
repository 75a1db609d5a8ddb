"""The bodies of the native API, and the reading of JSON that nobody has checked yet."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from envhost import wire
from envhost.environment import Split
from envhost.errors import EnvhostError
from envhost_gateway import limits

_ID = "[A-Za-z0-9_.:-]{1,128}"
_PRINTABLE = r"^[^\x00-\x1f]*(?!\n)$"
_SHORT_ACTION_BYTES = 128
_MOST_KEPT_ACTIONS = 4096

SessionId = Annotated[str, Meta(pattern=f"^{_ID}$")]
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


class Reset(_Body, kw_only=True):
    """Begins an episode. `options` is an object that fits the environment's `schemas.options`."""

    task: Name | None = None
    split: Split | None = None
    seed: Number | None = None
    options: Object = msgspec.field(default_factory=lambda: wire.EMPTY)
    labels: Labels | None = None
    graders: Annotated[list[Name], Meta(max_length=16)] | None = None
    request_id: Name | None = None


class Create(Reset, kw_only=True):
    """Begins a session with a reset."""

    env: Name
    session_id: SessionId | None = None


class Step(_Body, kw_only=True):
    """`action` fits the environment's `schemas.action`. `step` is the number that this step will have."""

    action: Object
    step: Annotated[int, Meta(ge=1, lt=2**53)] | None = None
    episode_id: Name | None = None


class Fork(_Body, kw_only=True):
    """`labels` are added to the parent's."""

    step: Number | None = None
    count: Annotated[int, Meta(ge=1, le=limits.FORKS)] = 1
    labels: Labels | None = None
    episode_id: Name | None = None
    request_id: Name | None = None


class CreateOp(Create, tag_field="op", tag="create", kw_only=True):
    pass


class StepOp(Step, tag_field="op", tag="step", kw_only=True):
    session_id: Name


class ResetOp(Reset, tag_field="op", tag="reset", kw_only=True):
    session_id: Name


class ForkOp(Fork, tag_field="op", tag="fork", kw_only=True):
    session_id: Name


class CloseOp(_Body, tag_field="op", tag="close", kw_only=True):
    session_id: Name


Op = StepOp | CreateOp | ResetOp | ForkOp | CloseOp


class Batch(_Body, kw_only=True):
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


T = TypeVar("T")
_objects = msgspec.json.Decoder(dict[str, Any])
_PLACE = re.compile(r"(.*) - at `(?:key` in `)?\$\.?(.*)`", re.DOTALL)


def read(decoder: msgspec.json.Decoder[T], text: bytes | Raw, root: str = "") -> T:
    """Decode, or raise the API's error for what is wrong. `root` names the field that `text` is."""
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        placed = _PLACE.fullmatch(str(error))
        problem, place = placed.groups() if placed else (str(error), "")
        field = ".".join(filter(None, (root, place)))
        raise EnvhostError("invalid", f"{field or 'body'}: {problem}"[:1000]) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise EnvhostError("unreadable", f"{root or 'the body'} is not JSON in UTF-8: {error}"[:1000]) from None
    except RecursionError:
        raise limits.too_large(f"the nesting of {root or 'the body'}", limits.DEPTH, "levels") from None


def read_object(text: bytes | Raw, name: str, most_bytes: int) -> dict[str, Any]:
    """Decode an object of any shape, within the limits on size and depth."""
    if len(text) <= 2 * limits.DEPTH:
        return read(_objects, text, name)
    if len(text) > most_bytes:
        raise limits.too_large(name, most_bytes)
    text = bytes(text)
    containers = text.count(b"[") + text.count(b"{")
    if containers > limits.CONTAINERS:
        raise limits.too_large(name, limits.CONTAINERS, "opening brackets")
    value = read(_objects, text, name)
    if containers > limits.DEPTH and _is_too_deep(value):
        raise limits.too_large(f"the nesting of {name}", limits.DEPTH, "levels")
    return value


def _is_too_deep(value: dict[str, Any]) -> bool:
    level: list[Any] = [value]
    for _ in range(limits.DEPTH):
        inner = (item for each in level for item in (each.values() if type(each) is dict else each))
        level = [item for item in inner if type(item) in (dict, list)]
    return bool(level)


class _CheckedActions(dict[bytes, Raw]):
    """Gives an action's shortest form, or raises unless it is an object within the limits. It keeps the short ones."""

    def __missing__(self, text: bytes) -> Raw:
        action = Raw(wire.encode(read_object(text, "action", limits.ACTION_BYTES)))
        if len(text) <= _SHORT_ACTION_BYTES:
            if len(self) >= _MOST_KEPT_ACTIONS:
                self.clear()
            self[text] = action
        return action


checked_actions = _CheckedActions()


def check_session_id(session_id: str) -> str:
    if not re.fullmatch(_ID, session_id) or not session_id.strip("."):
        raise EnvhostError("invalid", "session_id: use 1 to 128 letters, digits and any of _ . : -")
    return session_id


def error_body(error: EnvhostError) -> dict[str, Any]:
    body: dict[str, Any] = {"code": error.code, "message": error.message}
    if error.retry_after is not None:
        body["retry_after"] = error.retry_after
    return {"error": body}
