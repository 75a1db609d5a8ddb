"""A grade: the share of faults repaired, reduced by the damage done to the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from envhost_configdebug.common.base import Path
from envhost_configdebug.files.reading import ParsedFile

LOWEST, HIGHEST = 0.01, 0.99
_LEFT_PER_DAMAGE = 0.7


@dataclass(frozen=True)
class Grade:
    """`damage` names the facts lost, changed or added without need.

    `kept` is the share of the other facts that is intact.
    """

    faults: int
    repaired: int = 0
    damage: Sequence[str] = ()
    kept: float = 1.0

    @property
    def before_damage(self) -> float:
        return _scaled(self.repaired / self.faults)

    @property
    def value(self) -> float:
        return _scaled(self.repaired / self.faults * self.kept * _LEFT_PER_DAMAGE ** len(self.damage))


class AnswerKey(Protocol):
    """Grades submissions for one broken file."""

    @property
    def faults(self) -> int: ...

    def grade(self, submission: ParsedFile) -> Grade: ...


def name_of(path: Path) -> str:
    """Formats a fact's path for a message."""
    steps = (" ".join(map(str, step)) if isinstance(step, tuple) else str(step) for step in path)
    return ".".join(steps)[:100] or "the file"


def _scaled(share: float) -> float:
    return round(LOWEST + (HIGHEST - LOWEST) * share, 4)
