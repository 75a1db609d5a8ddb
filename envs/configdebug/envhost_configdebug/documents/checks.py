"""A base class that builds the `expert` level of a YAML format from checks.

A check is one place where a file must agree with itself or with a requirement. It contains the symptom of a
disagreement, the repair, and the mistakes that can be injected there. One rule therefore implements `validate`,
`repairs` and the kinds of fault. Injection passes no requirements, so a rule must offer its mistakes without them.
"""

import functools
import random
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from envhost_configdebug.common.base import Fault, FaultKind, Finding, Hints, TreeT
from envhost_configdebug.common.expert import ExpertFormat
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.changes import Change, Part, together, write
from envhost_configdebug.documents.syntax.nodes import ABSENT, Node

MAX_CHECKED = 100
"""The number of services or objects that the rules check. It is limited because rules compare them in pairs."""
CHECK = "check"
"""The code of a failed check's finding."""
IN_PLACE = "Where an item of a list is wrong, correct that item: do not drop it, or add a second one beside it."
"""A sentence for the description of a generated file. Such repairs may work, but they are not rewarded."""


class Mistake(NamedTuple):
    """A way to break a valid file. Each of `also_right` turns the valid file into another correct repair."""

    kind: str
    change: Change
    also_right: Sequence[Change] = ()


class Check(NamedTuple):
    """The result of one check.

    `symptom` is what the running system shows on failure, and must not reveal the repair.
    """

    holds: bool
    node: Node
    symptom: str
    repair: Change
    mistakes: Sequence[Mistake] = ()


def agree(
    right: Mapping[Part, str], symptom: str, mistakes: Sequence[Mistake] = (), read: Callable[[str], Hashable] = str
) -> Check:
    """Checks that each part has the value given in `right`, comparing both through `read`.

    The check passes if `read` raises ValueError, because the ordinary rules report such values.
    """
    try:
        wrong = {part: value for part, value in right.items() if part.text != value and read(part.text) != read(value)}
    except ValueError:
        wrong = {}
    return Check(not wrong, next((part.node for part in wrong), ABSENT), symptom, write(wrong), mistakes)


def intact(mistakes: Sequence[Mistake]) -> Check:
    """Returns a passing check that only offers mistakes, for a rule that detects the broken state separately."""
    return Check(True, ABSENT, "", together(), mistakes)


def replaced(kind: str, part: Part, wrong: Iterable[str], also_right: Iterable[str] = ()) -> list[Mistake]:
    """Returns a mistake for each wrong value of one part."""
    others = [write({part: value}) for value in also_right if value not in ("", part.text)]
    return [
        Mistake(kind, write({part: value}), others) for value in wrong if part.text and value not in ("", part.text)
    ]


def items(node: Node) -> list[Node]:
    """Returns as many of a list's items as the rules check."""
    return node.items[:MAX_CHECKED]


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


class CheckedFormat(ExpertFormat[TreeT]):
    """An `expert` format built from checks. List it before the ordinary format, which finds the real tool's errors."""

    harms: ClassVar[Mapping[str, str]]
    """Maps each kind of mistake to its harm at run time, or to "" if the real tool rejects it."""
    sides: ClassVar[Mapping[str, tuple[str, str]]]
    """For each kind that could be repaired on either of two sides, the wrong side and the right side.

    A generated file's description says which side is right. A user's file has no such description, so it gets a hint.
    """

    def __init__(self) -> None:
        self._latest: tuple[TreeT | None, list[Mistake]] = (None, [])

        def inject(kind: str, text: str, tree: TreeT, rng: random.Random) -> Iterator[Fault]:
            wrong, right = self.sides.get(kind, ("", ""))
            hints = {f"if {wrong} disagreed with {right}, the one to correct": "the first"} if right else {}
            for each in self._mistakes_in(tree):
                if each.kind == kind:
                    yield Fault(each.change(text), hints, [other(text) for other in each.also_right])

        self.expert_kinds = [
            FaultKind(kind, "expert", functools.partial(inject, kind), harm) for kind, harm in self.harms.items()
        ]

    @abstractmethod
    def checks(self, tree: TreeT, requirements: Hints) -> Iterable[Check]:
        """Returns every check of the file, both passing and failing."""

    def _mistakes_in(self, tree: TreeT) -> list[Mistake]:
        """Returns the mistakes that can be injected. The latest result is cached, because every kind needs it."""
        known, mistakes = self._latest
        if known is not tree:
            mistakes = [mistake for check in self.checks(tree, {}) if check.holds for mistake in check.mistakes]
            self._latest = (tree, mistakes)
        return mistakes

    def validate(self, tree: TreeT) -> Iterable[Finding]:
        return [*super().validate(tree), *self._failed_checks(tree)]  # type: ignore[safe-super]

    def _failed_checks(self, tree: TreeT) -> Iterator[Finding]:
        for check in self.checks(tree, self.requirements):
            if not check.holds:
                yield Finding(check.node.head.line, check.symptom, CHECK, check.repair, silent=True)

    def repairs(self, text: str, tree: TreeT | None, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
        """Tries every failed check's repair for an ordinary finding, because its cause may be anywhere."""
        if finding.code == CHECK:
            yield finding.data(text)
        elif tree is not None:
            yield from (each.data(text) for each in self._failed_checks(tree) if each.message not in self.tolerated)
        yield from super().repairs(text, tree, finding, hints)  # type: ignore[safe-super]

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        """Prefers a check's finding to an ordinary silent one, because the check describes the run-time symptom."""
        return super().shown(sorted(findings, key=lambda finding: finding.code != CHECK))
