"""Finds a plan's slots in a Dockerfile, and reports wrong values and wrongly ordered instructions.

A line that no longer matches the plan is not checked. This earns no reward, because the grade compares facts.
"""

import functools
import random
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import Edit
from envhost_configdebug.formats.dockerfile.equivalents import normal_form
from envhost_configdebug.formats.dockerfile.expert.images import IMAGES, STACK
from envhost_configdebug.formats.dockerfile.expert.plan import MARK, ImagePlan, Line, Order, Slot
from envhost_configdebug.formats.dockerfile.meaning import facts_of
from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction, Word
from envhost_configdebug.formats.dockerfile.syntax.parser import Dockerfile, parse

_LONGEST_INSTRUCTION = 2000
_STAGE_NAME = re.compile(r"[\w.-]{0,80}")
_AROUND_A_LINE = re.compile(r"^\s*(?:&& |ENV |LABEL )?| \\$")

_ONE_WORD = r'("[^"]*+"|\S+)'
_SOME_WORDS = r"([^&]*?)"
_REST_OF_COMMAND = r"([^&]*?)(?=\s*+(?:&&|$))"


class Filled(NamedTuple):
    """A slot, and the text that a file has in it."""

    slot: Slot
    instruction: Instruction
    word: Word

    def becomes(self, words: str) -> Edit:
        return self.instruction.replace(self.word, words)

    def is_right(self) -> bool:
        if self.word.text in self.slot.right:
            return True
        joined = self.instruction.joined
        others = (joined[: self.word.start] + words + joined[self.word.end :] for words in self.slot.right)
        return any(_meaning(other) == _meaning(joined) for other in others)


class Placed(NamedTuple):
    """An `Order`, and its two instructions in a file."""

    order: Order
    first: Instruction
    second: Instruction

    def swapped(self, text: str) -> list[Edit]:
        pairs = ((self.first, self.second), (self.second, self.first))
        return [Edit(old.start, old.end, text[new.start : new.end]) for old, new in pairs]


@dataclass
class PlannedFile(Dockerfile):
    """A Dockerfile with the slots and orders that were found in it. A user's file has none."""

    filled: dict[Slot, Filled] = field(default_factory=dict)
    placed: list[Placed] = field(default_factory=list)
    pairs: list[tuple[str, dict[Slot, str]]] = field(default_factory=list)


class _Patterns(NamedTuple):
    plan: ImagePlan
    lines: dict[Line, re.Pattern[str]]


def with_plan(file: Dockerfile, requirements: Hints) -> PlannedFile:
    planned = PlannedFile(**vars(file))
    if requirements.get(STACK) not in IMAGES:
        return planned
    names = tuple(stage.name if _STAGE_NAME.fullmatch(stage.name) else "" for stage in file.stages[:10])
    plan, patterns = _patterns(tuple(requirements.items()), names)
    stages = [file.global_args, *([*filter(None, [stage.base]), *stage.body] for stage in file.stages)]
    found: dict[Line, Instruction] = {}
    for line, pattern in patterns.items():
        for each in stages[line.stage] if line.stage < len(stages) else ():
            if len(each.joined) <= _LONGEST_INSTRUCTION and (match := pattern.search(each.joined)):
                found[line] = each
                for group, number in enumerate(MARK.findall(line.text), 1):
                    slot = plan.slots[int(number)]
                    planned.filled[slot] = Filled(slot, each, Word(match[group], match.start(group)))
                break
    complete = (order for order in plan.orders if order.first in found and order.second in found)
    planned.placed = [Placed(order, found[order.first], found[order.second]) for order in complete]
    planned.pairs = plan.pairs
    return planned


def check(file: PlannedFile) -> Iterator[Finding]:
    for each in file.filled.values():
        if not each.is_right():
            yield Finding(each.instruction.line, each.slot.symptom, "slot", each, silent=True)
    for placed in file.placed:
        if placed.first.line > placed.second.line:
            yield Finding(placed.second.line, placed.order.symptom, "order", placed, silent=True)


@functools.lru_cache(maxsize=64)
def _patterns(requirements: tuple[tuple[str, str], ...], stages: tuple[str, ...]) -> _Patterns:
    plan = ImagePlan(random.Random(0), "train", dict(requirements), stages)
    IMAGES[plan.requirements[STACK]](plan)
    lines = [line for line in plan.lines if MARK.search(line.text)]
    lines += [line for order in plan.orders for line in (order.first, order.second)]
    return _Patterns(plan, {line: _pattern(line, plan) for line in lines})


def _pattern(line: Line, plan: ImagePlan) -> re.Pattern[str]:
    """Builds a pattern that matches the line with any spacing, and has a group for each slot."""
    parts = MARK.split(_AROUND_A_LINE.sub("", line.text))
    source = [r"\s++".join(map(re.escape, part.split(" "))) for part in parts]
    for at in range(1, len(parts), 2):
        right = plan.slots[int(parts[at])].right
        if all(len(shlex.split(words)) == 1 for words in right):
            source[at] = _ONE_WORD
        else:
            source[at] = _REST_OF_COMMAND if parts[at + 1 :] == [""] else _SOME_WORDS
        if "" in right:
            source[at - 1] = source[at - 1].removesuffix(r"\s++") + r"\s*+"
    return re.compile(rf"(?<!\S){''.join(source)}(?!\S)", re.IGNORECASE)


@functools.lru_cache(maxsize=512)
def _meaning(instruction: str) -> object:
    """Returns one instruction's facts in a form that is equal for all the spellings that the grade accepts."""
    facts, normal = facts_of(parse(f"FROM scratch\n{instruction}\n")), normal_form({})
    return {normal(path, fact.value) for path, fact in facts.items()}
