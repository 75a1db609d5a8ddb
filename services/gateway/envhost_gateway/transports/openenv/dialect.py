"""Translates between OpenEnv's messages and the native ones. The HTTP routes and the socket share this code."""

from typing import Any

import msgspec
from msgspec import Raw

from envhost import parsing, wire
from envhost.environment import SPLITS
from envhost.errors import EnvhostError
from envhost_gateway import limits
from envhost_gateway.episodes import messages, sessions
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.types import SessionRef, StepResult

_MAX_ALIAS = 255
_MAX_IGNORED = 256
_resets = msgspec.json.Decoder(messages.ResetBody)
_fields_of = msgspec.json.Decoder(dict[str, Raw]).decode
_CODES = {
    "unreadable": "INVALID_JSON",
    "invalid": "VALIDATION_ERROR",
    "too_large": "VALIDATION_ERROR",
    "not_found": "SESSION_ERROR",
    "unauthenticated": "SESSION_ERROR",
    "over_quota": "CAPACITY_REACHED",
}


async def reset(core: Core, ref: SessionRef, data: bytes | Raw, may_create: bool) -> tuple[StepResult, dict[str, Any]]:
    """Run a reset from OpenEnv's flat `data` object. Return the result, and metadata that lists any ignored keys."""
    absent = bytes(data).strip() in (b"", b"null")
    fields = {} if absent else parsing.read_object(data, "data", limits.OPTIONS_BYTES)
    alias = fields.pop("episode_id", None)
    if alias is not None and (not isinstance(alias, str) or len(alias) > _MAX_ALIAS):
        raise EnvhostError("invalid", f"episode_id: expected a string of at most {_MAX_ALIAS} characters")
    backend = await core.backends.find(ref.env or "")
    if backend.capabilities.declares_options:
        body, ignored = _declared_options(fields, backend.description.schemas.get("options", {}))
    else:
        body, ignored = _forwarded_options(fields), []
    result = await sessions.reset(core, ref, parsing.read(_resets, wire.encode(body)), alias, may_create)
    return result, {"ignored": ignored} if ignored else {}


def _declared_options(fields: dict[str, Any], schema: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the reset body for an environment that declares its options, and the keys that it does not declare."""
    task, task_id = fields.pop("task", None), fields.pop("task_id", None)
    known = fields if schema.get("additionalProperties") is True else schema.get("properties", {})
    body = {"task": task_id if task is None else task, "split": fields.pop("split", None)}
    body |= {"seed": fields.pop("seed", None), "options": {key: fields[key] for key in fields if key in known}}
    return body, [key[:128] for key in fields if key not in known][:_MAX_IGNORED]


def _forwarded_options(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the reset body for an environment that does not declare its options.

    Every key except `seed` is forwarded as an option. The task and the split are also recorded in the episode, if their
    values are valid for envhost.
    """
    task, split = fields.get("task", fields.get("task_id")), fields.get("split")
    body = {"task": task if isinstance(task, str) and 0 < len(task) <= 128 else None, "seed": fields.pop("seed", None)}
    return body | {"split": split if split in SPLITS else None, "options": fields}


def bare_action(core: Core, env: str, data: Raw) -> bytes | Raw:
    """Remove the `metadata` that OpenEnv's typed clients add to an action, unless the action declares that field."""
    if b'"metadata"' not in bytes(data):
        return data
    backends = core.backends.versions(env)
    if backends and "metadata" in backends[-1].description.action_fields:
        return data
    action = parsing.read_object(data, "action", limits.ACTION_BYTES)
    action.pop("metadata", None)
    return wire.encode(action)


async def state(core: Core, ref: SessionRef) -> dict[str, Any]:
    head, fields = await sessions.progress(core, ref)
    return fields | {"episode_id": head.header.alias or head.header.episode_id, "step_count": head.step}


class _Outcome(msgspec.Struct, gc=False, omit_defaults=True):
    observation: Raw
    reward: float | None
    done: bool
    metadata: Raw
    info: Raw | None = None


def outcome(result: StepResult, extra: dict[str, Any] | None = None, with_info: bool = False) -> _Outcome:
    """Return a result in OpenEnv's format. envhost's metadata keys override the environment's keys of the same name."""
    header, turn = result.header, result.turn
    ours: dict[str, Any] = {"session_id": header.session_id, "episode_id": header.episode_id, "step": result.step}
    if header.alias is not None:
        ours |= {"episode_id": header.alias, "stored_episode_id": header.episode_id}
    # A hosted OpenEnv server's step may have no score. Its own `score` in the metadata is then kept.
    if turn.done and turn.score is not None:
        ours |= {"score": turn.score, "success": turn.success, "truncated": turn.truncated}
    if extra:
        ours |= extra
    metadata = wire.encode(_fields_of(turn.metadata) | ours if len(turn.metadata) > 2 else ours)
    observation = _with_metadata(bytes(turn.observation), metadata)
    return _Outcome(Raw(observation), turn.reward, turn.done, Raw(metadata), Raw(metadata) if with_info else None)


def _with_metadata(observation: bytes, metadata: bytes) -> bytes:
    """Insert the metadata into the observation, where older clients expect it, unless that field already exists."""
    if observation == b"{}":
        return b'{"metadata":%b}' % metadata
    if not observation.startswith(b"{") or (b'"metadata"' in observation and "metadata" in _fields_of(observation)):
        return observation
    return b'{"metadata":%b,%b' % (metadata, observation[1:])


def details(error: EnvhostError) -> list[dict[str, Any]]:
    """Return the problems in a validation error, in the format of Pydantic's errors."""
    problems = (problem.partition(": ") for problem in error.message.split("; "))
    return [{"type": "value_error", "loc": place.split("."), "msg": text} for place, found, text in problems if found]


def error_frame(error: EnvhostError, code: str | None = None) -> bytes:
    """Encode an error for OpenEnv's socket.

    OpenEnv's clients show only `message` and `code`, so the message starts with envhost's own error code.
    """
    data: dict[str, Any] = {"message": str(error), "code": code or _CODES.get(error.code, "EXECUTION_ERROR")}
    data["reason"] = error.code
    if data["code"] == "VALIDATION_ERROR":
        data["errors"] = details(error)
    if error.retry_after is not None:
        data["retry_after"] = error.retry_after
    return wire.encode({"type": "error", "data": data})
