"""Translates between OpenEnv's messages and ours, the same way for HTTP and the socket."""

from typing import Any

import msgspec
from msgspec import Raw

from envhost import wire
from envhost.environment import SPLITS
from envhost.errors import EnvhostError
from envhost_backends.proxy.backend import ForeignPool
from envhost_gateway import limits
from envhost_gateway.episodes import messages, sessions
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.cursors import Moment, Ref

_LONGEST_ALIAS = 255
_MOST_IGNORED = 256
_resets = msgspec.json.Decoder(messages.Reset)
_CODES = {
    "unreadable": "INVALID_JSON",
    "invalid": "VALIDATION_ERROR",
    "too_large": "VALIDATION_ERROR",
    "not_found": "SESSION_ERROR",
    "unauthenticated": "SESSION_ERROR",
    "over_quota": "CAPACITY_REACHED",
}


async def reset(core: Core, ref: Ref, data: bytes | Raw, may_create: bool) -> tuple[Moment, dict[str, Any]]:
    """Reset from OpenEnv's flat data. Also returns the metadata to add: the keys that were ignored."""
    absent = bytes(data).strip() in (b"", b"null")
    fields = {} if absent else messages.read_object(data, "data", limits.OPTIONS_BYTES)
    alias = fields.pop("episode_id", None)
    if alias is not None and (not isinstance(alias, str) or len(alias) > _LONGEST_ALIAS):
        raise EnvhostError("invalid", f"episode_id: expected a string of at most {_LONGEST_ALIAS} characters")
    pool = await core.fleet.pool(ref.env or "")
    if isinstance(pool, ForeignPool):
        body, ignored = _passed_on(fields), list[str]()
    else:
        body, ignored = _sorted_out(fields, pool.description.schemas.get("options", {}))
    moment = await sessions.reset(core, ref, messages.read(_resets, wire.encode(body)), alias, may_create)
    return moment, {"ignored": ignored} if ignored else {}


def _sorted_out(fields: dict[str, Any], schema: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    task, task_id = fields.pop("task", None), fields.pop("task_id", None)
    known = fields if schema.get("additionalProperties") is True else schema.get("properties", {})
    body = {"task": task_id if task is None else task, "split": fields.pop("split", None)}
    body |= {"seed": fields.pop("seed", None), "options": {key: fields[key] for key in fields if key in known}}
    return body, [key[:128] for key in fields if key not in known][:_MOST_IGNORED]


def _passed_on(fields: dict[str, Any]) -> dict[str, Any]:
    """A foreign server gets the keys as they came. Its task and split are recorded too, if they look like ours."""
    task, split = fields.get("task", fields.get("task_id")), fields.get("split")
    body = {"task": task if isinstance(task, str) and 0 < len(task) <= 128 else None, "seed": fields.pop("seed", None)}
    return body | {"split": split if split in SPLITS else None, "options": fields}


def bare_action(core: Core, env: str, data: Raw) -> bytes | Raw:
    """The action without the `metadata` that OpenEnv's typed clients add, unless it is one of the action's fields."""
    if b'"metadata"' not in bytes(data):
        return data
    pools = core.fleet.versions(env)
    if pools and "metadata" in pools[-1].description.schemas.get("action", {}).get("properties", {}):
        return data
    action = messages.read_object(data, "action", limits.ACTION_BYTES)
    action.pop("metadata", None)
    return wire.encode(action)


async def state(core: Core, ref: Ref) -> dict[str, Any]:
    head, fields = await sessions.progress(core, ref)
    return fields | {"episode_id": head.header.alias or head.header.episode_id, "step_count": head.step}


class _Outcome(msgspec.Struct, gc=False, omit_defaults=True):
    observation: Raw
    reward: float | None
    done: bool
    metadata: Raw
    info: Raw | None = None


class _Position(msgspec.Struct, gc=False):
    session_id: str
    episode_id: str
    step: int


def outcome(moment: Moment, extra: dict[str, Any] | None = None, with_info: bool = False) -> _Outcome:
    """OpenEnv's result."""
    observation, metadata = map(Raw, _with_metadata(moment, extra))
    return _Outcome(observation, moment.turn.reward, moment.turn.done, metadata, metadata if with_info else None)


def observation_frame(moment: Moment) -> bytes:
    """The same result as a message on the socket, put together from bytes because nearly every step needs it."""
    header, turn = moment.header, moment.turn
    if turn.done or header.alias is not None or len(turn.observation) <= 2:
        return wire.encode({"type": "observation", "data": outcome(moment)})
    metadata = wire.encode(_Position(header.session_id, header.episode_id, moment.step))
    if len(turn.metadata) > 2:
        metadata = _joined(bytes(turn.metadata), metadata)
    return b"".join((
        b'{"type":"observation","data":{"observation":{"metadata":', metadata, b",", memoryview(turn.observation)[1:],
        b',"reward":', wire.encode(turn.reward), b',"done":false,"metadata":', metadata, b"}}",
    ))  # fmt: skip


def _with_metadata(moment: Moment, extra: dict[str, Any] | None) -> tuple[bytes, bytes]:
    """The observation and the metadata. The metadata is inside the observation too, where older clients look."""
    header, turn = moment.header, moment.turn
    ours: dict[str, Any] = {"session_id": header.session_id, "episode_id": header.episode_id, "step": moment.step}
    if header.alias is not None:
        ours |= {"episode_id": header.alias, "stored_episode_id": header.episode_id}
    if turn.done and turn.score is not None:  # A foreign server has none, and its metadata may have its own.
        ours |= {"score": turn.score, "success": turn.success, "truncated": turn.truncated}
    metadata = wire.encode(ours | extra if extra else ours)
    if len(turn.metadata) > 2:
        metadata = _joined(bytes(turn.metadata), metadata)
    fields = bytes(turn.observation)
    return b'{"metadata":%b%b%b' % (metadata, b"," if len(fields) > 2 else b"", fields[1:]), metadata


def _joined(first: bytes, second: bytes) -> bytes:
    """Two encoded objects as one, without decoding either. The second is never empty."""
    return b"%b,%b" % (first[:-1], second[1:]) if first.startswith(b'{"') else second


def details(error: EnvhostError) -> list[dict[str, Any]]:
    """A refusal's problems, shaped as Pydantic's are."""
    problems = (problem.partition(": ") for problem in error.message.split("; "))
    return [{"type": "value_error", "loc": place.split("."), "msg": text} for place, found, text in problems if found]


def error_frame(error: EnvhostError, code: str | None = None) -> bytes:
    """OpenEnv's clients show only `message` and `code`, so the message starts with our own code."""
    data: dict[str, Any] = {"message": str(error), "code": code or _CODES.get(error.code, "EXECUTION_ERROR")}
    data["reason"] = error.code
    if data["code"] == "VALIDATION_ERROR":
        data["errors"] = details(error)
    if error.retry_after is not None:
        data["retry_after"] = error.retry_after
    return wire.encode({"type": "error", "data": data})
