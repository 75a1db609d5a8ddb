"""Finds the content of a user's broken file that a submission has lost.

A term (a word or a number) must be preserved unless the oracle's own repair dropped it. If the oracle has no repair for
a finding, the faulty value is unknown. That finding then excuses the loss of one term, or of a few words if no new word
replaces them.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from envhost_configdebug.common.base import AnyFormat, Facts, Path
from envhost_configdebug.common.text import Lines
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.files.reading import ParsedFile, read
from envhost_configdebug.formats.actions.syntax.workflow import Workflow
from envhost_configdebug.formats.actions.validation.filters import lost_patterns
from envhost_configdebug.scoring.broken_files.faulty_places import UNKNOWN_KEYWORD, FaultyPlaces, LocatedFinding
from envhost_configdebug.scoring.broken_files.term_losses import TermLosses
from envhost_configdebug.scoring.broken_files.terms import LITERALS, are_alike, is_number, terms, with_term_put_back

_FEW_WORDS = 3
_MAX_COMPARED = 30
_MAX_TRIALS = 2
_CONFLICT = re.compile(r"^<{7}.*\n((?>(?![<=]{7}).*\n)*+)={7}.*\n((?>(?![<>]{7}).*\n)*+)>{7}", re.MULTILINE)


class ContentLoss:
    """Compares submissions with a broken file.

    `chain` is the broken file followed by each of the oracle's repairs. `base` is the first version that parses.
    """

    def __init__(self, format: AnyFormat, chain: Sequence[ParsedFile], base: ParsedFile, places: FaultyPlaces) -> None:
        self._format, self._broken, self._base, self._places = format, chain[0], base, places
        self._facts, self._repaired = base.facts or {}, chain[-1].facts or {}
        self._lines = dict(enumerate(map(terms, format.without_comments(base.text).split("\n")), 1))
        self._in_broken, self._in_base, self._in_repaired = (self._count(each) for each in (chain[0], base, chain[-1]))
        self._dropped_by_oracle = TermLosses(self._facts, self._repaired, self._in_base - self._in_repaired).gone
        self._corrections = self._in_repaired - self._in_base
        self._unrepaired = {finding.message for finding in chain[-1].findings}

    def missing_text(self, submission: ParsedFile) -> list[str]:
        """Returns losses that facts miss: both sides of a merge conflict, a filter, or text that never parses."""
        given = self._count(submission)
        missing = [
            "both sides of a merge conflict"
            for sides in _CONFLICT.findall(self._format.without_comments(self._broken.text))
            if not any(given.keys() >= set(terms(side)) for side in sides)
        ]
        if isinstance(self._base.tree, Workflow):
            missing += lost_patterns(self._base.tree, submission.tree)
        if self._base.facts is None:
            missing += self._missing_terms(given)
            stars = [self._format.without_comments(each.text).count("*") for each in (self._broken, submission)]
            missing += ["*"] * (stars[1] < stars[0] and bool(self._format.comment))
        return missing

    def _missing_terms(self, given: Counter[str]) -> list[str]:
        """Returns the lost terms of a file that never parses.

        An undefined alias may be replaced by another name in the file.
        """
        gone = (self._in_broken & self._in_repaired) - given - self._on(self._places.deletable)
        new = given - self._in_broken
        is_renamed = new and new.keys() <= self._in_broken.keys() and gone.total() <= _FEW_WORDS
        if is_renamed and self._broken.findings[0].code == "unknown-anchor":
            return []
        return [term for count, term in enumerate(gone) if count > _MAX_COMPARED or not _has_like(term, new)]

    def damaged_facts(self, submission: ParsedFile, facts: Facts) -> list[Path]:
        """Returns the facts that lost a term that had to be preserved."""
        given = self._count(submission)
        new = given - self._in_base
        losses = TermLosses(self._facts, facts, self._in_base - given, self._places.deletable)
        is_respelled = functools.cache(lambda term: _has_like(term, new))
        unsure = {line for each in self._places.findings if self._is_ambiguous(each) for line in each.sides[0]}
        keywords = self._unknown_keywords()
        gone: dict[Path, set[str]] = {}
        for path, lost in losses.gone.items():
            lost = {term for term in lost if term in self._in_base or is_number(term)}
            if path in self._dropped_by_oracle:
                lost = (lost - self._dropped_by_oracle[path]) | self._misread(path, facts, given, new)
            if self._facts[path].line in unsure or self._base is not self._broken:
                # These facts may be unparsed text. Once it parses, `meaning` may rewrite its terms.
                lost = {term for term in lost if not 0 < self._in_base[term] <= given[term]}
            if self._facts[path].line in unsure:
                lost -= {term for term in sorted(lost)[:_MAX_COMPARED] if is_respelled(term)}
            gone[path] = lost - {keywords.get(self._facts[path].line)}
        left = {finding.message for finding in submission.findings}
        emptied = [each for each in self._places.findings if self._lost_every_side(each, losses, given)]
        free = self._deletable(emptied) - self._rekeyed(gone, losses)
        gone = {path: lost for path, lost in gone.items() if lost and self._facts[path].line not in free}
        trials = 0
        for located in self._places.findings:
            if gone and located.finding.message not in left and located not in emptied:
                excused = self._excused(located, gone, losses, given)
                trials += bool(excused)
                if excused and trials <= _MAX_TRIALS and self._could_have_stayed(excused, submission):
                    continue
                gone = {path: rest for path, lost in gone.items() if (rest := lost - excused.get(path, set()))}
        return list(gone)

    def _unknown_keywords(self) -> dict[int, str]:
        """Maps each line to its unknown keyword, unless that is clearly a typo of the oracle's choice."""
        findings = (each.finding for each in self._places.findings)
        lines = (each.line for each in findings if each.message.startswith(UNKNOWN_KEYWORD))
        firsts = {line: term for line in lines for term in self._lines.get(line, [])[:1]}
        return {line: term for line, term in firsts.items() if len(term) < 3 or not _has_like(term, self._corrections)}

    def _misread(self, path: Path, facts: Facts, given: Counter[str], new: Counter[str]) -> set[str]:
        """For a line that the oracle rewrote, returns the lost terms that the oracle kept or corrected."""
        if path in facts and path in self._repaired and facts[path].value == self._repaired[path].value:
            return set()
        line = self._lines.get(self._facts[path].line, [])[:_MAX_COMPARED]
        return {
            term
            for term in line
            if given[term] < self._in_base[term]
            and (
                is_number(term)
                if self._in_repaired[term] >= self._in_base[term]
                else _has_like(term, self._corrections)
            )
            and not _has_like(term, new)
        }

    def _lost_every_side(self, located: LocatedFinding, losses: TermLosses, given: Counter[str]) -> bool:
        """Returns whether the submission removed every side of a conflict, when removing one was enough."""
        if located.finding.code == "duplicate-key":
            # The oracle kept the first entry or merged the two. Only the second entry may replace the first.
            return not (self._in_broken - self._in_base) & (given - self._in_base)
        if len(located.sides) == 1 or not located.finding.may_delete:
            return False
        lines, missing = _lines_of(located), self._in_broken - given
        typos = {path: lost for path, lost in self._dropped_by_oracle.items() if path in self._repaired}
        damaged = {self._facts[path].line for path, lost in losses.gone.items() if lost - typos.get(path, set())}
        return not any(
            damaged.isdisjoint(side) or _others_account_for(missing, self._on(side), self._on(lines - set(side)))
            for side in located.sides
        )

    def _deletable(self, emptied: list[LocatedFinding]) -> set[int]:
        """Returns the lines whose terms need not be preserved."""
        must_stay = [
            each
            for each in self._places.findings
            if self._is_misplaced(each)
            or (len(each.sides) > 1 and not each.finding.may_delete and each.finding.code != "duplicate-key")
        ]
        return self._places.deletable.difference(*map(_lines_of, [*emptied, *must_stay]))

    def _is_misplaced(self, located: LocatedFinding) -> bool:
        """Returns whether the oracle moved an unknown key to where it belongs.

        Moving it into a free-form mapping does not count.
        """
        lines, at = located.sides[0], located.finding.data
        if located.finding.code != "unknown-key" or not isinstance(at, Violation):
            return False
        if located.finding.message in self._unrepaired or self._on(lines) & (self._in_base - self._in_repaired):
            return False
        return not at.node.raw or all(self._in_base[term] > 1 for term in terms(at.node.head.raw))

    def _rekeyed(self, gone: dict[Path, set[str]], losses: TermLosses) -> set[int]:
        """Returns the lines of unknown keys that were moved or corrected and not deleted.

        Their values must be preserved.
        """
        alone = {line for each in self._places.findings if len(each.sides) == 1 for line in each.sides[0]}
        return {
            self._facts[path].line
            for path in islice((path for path in gone if self._facts[path].line in alone), _MAX_COMPARED)
            if path and all(_has_like(term, losses.new_keys) for term in terms(path[-1]))
        }

    def _could_have_stayed(self, excused: dict[Path, set[str]], submission: ParsedFile) -> bool:
        """Returns whether the repair still works with the replaced term restored.

        If so, that term was not the faulty one.
        """
        lost = set().union(*excused.values())
        if len(lost) > 1:
            return False
        line = Lines(self._base.text)[self._facts[next(iter(excused))].line]
        text = self._format.without_comments(submission.text)
        trials = islice(with_term_put_back(text, line, lost.pop(), self._in_base), _MAX_TRIALS)
        readings = (read(self._format, each) for each in trials)
        return any(each.facts and len(each.findings) <= len(submission.findings) for each in readings)

    def _is_ambiguous(self, located: LocatedFinding) -> bool:
        """Returns whether the file leaves the correct value of the faulty statement undetermined."""
        finding = located.finding
        # The oracle declares an undefined name, but another name of the file may have been meant.
        return finding.code == "undefined" or (finding.message in self._unrepaired and finding.code != "required")

    def _excused(
        self, located: LocatedFinding, gone: dict[Path, set[str]], losses: TermLosses, given: Counter[str]
    ) -> dict[Path, set[str]]:
        """Returns the terms that one finding's repair may have replaced, in any of the conflicting statements."""
        own, *others = located.sides
        code, is_open, novel = located.finding.code, self._is_ambiguous(located), given.keys() - self._in_base.keys()
        if any(self._facts[path].line in own for path in losses.gone if path in gone or not others):
            is_free = is_open and not any(self._facts[path].line in own for path in self._dropped_by_oracle)
            paths = [path for path in gone if is_free and self._facts[path].line in own]
        else:
            name = self._on(own).keys()
            paths = [path for path in gone if any(self._facts[path].line in side for side in others)]
            renamed = (path for path in gone if not name.isdisjoint(losses.successors(path)))
            paths += [path for path in renamed if novel.isdisjoint(losses.successors(path))]
            untouched = not any(self._facts[path].line in side for path in losses.gone for side in located.sides)
            if not paths and untouched and is_open and not located.finding.may_add and code != "undefined":
                paths = list(gone)
        lost = {term for path in paths for term in gone[path]}
        new = {term for path in paths[:_MAX_COMPARED] for term in losses.successors(path) & novel}
        has_new_word = not all(is_number(term) or term in LITERALS for term in new)
        if has_new_word and code in ("type", "undefined") and not lost <= LITERALS:
            return {}
        is_a_name = code == "enum" or (len(lost) <= _FEW_WORDS and not has_new_word and not any(map(is_number, lost)))
        return dict.fromkeys(paths, lost) if is_a_name or len(lost) == 1 else {}

    def _count(self, reading: ParsedFile) -> Counter[str]:
        return Counter(terms(self._format.without_comments(reading.text)))

    def _on(self, lines: Iterable[int]) -> Counter[str]:
        return Counter(term for line in lines for term in self._lines.get(line, ()))


def _lines_of(located: LocatedFinding) -> set[int]:
    return {line for side in located.sides for line in side}


def _has_like(term: str, others: Iterable[str]) -> bool:
    return any(are_alike(term, other) for other in islice(others, 10 * _MAX_COMPARED))


def _others_account_for(missing: Counter[str], side: Counter[str], others: Counter[str]) -> bool:
    """Returns whether the other sides of a conflict account for each of this side's missing terms."""
    return all(missing[term] <= others[term] for term in side)
