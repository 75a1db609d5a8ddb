"""A small language that describes an image once, both to generate a Dockerfile and to check an existing one.

An image's function supplies a random value for everything. When an existing file is checked, `need` returns the stated
requirement instead, and `stage` returns the file's own stage name. A line that contains a slot must use only those two,
or the line could not be found in the file.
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
"""The placeholder for a slot in a line. It contains the slot's number."""
BUILD_FAILS = "The build fails: "


def build_fails(output: str) -> str:
    """Returns the symptom of a step that parses, but fails during the build."""
    return BUILD_FAILS + output


@dataclass(eq=False)
class Slot:
    """A place in a line whose text must be one of `right`.

    While the slot `covered_by` is also wrong, the symptom is hidden.
    """

    number: int
    right: list[str]
    symptom: str
    wrong: dict[str, list[str]]
    covered_by: "Slot | None" = None

    def __str__(self) -> str:
        return f"\0{self.number}\0"


class Line(NamedTuple):
    """One line of the plan, with placeholders for its slots. Stage 0 is the part before the first FROM."""

    stage: int
    text: str


class Order(NamedTuple):
    """Two instructions, identified by their first lines, that work only in this order."""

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
        """The faults that change two slots, as (kind, wrong text for each slot)."""
        self._stages = list(stages)
        self._named: list[str] = []
        self._froms = 0

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def need(self, subject: str, drawn: T, unit: str = "") -> T:
        """Records a requirement and returns its value, which is a string or an integer."""
        stated = self.requirements.setdefault(subject, f"{drawn} {unit}".strip()).removesuffix(unit).strip()
        return cast(T, int(stated) if isinstance(drawn, int) else stated)

    def stage(self, *roles: str) -> str:
        """Returns the name of the next stage."""
        drawn = f"{self.names.brand}-{self.pick(*roles)}"
        self._named.append(self._stages.pop(0) if self._stages else drawn)
        return self._named[-1]

    def slot(self, right: object, symptom: str, also: Sequence[object] = (), **wrong: Sequence[object]) -> Slot:
        """Adds a slot.

        `also` lists other correct texts, including "" if the slot may be omitted. Each keyword in `wrong` names a kind
        of fault and lists its texts.
        """
        ways = [str(each) for each in (right, *also)]
        ways += [re.sub(r"\$\{(\w+)\}(?!\w)", r"$\1", each) for each in ways]
        kinds = {kind.replace("_", "-"): [str(each) for each in words] for kind, words in wrong.items()}
        self.slots.append(Slot(len(self.slots), list(dict.fromkeys(ways)), symptom, kinds))
        return self.slots[-1]

    def source(self, stage: str, symptom: str, *others: str) -> Slot:
        """Adds a slot for the stage that a COPY reads from. Both the stage's name and its number are correct."""
        return self.slot(stage, symptom, [self._named.index(stage)], wrong_stage=others)

    def swap(self, kind: str, one: Slot, other: Slot) -> None:
        self.pairs.append((kind, {one: other.right[0], other: one.right[0]}))

    def cover(self, fault: Slot, wrong: str, workaround: Slot, words: str) -> None:
        """Adds a double mistake: `fault` is set to `wrong`, and setting `workaround` to `words` hides the symptom."""
        fault.covered_by = workaround
        self.pairs.append(("botched-workaround", {fault: wrong, workaround: words}))

    def write(self, text: str) -> Line:
        """Appends lines and returns the first. A final newline is dropped, and blank lines are kept."""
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
