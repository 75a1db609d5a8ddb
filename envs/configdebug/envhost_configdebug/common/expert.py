"""The interface that a format implements for the `expert` level.

A format's `expert` sub-package sets `FORMAT` to an instance of a class such as `ExpertCompose(ExpertFormat[Node],
Compose)`. The other levels never use that class, so it cannot change their scenarios. The class overrides three
methods:

- `validate` adds silent findings for a file that the real tool accepts, but that contradicts itself or one of the
  `requirements`. In a user's valid file, findings that only this class reports are tolerated.
- `repairs` repairs those findings from the file and the requirements alone. Generated files have no hints.
- `report` describes the symptom as the real tool or the running program would. It never suggests the repair.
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
    """A generated `expert` file, with the name of its template and its requirements.

    The description lists all the `requirements` whichever faults are injected, so they do not reveal the faults. Each
    is a subject and a one-line value, such as {"The port that customers connect to": "8443"}.
    """

    template: str = ""
    requirements: Hints = field(default_factory=dict)


class ExpertFormat(Format[TreeT]):
    """A format at the `expert` level. List this class before the ordinary format in a subclass's bases."""

    expert_kinds: Sequence[FaultKind[TreeT]]
    """At least twelve kinds of semantic fault. If too few apply to a user's file, ordinary kinds are added."""
    held_out_pairs: ClassVar[Sequence[tuple[str, str]]]
    """At least three pairs of kinds, by name. Each `test` file has both kinds of a pair, and no other file does."""
    requirements: Hints = {}
    """The generated file's requirements. A user's file has none."""

    @abstractmethod
    def generate_for(self, rng: random.Random, split: Split) -> ExpertSample:
        """Generates a long, valid file. `test` has its own templates, and each split has its own vocabulary."""

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        """Shows only the first finding.

        Most tools stop at their first error. Errors come before silent findings, because a rejected file never runs.
        """
        return ([each for each in findings if not each.silent] or findings)[:1]

    def with_requirements(self, requirements: Hints) -> Self:
        return self._with(requirements=requirements)
