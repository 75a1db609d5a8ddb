"""Translates between the journal's records and OpenEnv's data.

The state of a foreign turn is the episode id that the server was given, and a digest of the last action and outcome.
Comparing states shows whether a socket is at the same step as the journal.
"""

import hashlib
import math
import uuid
from typing import Any

import msgspec
from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError


def new_state() -> Raw:
    return Raw(wire.encode([str(uuid.uuid4()), ""]))


def reset_data(spec: wire.Spec, state: Raw) -> dict[str, Any]:
    """Send the task as both `task` and `task_id`. Servers use either name, and ignore keys that they do not know."""
    data: dict[str, Any] = {"seed": spec.seed, "episode_id": msgspec.json.decode(state)[0]}
    options = msgspec.json.decode(spec.options, type=dict[str, Any])
    if spec.task is not None and not options.keys() & {"task", "task_id"}:
        data |= {"task": spec.task, "task_id": spec.task}
    if spec.split != "train":
        data["split"] = spec.split
    return data | options


def turn_of(data: dict[str, Any], before: Raw, action: Raw | None) -> wire.Turn:
    """The outcome of an action, or of the reset. OpenEnv has no score, and a reward that is no number is null."""
    observation = data.get("observation")
    if not isinstance(observation, dict):
        raise EnvhostError("environment_failed", "the server's answer has no observation")
    metadata: dict[str, Any] = {}
    if isinstance(observation.get("metadata"), dict):
        metadata |= observation.pop("metadata")
    if isinstance(data.get("metadata"), dict):
        metadata |= data["metadata"]
    turn = wire.Turn(before, Raw(wire.encode(observation)), metadata=Raw(wire.encode(metadata)))
    if action is not None:
        turn.reward, turn.done = _finite(data.get("reward")), data.get("done") is True
    digest = hashlib.sha256(wire.encode([action, turn])).hexdigest()[:32]
    turn.state = Raw(wire.encode([msgspec.json.decode(before)[0], digest]))
    return turn


def _finite(reward: object) -> float | None:
    try:
        return float(reward) if isinstance(reward, int | float) and math.isfinite(reward) else None
    except OverflowError:
        return None
