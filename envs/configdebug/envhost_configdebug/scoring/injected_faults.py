"""Grades the repair of a file with injected faults, by comparing its facts with those of the valid original."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from envhost_configdebug.common.base import AnyFormat, Facts, Fault, Path
from envhost_configdebug.common.equivalence import MultiRepairFault, Values
from envhost_configdebug.common.text import apply
from envhost_configdebug.files.reading import ParsedFile, read
from envhost_configdebug.scoring.equivalents import with_known_spellings
from envhost_configdebug.scoring.grade import HIGHEST, Grade, name_of

NOTHING = ("no such fact",)
"""In a repair's values, this marks a path that must be absent."""


@dataclass(frozen=True)
class InjectedFault:
    """A fault that was injected, and how to recognise its repair.

    Attributes:
        repairs: The facts of each correct repair, starting with those of the original file.
        is_omission: True if the fault removed its facts. Otherwise, a submission with none of those facts has deleted
            the faulty part, which is damage.
        messages: For a fault that changes no fact, the findings that must disappear.
        undo: For a syntax fault, the affected lines in their broken and their valid form.
    """

    kind: str
    fault: Fault
    repairs: Sequence[Values]
    is_omission: bool
    messages: frozenset[str] = frozenset()
    undo: tuple[str, str] | None = None


def value_at(facts: Facts, path: Path) -> Hashable:
    return facts[path].value if path in facts else NOTHING


@dataclass(frozen=True)
class InjectedFileKey:
    format: AnyFormat
    original: Values
    injected_faults: Sequence[InjectedFault]

    @property
    def faults(self) -> int:
        return len(self.injected_faults)

    def grade_exactly(self, submission: ParsedFile) -> Grade:
        """Grades by `meaning` and the faults' `alternatives` alone.

        Injection depends on this grade, so it must not change.
        """
        return self._grade(submission, *self._made_readable(submission), self.injected_faults)

    def grade(self, submission: ParsedFile) -> Grade:
        """Returns the agent's grade, which also accepts the equivalent repairs described in `common.equivalence`."""
        readable, left = self._made_readable(submission)
        exact = self._grade(submission, readable, left, self.injected_faults)
        if exact.value == HIGHEST or readable.facts is None:
            return exact
        ways = [way for each in self._widened for way in each.repairs]
        said = ({path: value for path, value in way.items() if value != NOTHING} for way in ways)
        readable = replace(readable, facts=with_known_spellings(self.format, readable.facts, self.original, said))
        return max(exact, self._grade(submission, readable, left, self._widened), key=lambda grade: grade.value)

    @cached_property
    def _widened(self) -> list[InjectedFault]:
        return [replace(each, repairs=[*each.repairs, *self._other_repairs(each)]) for each in self.injected_faults]

    def _other_repairs(self, injected: InjectedFault) -> list[Values]:
        fault = injected.fault
        if not isinstance(fault, MultiRepairFault):
            return []
        readings = (read(self.format, apply(fault.valid, edits)) for edits in fault.others)
        return [
            {
                path: value_at(facts, path)
                for path in (*injected.repairs[0], *self.original, *facts)
                if path in injected.repairs[0] or value_at(facts, path) != self.original.get(path, NOTHING)
            }
            for facts in (each.facts for each in readings if each.facts and not each.findings)
        ]

    def _grade(
        self,
        submission: ParsedFile,
        readable: ParsedFile,
        left: Sequence[Fault],
        injected_faults: Sequence[InjectedFault],
    ) -> Grade:
        facts = readable.facts
        if facts is None:
            return Grade(self.faults)
        messages = {finding.message for finding in readable.findings}
        own: set[Path] = set()
        repaired = deleted = 0
        for each in injected_faults:
            made = (way for way in each.repairs if all(value_at(facts, path) == way[path] for path in way))
            repair = None if each.fault in left or each.messages & messages else next(made, None)
            own.update(repair or each.repairs[0])
            repaired += repair is not None
            deleted += repair is None and not each.is_omission and not facts.keys() & each.repairs[0].keys()
        if submission.findings:
            repaired = min(repaired, self.faults - 1)
        rest = [path for path in self.original if path not in own]
        damaged = [path for path in rest if value_at(facts, path) != self.original[path]]
        added = [path for path in facts if path not in self.original and path not in own]
        kept = 1 - len(damaged) / len(rest) if rest else 1.0
        return Grade(self.faults, repaired, ["a faulty part"] * deleted + [*map(name_of, damaged + added)], kept)

    def _made_readable(self, submission: ParsedFile) -> tuple[ParsedFile, Sequence[Fault]]:
        """Undoes the syntax faults that the submission left untouched, so that its other repairs count.

        Also returns those faults.
        """
        if submission.facts is not None:
            return submission, ()
        present = [
            (each, each.undo) for each in self.injected_faults if each.undo and each.undo[0] in f"\n{submission.text}"
        ]
        for size in range(1, len(present) + 1):
            for chosen in combinations(present, size):
                text = f"\n{submission.text}"
                for _, (broken, original) in chosen:
                    text = text.replace(broken, original, 1)
                if (readable := read(self.format, text[1:])).facts is not None:
                    return readable, [each.fault for each, _ in chosen]
        return submission, ()
