"""Injects and repairs the syntax errors that can occur in any YAML file."""

import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from envhost_configdebug.common.base import Difficulty, Fault, FaultKind, Finding
from envhost_configdebug.common.text import Edit, Lines, closest, indent_of
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node, Place, written
from envhost_configdebug.documents.syntax.writer import scalar_source

TreeT = TypeVar("TreeT")
Injector = Callable[[str, Node, random.Random], Iterable[Fault]]

_KEY = r"(?:[\w$./-]+|\"[^\"]*\"|'[^']*')"
_LEAD = r"[ \t]*(?:- +)*"


def per_document(
    name: str, level: Difficulty, inject: Injector, documents: Callable[[TreeT], Iterable[Node]]
) -> FaultKind[TreeT]:
    """Builds a kind of fault for a format's own tree, from an injector that takes the root of one document."""
    return FaultKind(name, level, lambda text, tree, rng: (f for d in documents(tree) for f in inject(text, d, rng)))


def syntax_faults(documents: Callable[[TreeT], Iterable[Node]]) -> list[FaultKind[TreeT]]:
    """Returns the kinds that apply to any YAML file. `documents` extracts the roots from a format's tree."""
    kinds: list[tuple[str, Difficulty, Injector]] = [
        ("missing-colon", "easy", _missing_colon),
        ("tab-indentation", "easy", _tab),
        ("unclosed-quote-or-bracket", "easy", _unclosed),
        ("uneven-indentation", "medium", _uneven),
        ("no-space-after-colon", "medium", _no_space),
        ("duplicate-key", "medium", _duplicate),
        ("missing-quotes", "hard", _unquoted),
    ]
    return [per_document(name, level, inject, documents) for name, level, inject in kinds]


def fallback_faults(documents: Callable[[TreeT], Iterable[Node]]) -> list[FaultKind[TreeT]]:
    """Returns the kinds that apply even to a file of one or two lines."""
    return [per_document("stray-tab", "easy", _any_tab, documents)]


def _any_tab(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    """Indents a line that starts a value with a tab, in place of its spaces."""
    lines = Lines(text)
    for number in dict.fromkeys(node.head.line for node in (root, *(place.node for place in written(root)))):
        yield Fault([lines.replace(number, "\t" + lines[number].lstrip(" "))])


def _entries(root: Node) -> Iterator[Place]:
    """Returns the entries of block mappings."""
    return (place for place in written(root) if place.node.key and not place.parent.style)


def _one_line(text: str, node: Node) -> bool:
    return bool(node.raw) and "\n" not in text[node.head.start : node.end]


def _between_siblings(text: str, root: Node) -> Iterator[Node]:
    """Yields the one-line entries whose correct indentation is clear from the lines above and below."""
    for parent in (root, *(place.node for place in written(root))):
        nodes = [] if parent.style else list(parent.fields.values())
        for index, (node, after) in enumerate(pairwise(nodes)):
            settled = index == 0 or _one_line(text, nodes[index - 1])
            if settled and after.start > node.start and _one_line(text, node) and edits.starts_line(text, node):
                yield node


def _missing_colon(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for _, node, _ in _entries(root):
        if text.startswith(":", node.head.end) and " " not in node.head.raw:
            yield Fault([Edit(node.head.end, node.head.end + 1, "")])


def _no_space(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for _, node, _ in _entries(root):
        if _one_line(text, node):
            yield Fault([Edit(node.head.end, node.start, ":")])


def _tab(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for node in _between_siblings(text, root):
        if width := edits.column(text, node):
            yield Fault([Edit(node.head.start - width, node.head.start, "\t")])


def _uneven(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for node in _between_siblings(text, root):
        yield Fault([edits.shift(text, node, rng.choice((1, -1)) if edits.column(text, node) else 1)])


def _unclosed(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for _, node, parent in written(root):
        if node.style in ("'", '"', "flow") and not parent.style and "\n" not in edits.source(text, node):
            yield Fault([Edit(node.end - 1, node.end, "")])


def _duplicate(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    """Repeats a line, or repeats a section's header in the middle of the section."""
    for _, node, _ in _entries(root):
        if not edits.starts_line(text, node):
            continue
        line = text[edits.line_start(text, node.head.start) : edits.line_end(text, node.head.start)]
        later = [child for _, child in node.children() if child.start > node.start][1:]
        if _one_line(text, node):
            yield Fault([Edit(edits.line_end(text, node.end), edits.line_end(text, node.end), line)])
        elif later and not node.style and "&" not in line:
            at = edits.line_start(text, rng.choice(later).head.start)
            yield Fault([Edit(at, at, line)])


def _unquoted(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for _, node, parent in written(root):
        quoted = node.style in ("'", '"') and not parent.style and _one_line(text, node)
        if quoted and re.search(r"^[*@%`]|: \S", node.raw) and " #" not in node.raw:
            yield Fault([edits.set_source(node, node.raw)])


def syntax_repairs(text: str, finding: Finding) -> Iterator[Sequence[Edit]]:
    """Yields candidate repairs for a finding of `yaml_reader`, and nothing for any other finding."""
    lines = Lines(text)
    if finding.code == "duplicate-key":
        yield from _join(text, *finding.data)
    elif finding.code == "unknown-anchor":
        alias, anchors = finding.data
        yield from ([edits.set_source(alias, f"*{name}")] for name in closest(edits.source(text, alias)[1:], anchors))
    elif finding.code == "syntax":
        suspects = [near for line in finding.data for near in (line, _neighbour(lines, line, -1))]
        suspects.append(_neighbour(lines, suspects[1], -1))
        for repair in (_close, _punctuate, _reindent):
            for number in dict.fromkeys(suspects):
                line = lines[number]
                yield from ([lines.replace(number, new)] for new in repair(lines, number) if new != line)


def _neighbour(lines: Lines, number: int, step: int) -> int:
    """Returns the nearest line, in the direction of `step`, that is neither blank nor a comment."""
    while lines.start(number + step) < len(lines.text) and number + step > 0:
        number += step
        if lines[number].strip()[:1] not in ("", "#"):
            break
    return number


def _close(lines: Lines, number: int) -> Iterator[str]:
    match = re.match(rf"({_LEAD}(?:{_KEY}: +)?)(.*)", lines[number].rstrip())
    lead, value = match.groups() if match else ("", "")
    value, mark, comment = value.partition(" #")
    value, rest = value.rstrip(), mark + comment
    if value[:1] in ("'", '"'):
        if value.count(value[0]) % 2:
            yield lead + value + value[0] + rest
    elif value[:1] in ("[", "{"):
        if value.count("[") + value.count("{") > value.count("]") + value.count("}"):
            yield lead + value + ("]" if value[0] == "[" else "}") + rest
    elif re.search(r"^[*@%`]|: \S", value) and (":" in lead or ": " not in value):
        yield lead + scalar_source(value, '"') + rest


def _punctuate(lines: Lines, number: int) -> Iterator[str]:
    line = lines[number]
    if not re.match(rf"{_LEAD}{_KEY}:(\s|$)", line):
        yield re.sub(rf"^({_LEAD}{_KEY}):", r"\1: ", line)
        yield re.sub(rf"^({_LEAD}(?!- ){_KEY})(?=\s|$)", r"\1:", line)
        yield re.sub(rf"^({_LEAD}{_KEY}) *= *", r"\1: ", line)
    yield re.sub(r"^(\s*)-(?=\S)", r"\1- ", line)


def _reindent(lines: Lines, number: int) -> Iterator[str]:
    above, below = (lines[_neighbour(lines, number, step)] for step in (-1, 1))
    widths = (indent_of(below), indent_of(above), indent_of(above) + 2, indent_of(lines[number].expandtabs(2)))
    in_use = {indent_of(lines[each]) for each in range(number - 50, number) if lines[each].strip()} | {0}
    nearest = sorted(in_use, key=lambda width: (abs(width - indent_of(lines[number])), width))
    for width in dict.fromkeys([*widths, *nearest[:3]]):
        yield " " * width + lines[number].lstrip()
    yield " " * indent_of(above) + "- " + lines[number].lstrip()


def _join(text: str, first: Node, second: Node) -> Iterator[Sequence[Edit]]:
    """Drops a repeated entry, or moves a repeated section's content into the first."""
    start, end = edits.line_start(text, second.head.start), edits.line_end(text, second.end)
    if first.value != second.value and not (first.is_scalar or first.style or second.is_scalar or second.style):
        body = text[edits.line_end(text, second.head.start) : end]
        at = edits.line_end(text, first.end)
        yield [Edit(at, at, body), Edit(start, end, "")]
    elif edits.starts_line(text, second):
        yield [Edit(start, end, "")]
