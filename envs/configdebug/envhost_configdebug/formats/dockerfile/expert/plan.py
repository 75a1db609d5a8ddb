"""The terms in which an image is described once, both to draw a new Dockerfile and to check an existing one.

An image's function offers a random value for everything. When a file is checked, `need` returns what the requirements
state instead, and `stage` the file's own name. A line that holds a `slot` may use only those, so that it can be found.
"""

import random
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

from envhost import Split
from envhost_configdebug.common.base import Hints
from envhost_configdebug.common.vocabulary import NameGenerator

T = TypeVar("T")

MARK = re.compile("\0([0-9]+)\0")
"""A slot's place in a line, with its number."""
BUILD_FAILS = "The build fails: "


def build_fails(output: str) -> str:
    """The symptom of a step that Docker can parse, and that fails when it is taken."""
    return BUILD_FAILS + output


@dataclass(eq=False)
class Slot:
    """Words that must be one of `right`. While the slot `covered_by` is wrong too, it hides this one's symptom."""

    number: int
    right: list[str]
    symptom: str
    wrong: dict[str, list[str]]
    covered_by: "Slot | None" = None

    def __str__(self) -> str:
        return f"\0{self.number}\0"


class Line(NamedTuple):
    """One line as the plan has it, with marks for its slots. Stage 0 is what comes before the first FROM."""

    stage: int
    text: str


class Order(NamedTuple):
    """The first lines of two instructions that work in this order alone."""

    first: Line
    second: Line
    symptom: str


class ImagePlan:
    def __init__(self, rng: random.Random, split: Split, stated: Hints | None = None, stages: Sequence[str] = ()):
        self.rng, self.names = rng, NameGenerator(rng, split)
        self.requirements = dict(stated or {})
        self.lines: list[Line] = []
        self.slots: list[Slot] = []
        self.orders: list[Order] = []
        self.pairs: list[tuple[str, dict[Slot, str]]] = []
        """The faults that change two slots: the kind, and each slot's wrong words."""
        self._stages = list(stages)
        self._named: list[str] = []
        self._froms = 0

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def need(self, subject: str, drawn: T, unit: str = "") -> T:
        """State a requirement, whose value is a string or a whole number."""
        stated = self.requirements.setdefault(subject, f"{drawn} {unit}".strip()).removesuffix(unit).strip()
        return cast(T, int(stated) if isinstance(drawn, int) else stated)

    def stage(self, *roles: str) -> str:
        """The name of the next stage."""
        drawn = f"{self.names.brand}-{self.pick(*roles)}"
        self._named.append(self._stages.pop(0) if self._stages else drawn)
        return self._named[-1]

    def slot(self, right: object, symptom: str, also: Sequence[object] = (), **wrong: Sequence[object]) -> Slot:
        """`also` are other right words, with "" if the slot may be left out.

        Each of `wrong` names a kind of fault, and lists its words.
        """
        ways = [str(each) for each in (right, *also)]
        ways += [re.sub(r"\$\{(\w+)\}(?!\w)", r"$\1", each) for each in ways]
        kinds = {kind.replace("_", "-"): [str(each) for each in words] for kind, words in wrong.items()}
        self.slots.append(Slot(len(self.slots), list(dict.fromkeys(ways)), symptom, kinds))
        return self.slots[-1]

    def source(self, stage: str, symptom: str, *others: str) -> Slot:
        """The stage that a COPY reads from, by its name or its number."""
        return self.slot(stage, symptom, [self._named.index(stage)], wrong_stage=others)

    def swap(self, kind: str, one: Slot, other: Slot) -> None:
        self.pairs.append((kind, {one: other.right[0], other: one.right[0]}))

    def cover(self, fault: Slot, wrong: str, workaround: Slot, words: str) -> None:
        """Somebody got `fault` wrong, and then silenced it by putting these words in `workaround`."""
        fault.covered_by = workaround
        self.pairs.append(("botched-workaround", {fault: wrong, workaround: words}))

    def write(self, text: str) -> Line:
        """Add lines, and return the first. A line end after the last is dropped, and a blank line is kept."""
        start = len(self.lines)
        for line in textwrap.dedent(text).removeprefix("\n").removesuffix("\n").split("\n"):
            self._froms += line.startswith("FROM ")
            self.lines.append(Line(self._froms, line))
        return self.lines[start]

    def in_order(self, first: str, second: str, symptom: str) -> None:
        self.orders.append(Order(self.write(first), self.write(second), symptom))

    def text(self) -> str:
        marked = "".join(f"{line.text}\n" for line in self.lines)
        return MARK.sub(lambda found: self.slots[int(found[1])].right[0], marked)
