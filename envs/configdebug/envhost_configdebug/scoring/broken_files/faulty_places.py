"""Determines which lines of a user's broken file a repair may change, and which words it may add."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from typing import NamedTuple

from envhost_configdebug.common.base import AnyFormat, Finding, Path
from envhost_configdebug.common.text import Lines, Statement
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.files.reading import ParsedFile

_MAX_FINDINGS = 200
_STATED_LINES, _STATED_LINES_OF_A_CLASH = 10, 100
_ABOUT_THE_VALUE = ("enum", "invalid", "size")
UNKNOWN_KEYWORD = ("unknown directive", "unknown instruction")
MERGE_MARK = re.compile(r"^(?:<{7}|={7}|>{7})(?: .*)?$", re.MULTILINE)


def words(text: object) -> list[str]:
    return re.findall(r"\w+", str(text).lower())


class LocatedFinding(NamedTuple):
    """A finding and its lines.

    `sides` has the faulty statement's block, and then that of each conflicting statement.
    """

    finding: Finding
    sides: list[range]


@dataclass
class FaultyPlaces:
    """Sets of line numbers that limit a repair, and the words that it may introduce."""

    faulty: set[int] = field(default_factory=set)
    """The faulty statements and the blocks that they open. Deleting these is not a repair."""
    blamed: set[int] = field(default_factory=set)
    """The faulty statements without their blocks. A statement that only lacks a key is excluded."""
    wrong_values: set[int] = field(default_factory=set)
    """The statements whose value is wrong. Changing the key does not repair these."""
    deletable: set[int] = field(default_factory=set)
    changeable: set[int] = field(default_factory=set)
    """The faulty statements, their neighbours and the headers around them."""
    settled: set[Path] = field(default_factory=set)
    """The facts that are known to be correct, even if their lines are changeable."""
    movable: set[int] = field(default_factory=set)
    """The lines whose facts may move when a header, a brace or an indentation is repaired."""
    stated: set[str] = field(default_factory=set)
    """The words of the faulty lines."""
    reported: set[str] = field(default_factory=set)
    """The words of the findings."""
    may_add: int = 0
    findings: list[LocatedFinding] = field(default_factory=list)

    @property
    def suspects(self) -> set[int]:
        """The faulty statements, and all the statements that they conflict with."""
        return self.blamed.union(*(side for each in self.findings for side in each.sides[1:]))


def places_in(format: AnyFormat, base: ParsedFile, chain: Sequence[ParsedFile]) -> FaultyPlaces:
    """Locates, in `base`, the findings of every version in the oracle's chain of repairs."""
    statements = list(format.statements(base.text))
    firsts = [statement.first for statement in statements]
    by_first = dict(zip(firsts, statements, strict=True))
    lines, places = Lines(format.without_comments(base.text)), FaultyPlaces()

    def index_at(line: int) -> int:
        return max(bisect_right(firsts, line) - 1, 0)

    findings = _findings(base, chain)
    ring = [each.line for each in findings if each.may_delete and "cycl" in each.message]
    for finding in findings:
        places.reported.update(words(finding.message))
        places.may_add += finding.may_add + (finding.code == "context")  # A misplaced directive may get a block.
        if not statements:
            continue
        index = index_at(finding.line)
        statement = statements[index]
        block = range(statement.first, statement.block_last + 1)
        header = by_first.get(statement.header or 0)
        near = [*statements[max(index - 1, 0) : index + 2], *filter(None, [header])]
        has_a_repair = finding.code in ("type", "enum") or _is_short_form(finding)
        (places.deletable if finding.may_delete and not has_a_repair else places.faulty).update(block)
        if finding.code != "required":
            places.blamed.update(range(statement.first, statement.last + 1))
        if finding.code in _ABOUT_THE_VALUE and not finding.may_delete:
            places.wrong_values.add(finding.line)
        places.changeable.update(line for each in near for line in range(each.first, each.last + 1))
        outer = by_first.get(header.header or 0) if header and chain[0].facts is None else None
        places.movable.update(_blocks([statement, outer or header or statement]))
        places.stated.update(word for line in block[:_STATED_LINES] for word in words(lines[line]))
        others = [statements[index_at(line)] for line in (ring if finding.line in ring else finding.other_lines)]
        others = [each for each in others if each != statement]
        sides = [block, *(range(each.first, each.block_last + 1) for each in others)]
        places.findings.append(LocatedFinding(finding, sides))
        if others:
            clashing = [line for side in sides for line in side[:_STATED_LINES_OF_A_CLASH]]
            places.stated.update(word for line in clashing for word in words(lines[line]))
            places.changeable.update(line for each in others for line in range(each.first, each.last + 1))
            places.movable.update(_blocks(others))
            may_go = finding.may_delete or finding.code in ("drop", "duplicate-key")
            (places.deletable if may_go else places.faulty).update(_blocks(others))
    places.deletable.update(_conflicts(chain[0].text))
    return places


def _is_short_form(finding: Finding) -> bool:
    """Returns whether an unknown key is the start of a known one, as `env` is of `environment`."""
    if finding.code != "unknown-key" or not isinstance(finding.data, Violation):
        return False
    _, node, parent, known = finding.data
    return len(node.head.raw) > 2 and any(key.startswith(node.head.raw) and not parent[key] for key in known)


def _conflicts(text: str) -> Iterable[int]:
    """Yields the lines of unresolved merge conflicts. Either side of a conflict may be deleted."""
    inside = False
    for number, line in enumerate(text.split("\n"), 1):
        inside |= line.startswith("<<<<<<<")
        if inside:
            yield number
        inside &= not line.startswith(">>>>>>>")


def _blocks(statements: Iterable[Statement]) -> Iterable[int]:
    return (line for each in statements for line in range(each.first, each.block_last + 1))


def _findings(base: ParsedFile, chain: Sequence[ParsedFile]) -> list[Finding]:
    """Returns each finding once, with its line in `base`.

    A line whose syntax the oracle repaired also counts as faulty.
    """
    found = list(base.findings)
    known = {finding.message for finding in found}
    for version in chain:
        for finding in version.findings:
            if finding.message not in known:
                known.add(finding.message)
                line, *others = (_carried(at, version.text, base.text) for at in (finding.line, *finding.other_lines))
                may_delete = finding.may_delete and version.facts is not None
                found.append(replace(finding, line=line, other_lines=tuple(others), may_delete=may_delete))
    for before, after in pairwise(chain):
        if before.facts is None:
            line = _carried(_first_difference(before.text, after.text), after.text, base.text)
            found.append(Finding(line, ""))
    return found[:_MAX_FINDINGS]


def _first_difference(one: str, other: str) -> int:
    pairs = zip_longest(one.split("\n"), other.split("\n"))
    return next((number for number, (old, new) in enumerate(pairs, 1) if old != new), one.count("\n") + 1)


def _carried(line: int, old: str, new: str) -> int:
    first = _first_difference(old, new)
    return line if line <= first else max(first, line + new.count("\n") - old.count("\n"))
