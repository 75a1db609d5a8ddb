"""The values that statistics need besides an episode's summary: its group, and the sums of its rewards."""

import contextlib
import hashlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from envhost.wire import encode
from envhost_store.records import Header, StepRecord

_MAX_COMPONENTS = 64
"""Further names are dropped, so that an environment that invents a name at each step cannot fill the archive."""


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
            add_components(components, _components_of(step))
        return Totals(reward, components)


NO_TOTALS = Totals(0.0, {})


def add_components(sums: dict[str, float], more: Mapping[str, float | None]) -> None:
    """Add `more` to `sums`. None, which is how a sum that overflowed is stored, counts as 0."""
    for name, value in more.items():
        if name in sums:
            sums[name] += value or 0.0
        elif len(sums) < _MAX_COMPONENTS:
            sums[name] = value or 0.0


def _components_of(step: StepRecord) -> dict[str, float]:
    """Return a step's reward components. A foreign server may use the key for other data, which is ignored."""
    try:
        return _read_metadata(step.turn.metadata).reward_components
    except (ValueError, RecursionError):
        return {}


def group_of(header: Header) -> str:
    """Return the id shared by episodes with the same environment, task, split, seed and options.

    The id is stored, so this formula must never change.
    """
    options = bytes(header.options)
    with contextlib.suppress(ValueError, RecursionError):
        options = msgspec.json.encode(msgspec.json.decode(options), order="sorted")
    return hashlib.sha256(encode([header.env, header.task, header.split, header.seed]) + options).hexdigest()[:32]
