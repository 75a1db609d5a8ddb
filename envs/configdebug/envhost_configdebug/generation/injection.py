"""Injects faults into a valid file. It keeps only faults that are detected, independent and repairable."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from envhost_configdebug.common.base import AnyFormat, Difficulty, Facts, Fault, FaultKind, Path
from envhost_configdebug.common.equivalence import Values, values_of
from envhost_configdebug.common.text import Edit, Lines, apply
from envhost_configdebug.files.reading import MeteredReader, ParsedFile
from envhost_configdebug.files.repair import repair_steps
from envhost_configdebug.generation.description import hint_lines, hints_in
from envhost_configdebug.scoring.grade import HIGHEST
from envhost_configdebug.scoring.injected_faults import InjectedFault, InjectedFileKey, value_at

FAULTS: dict[Difficulty, int] = {"easy": 1, "medium": 2, "hard": 4, "expert": 6}

_WEIGHTS: dict[Difficulty, dict[Difficulty, int]] = {
    "easy": {"easy": 1},
    "medium": {"easy": 1, "medium": 2},
    "hard": {"easy": 1, "medium": 2, "hard": 4},
    "expert": {"easy": 1, "medium": 4, "hard": 16},
}
_TRIES_PER_KIND = 4
_MAX_SYNTAX_FAULTS = 2
_MAX_CANDIDATES = 1000
_WORK_FOR_ALL, _WORK_FOR_ONE = 2_000_000, 8_000_000


@dataclass(frozen=True)
class Injected:
    broken: ParsedFile
    hints: dict[str, str]
    key: InjectedFileKey


def inject(
    format: AnyFormat,
    valid: ParsedFile,
    rng: random.Random,
    difficulty: Difficulty,
    kinds: Sequence[FaultKind[Any]] | None = None,
    first: Sequence[FaultKind[Any]] = (),
) -> Injected | None:
    """Injects the difficulty's number of faults, or as many as fit. Returns None if no fault fits.

    The kinds in `first` are tried in order, before any others.
    """
    injector = _Injector(format, valid, FAULTS[difficulty])
    weights = _WEIGHTS[difficulty]

    def turn(kind: FaultKind[Any]) -> float:
        return rng.expovariate(weights[kind.level]) if kind.level in weights else float("inf")

    order = sorted(format.fault_kinds if kinds is None else kinds, key=turn)
    suitable = [kind for kind in order if kind.level in weights]
    for kind in [*first, *suitable, *suitable]:
        injector.try_kind(kind, rng)
    if injector.result is None:
        injector.wanted = 1
        for kind in order:
            injector.try_kind(kind, rng, tries=5 * _TRIES_PER_KIND)
    return injector.result


class _Injector:
    def __init__(self, format: AnyFormat, valid: ParsedFile, wanted: int) -> None:
        self.wanted = wanted
        self.result: Injected | None = None
        self._reader = MeteredReader(format, valid)
        self._lines = Lines(valid.text)
        self._valid = valid
        self._facts = valid.facts or {}
        self._original = values_of(self._facts)
        self._faults: list[InjectedFault] = []
        self._syntax_faults = 0
        self._taken_lines: set[int] = set()
        self._taken_paths: set[Path] = set()
        self._taken_messages: set[str] = set()

    def try_kind(self, kind: FaultKind[Any], rng: random.Random, tries: int = _TRIES_PER_KIND) -> None:
        for fault in self._candidates(kind, rng, tries):
            if self._is_finished() or self._add(kind, fault):
                return

    def _is_finished(self) -> bool:
        limit = _WORK_FOR_ALL if self._faults else _WORK_FOR_ONE
        return len(self._faults) >= self.wanted or self._reader.work_done > limit

    def _candidates(self, kind: FaultKind[Any], rng: random.Random, tries: int) -> Iterator[Fault]:
        if not self._is_finished():
            self._reader.work_done += len(self._valid.text)
            offered = islice(self._offered(kind, rng), _MAX_CANDIDATES)
            free = [fault for fault in offered if fault.edits and not self._touched(fault.edits) & self._taken_lines]
            yield from rng.sample(free, min(tries, len(free)))

    def _offered(self, kind: FaultKind[Any], rng: random.Random) -> Iterator[Fault]:
        """Yields the kind's candidates.

        A kind may raise on a tolerated file that lacks something it needs, such as a FROM.
        """
        try:
            yield from kind.inject(self._valid.text, self._valid.tree, rng)
        except (LookupError, ValueError):
            if not self._reader.format.tolerated:
                raise

    def _touched(self, edits: Sequence[Edit]) -> set[int]:
        number = self._lines.number
        return {line for start, end, _ in edits for line in range(number(start), number(max(start, end - 1)) + 1)}

    def _add(self, kind: FaultKind[Any], fault: Fault) -> bool:
        alone = self._reader.read(apply(self._valid.text, fault.edits))
        breaks_syntax = alone.facts is None
        if not alone.findings or alone.past_limit or self._syntax_faults + breaks_syntax > _MAX_SYNTAX_FAULTS:
            return False
        lines, undo = self._touched(fault.edits), None
        changed = [] if alone.facts is None else self._changes(alone.facts)
        paths = changed or self._paths_near(lines)
        if breaks_syntax:
            lines, undo = self._undo(fault, alone.text)
        messages = set() if breaks_syntax else {finding.message for finding in alone.findings}
        repairs = self._repairs(fault, paths)
        region = {path for repair in repairs for path in repair}
        crowds_out = self.wanted > 1 and 2 * len(region & self._original.keys()) > len(self._original)
        if crowds_out or lines & self._taken_lines or region & self._taken_paths or messages & self._taken_messages:
            return False
        is_omission = not any(path in (alone.facts or self._facts) for path in paths)
        added = InjectedFault(kind.name, fault, repairs, is_omission, frozenset(() if changed else messages), undo)
        result = self._solvable([*self._faults, added], alone)
        if result is None:
            return False
        self.result = result
        self._faults.append(added)
        self._syntax_faults += breaks_syntax
        self._taken_lines |= lines
        self._taken_paths |= region
        self._taken_messages |= messages
        return True

    def _changes(self, facts: Facts) -> list[Path]:
        return [path for path in self._facts | facts if value_at(facts, path) != value_at(self._facts, path)]

    def _paths_near(self, lines: set[int]) -> list[Path]:
        """Returns the paths of the facts on these lines or, if there are none, on the nearest other lines."""
        known = {fact.line for fact in self._facts.values()}
        before = max((line for line in known if line < min(lines)), default=0)
        after = min((line for line in known if line > min(lines)), default=0)
        near = lines & known or {before, after}
        return [path for path, fact in self._facts.items() if fact.line in near]

    def _repairs(self, fault: Fault, paths: list[Path]) -> list[Values]:
        repairs: list[Values] = [{path: value_at(self._facts, path) for path in paths}]
        for edits in fault.alternatives:
            other = self._reader.read(apply(self._valid.text, edits))
            if other.facts is not None and not other.findings:
                repairs.append({path: value_at(other.facts, path) for path in paths + self._changes(other.facts)})
        return repairs

    def _undo(self, fault: Fault, broken: str) -> tuple[set[int], tuple[str, str] | None]:
        """Finds the fewest whole lines that identify a syntax fault. Returns them, and their broken and valid texts."""
        touched, valid = self._touched(fault.edits), self._valid.text
        for before, after in ((0, 0), (1, 0), (0, 1), (1, 1), (2, 2)):
            first, last = max(min(touched) - before, 1), max(touched) + after
            start, end = self._lines.start(first), self._lines.start(last + 1)
            snippet = f"\n{broken[start : end + len(broken) - len(valid)]}"
            if snippet not in f"\n{valid}" and f"\n{broken}".count(snippet) == 1:
                return set(range(first, last + 1)), (snippet, f"\n{valid[start:end]}")
        return touched, None

    def _solvable(self, faults: list[InjectedFault], last_alone: ParsedFile) -> Injected | None:
        """Injects these faults.

        Returns None if any of them already looks repaired, or if the oracle cannot repair them all.
        """
        key = InjectedFileKey(self._reader.format, self._original, faults)
        text = apply(self._valid.text, [edit for each in faults for edit in each.fault.edits])
        broken = last_alone if len(faults) == 1 else self._reader.read(text)
        given = {subject: value for each in faults for subject, value in each.fault.hints.items()}
        hints = hints_in("\n".join(hint_lines(given)))
        untouched = key.grade_exactly(broken)
        if hints != given or not broken.findings or untouched.repaired or untouched.damage:
            return None
        repaired = repair_steps(self._reader, broken, hints)[-1]
        return Injected(broken, hints, key) if key.grade_exactly(repaired).value == HIGHEST else None
