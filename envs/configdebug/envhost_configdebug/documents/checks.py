"""The `expert` level of a YAML format, built from checks.

A check is one place where a file must agree with itself or with a requirement. It carries the symptom of a
disagreement, the repair, and the mistakes that people make there. So one rule serves `validate`, `repairs` and the
kinds of fault. A kind is given no requirements, so a rule offers its mistakes with or without them.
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

MOST_CHECKED = 100
"""Rules compare a file's services or objects in pairs, so they look at no more than this many."""
CHECK = "check"
"""The code of a failed check's finding."""
IN_PLACE = "Where an item of a list is wrong, correct that item: do not drop it, or add a second one beside it."
"""A generated file's description says this, since such repairs may work and are not paid."""


class Mistake(NamedTuple):
    """A way to break a valid file. Each of `also_right` turns the valid file into another right repair."""

    kind: str
    change: Change
    also_right: Sequence[Change] = ()


class Check(NamedTuple):
    """`symptom` is what the running system shows if it does not hold. It names the place, and not the repair."""

    holds: bool
    node: Node
    symptom: str
    repair: Change
    mistakes: Sequence[Mistake] = ()


def agree(
    right: Mapping[Part, str], symptom: str, mistakes: Sequence[Mistake] = (), read: Callable[[str], Hashable] = str
) -> Check:
    """Each part must have its right value, when both are `read`. What cannot be read is left to the ordinary rules."""
    try:
        wrong = {part: value for part, value in right.items() if part.text != value and read(part.text) != read(value)}
    except ValueError:
        wrong = {}
    return Check(not wrong, next((part.node for part in wrong), ABSENT), symptom, write(wrong), mistakes)


def intact(mistakes: Sequence[Mistake]) -> Check:
    """A check that holds, for a rule that finds a sound place and a broken one in different ways."""
    return Check(True, ABSENT, "", together(), mistakes)


def replaced(kind: str, part: Part, wrong: Iterable[str], also_right: Iterable[str] = ()) -> list[Mistake]:
    """A mistake for each wrong value of one part."""
    others = [write({part: value}) for value in also_right if value not in ("", part.text)]
    return [
        Mistake(kind, write({part: value}), others) for value in wrong if part.text and value not in ("", part.text)
    ]


def items(node: Node) -> list[Node]:
    """Returns as many of a list's items as the rules check."""
    return node.items[:MOST_CHECKED]


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


class CheckedFormat(ExpertFormat[TreeT]):
    """Name it before the ordinary format, whose rules find what the real tool refuses."""

    harms: ClassVar[Mapping[str, str]]
    """Every kind of mistake, with its harm, or "" if the real tool refuses it."""
    sides: ClassVar[Mapping[str, tuple[str, str]]]
    """The wrong side and the right one, for each kind that could be mended on either.

    A generated file's description says what is right in it. A user's file has no such text, so it gets a hint.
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
        """Every check of the file, whether it holds or not."""

    def _mistakes_in(self, tree: TreeT) -> list[Mistake]:
        """Every kind asks about the same tree in turn, so the latest answer is kept."""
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
        """The cause of an ordinary finding may lie anywhere, so for one of those every failed check is tried."""
        if finding.code == CHECK:
            yield finding.data(text)
        elif tree is not None:
            yield from (each.data(text) for each in self._failed_checks(tree) if each.message not in self.tolerated)
        yield from super().repairs(text, tree, finding, hints)  # type: ignore[safe-super]

    def shown(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        """Where an ordinary rule sees a silent fault too, the check has the running system's words for it."""
        return super().shown(sorted(findings, key=lambda finding: finding.code != CHECK))
