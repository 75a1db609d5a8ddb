"""What statistics need of an episode besides its summary: its group, and the sums of its rewards."""

import contextlib
import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from envhost.wire import encode
from envhost_store.records import Header, StepRecord

MOST_COMPONENTS = 64
"""Further names are dropped, so that an environment which makes up a name at each step cannot fill the archive."""


class _Metadata(msgspec.Struct):
    reward_components: dict[str, float] = {}


_read_metadata = msgspec.json.Decoder(_Metadata).decode


class Totals(NamedTuple):
    """The sum of some steps' rewards, and of each of their named components."""

    reward: float
    components: dict[str, float]

    def plus(self, steps: Iterable[StepRecord]) -> "Totals":
        reward, components = self.reward, dict(self.components)
        for step in steps:
            if step.turn.reward is None:
                continue
            reward += step.turn.reward
            for name, value in _components_of(step).items():
                if name in components or len(components) < MOST_COMPONENTS:
                    components[name] = components.get(name, 0.0) + value
        return Totals(reward, components)


NO_TOTALS = Totals(0.0, {})


def _components_of(step: StepRecord) -> dict[str, float]:
    """Somebody else's server may use the name for something else."""
    try:
        return _read_metadata(step.turn.metadata).reward_components
    except (ValueError, RecursionError):
        return {}


def group_of(header: Header) -> str:
    """The same for all episodes with one environment, task, split, seed and options. It is stored, so it is fixed."""
    options = bytes(header.options)
    with contextlib.suppress(ValueError, RecursionError):
        options = msgspec.json.encode(msgspec.json.decode(options), order="sorted")
    return hashlib.sha256(encode([header.env, header.task, header.split, header.seed]) + options).hexdigest()[:32]
