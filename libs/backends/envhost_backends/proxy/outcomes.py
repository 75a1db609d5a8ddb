"""Translates between the journal's records and OpenEnv's data.

The state of a foreign turn contains the episode id that was sent to the server, a digest of the last action and outcome
and, if the environment has a score, the summed reward. Comparing states shows whether a socket is at the same step as
the journal.
"""

import hashlib
import math
import uuid
from typing import Any

import msgspec
from msgspec import Raw

from envhost import wire
from envhost.errors import EnvhostError
from envhost_backends.proxy.registry import Source

UNVERIFIED_REPLAY = "envhost.unverified_replay"
"""The metadata key that marks a step whose episode was restored by a replay on a non-deterministic server."""
_LARGEST = 1e300


def new_state() -> Raw:
    return Raw(wire.encode([str(uuid.uuid4()), ""]))


def reset_data(spec: wire.Spec, state: Raw) -> dict[str, Any]:
    """Build a reset's data. The task is sent as `task` and `task_id`: servers use either, and ignore unknown keys."""
    data: dict[str, Any] = {"seed": spec.seed, "episode_id": msgspec.json.decode(state)[0]}
    options = msgspec.json.decode(spec.options, type=dict[str, Any])
    if spec.task is not None and not options.keys() & {"task", "task_id"}:
        data |= {"task": spec.task, "task_id": spec.task}
    if spec.split != "train":
        data["split"] = spec.split
    return data | options


def turn_of(source: Source, data: dict[str, Any], before: Raw, action: Raw | None = None, number: int = 0) -> wire.Turn:
    """Convert the server's reply to step `number`, or to the reset, into a `Turn`.

    A non-numeric reward becomes null.
    """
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
    if number == source.max_steps and not turn.done:
        turn.done = turn.truncated = True
    episode_id, _, *total = msgspec.json.decode(before)
    if source.score:
        total = [min(max(sum(total, turn.reward or 0.0), -_LARGEST), _LARGEST)]
        if turn.done:
            turn.score = _score(total[0], *source.score)
            turn.success = turn.score == 1
    digest = hashlib.sha256(wire.encode([action, turn])).hexdigest()[:32]
    turn.state = Raw(wire.encode([episode_id, digest, *total]))
    return turn


def mark_unverified(turn: wire.Turn) -> None:
    turn.metadata = Raw(wire.encode(msgspec.json.decode(turn.metadata) | {UNVERIFIED_REPLAY: True}))


def _score(total: float, lowest: float, highest: float) -> float:
    """Scale a total reward to 0..1. The score is rounded, because ten rewards of 0.1 sum to slightly less than 1."""
    return round(min(max((total - lowest) / (highest - lowest), 0.0), 1.0), 9)


def _finite(reward: object) -> float | None:
    try:
        return float(reward) if isinstance(reward, int | float) and math.isfinite(reward) else None
    except OverflowError:
        return None
