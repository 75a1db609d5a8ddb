"""What a format adds for the `expert` level.

A format's sub-package `expert` sets `FORMAT` to an instance of a class such as `ExpertCompose(ExpertFormat[Node],
Compose)`. The released levels never use that class, so nothing in it can change their scenarios. It overrides:

- `validate`, to add `silent` findings for a file that the real tool accepts, and that contradicts itself or one of
  the `requirements`. On a user's valid file, the core tolerates whatever only this class finds.
- `repairs`, to mend those from the file and the requirements alone. A generated file's faults get no hints.
- `report`, to give the symptom as the real tool or the running program would, and never the repair.
"""

import random
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

from envhost import Split
from envhost_configdebug.common.base import FaultKind, Finding, Format, Hints, Sample, TreeT


@dataclass(frozen=True)
class ExpertSample(Sample):
    """A generated file, the name of the template that it follows, and what it must do.

    The description lists the `requirements` whichever faults are injected, so they point at none. Each is a subject
    and a value of one line, such as {"The port that customers connect to": "8443"}.
    """

    template: str = ""
    requirements: Hints = field(default_factory=dict)


class ExpertFormat(Format[TreeT]):
    """Name it before the ordinary format among a class's bases."""

    expert_kinds: Sequence[FaultKind[TreeT]]
    """At least twelve faults of meaning, of the level `expert`. A user's file gets ordinary ones where too few fit."""
    held_out_pairs: ClassVar[Sequence[tuple[str, str]]]
    """At least three pairs of kinds, by name. A `test` file has both kinds of a pair, and no other file does."""
    requirements: Hints = {}
    """Those of the generated file. A user's file has none."""

    @abstractmethod
    def generate_for(self, rng: random.Random, split: Split) -> ExpertSample:
        """A long, valid file. Only `test` uses the templates of `test`, and each split has words of its own."""

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        """Most tools stop at their first error, and a file that they refuse never runs to show a silent fault."""
        return ([each for each in findings if not each.silent] or findings)[:1]

    def with_requirements(self, requirements: Hints) -> Self:
        return self._with(requirements=requirements)
