"""Plain-text helpers for edits, line numbers and typos."""

import difflib
import random
import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

_LONGEST_NAME = 80


class Edit(NamedTuple):
    """Replaces `text[start:end]` with `new`."""

    start: int
    end: int
    new: str


def apply(text: str, edits: Iterable[Edit]) -> str:
    """Applies edits that do not overlap. All offsets refer to the original text."""
    parts, position = [], 0
    for edit in sorted(edits):
        parts += [text[position : edit.start], edit.new]
        position = edit.end
    return "".join([*parts, text[position:]])


class Lines:
    """Converts between offsets and line numbers, which count from 1."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def number(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def start(self, line: int) -> int:
        """Returns the offset at which the line starts, or the end of the text if there is no such line."""
        return self._starts[max(line, 1) - 1] if line <= len(self._starts) else len(self.text)

    def __getitem__(self, line: int) -> str:
        """Returns the line without its newline, or "" if there is no such line."""
        return self.text[self.start(line) : self.start(line + 1)].removesuffix("\n") if line > 0 else ""

    def replace(self, line: int, new: str) -> Edit:
        """Replaces what is on the line, and keeps its newline."""
        return Edit(self.start(line), self.start(line) + len(self[line]), new)

    def delete(self, first: int, last: int) -> Edit:
        return Edit(self.start(first), self.start(last + 1), "")


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


class Statement(NamedTuple):
    """The lines of a statement.

    `block_last` is the last line of the block that it opens. `header` is the first line of the enclosing block.
    """

    first: int
    last: int
    block_last: int
    header: int | None


def statements_by_indent(text: str) -> list[Statement]:
    """Treats each line that contains a word as a statement, nested under the nearest less indented line above."""
    headers: dict[int, int | None] = {}
    ends: dict[int, int] = {}
    around: list[tuple[int, int]] = []
    previous = 0
    for number, line in enumerate(text.split("\n"), 1):
        if not re.search(r"\w", line):
            continue
        depth = indent_of(line) + line.lstrip().startswith("- ")
        while around and around[-1][0] >= depth:
            ends[around.pop()[1]] = previous
        headers[number] = around[-1][1] if around else None
        around.append((depth, number))
        previous = number
    return [Statement(line, line, ends.get(line, previous), header) for line, header in headers.items()]


def misspell(word: str, rng: random.Random) -> str:
    """Adds one typo after the word's first letter: a letter is dropped or doubled, or two are swapped."""
    places = [index for index in range(1, len(word)) if word[index].isalpha()]
    if not places:
        return word + word[-1:]
    at = rng.choice(places)
    typos = [word[:at] + word[at] + word[at:]]
    if len(word) > 4:
        typos.append(word[:at] + word[at + 1 :])
    if at + 1 in places and word[at] != word[at + 1] and len(word) > 3:
        typos.append(word[:at] + word[at + 1] + word[at] + word[at + 2 :])
    return rng.choice(typos)


def closest(word: str, known: Iterable[str], count: int = 3, cutoff: float = 0.7) -> list[str]:
    """Returns the known words that most resemble `word`, closest first, ignoring case."""
    if len(word) > _LONGEST_NAME:
        return []
    by_lower = {name.lower(): name for name in sorted(known) if name != word and len(name) <= _LONGEST_NAME}
    return [by_lower[name] for name in difflib.get_close_matches(word.lower(), by_lower, count, cutoff)]
