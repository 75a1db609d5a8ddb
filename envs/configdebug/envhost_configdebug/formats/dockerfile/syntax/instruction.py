"""One instruction of a Dockerfile, and the ways to split its arguments into words."""

import json
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from envhost_configdebug.common.text import Edit

KEYWORDS = (
    "ADD",
    "ARG",
    "CMD",
    "COPY",
    "ENTRYPOINT",
    "ENV",
    "EXPOSE",
    "FROM",
    "HEALTHCHECK",
    "LABEL",
    "MAINTAINER",
    "ONBUILD",
    "RUN",
    "SHELL",
    "STOPSIGNAL",
    "USER",
    "VOLUME",
    "WORKDIR",
)

_PLAIN = re.compile(r"[^ \t\v\f\r]+")
_QUOTE_AWARE = {
    escape: re.compile(rf"""(?>[^\s"'{e}]++|{e}.?|"(?>[^"{e}]++|{e}.?)*+"?|'[^']*+'?)++""")
    for escape, e in (("\\", r"\\"), ("`", "`"))
}


class Word(NamedTuple):
    """A word as it is written, with its quotes. `start` is its offset in the instruction's `joined` text."""

    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Heredoc(NamedTuple):
    """A heredoc. `start` and `end` are offsets in the file, and span the body and the terminator."""

    marker: Word
    body: str
    start: int
    end: int
    closed: bool


@dataclass(slots=True, eq=False)
class Instruction:
    """One instruction.

    `joined` is its text with continued lines joined. `head` is the first word as written. `name` is the keyword that
    `head` is or misspells, or "" if no keyword is similar.
    """

    joined: str
    pieces: list[tuple[int, int]]
    """Where each of its lines starts: in `joined`, and in the file."""
    escape: str
    line: int
    last_line: int
    end: int
    head: Word
    name: str
    flags: list[Word] = field(default_factory=list)
    rest: Word = field(init=False)
    heredocs: list[Heredoc] = field(default_factory=list)

    def read_arguments(self) -> None:
        """Sets `flags` and `rest`, from what follows `head`."""
        start = len(self.joined)
        for found in _QUOTE_AWARE[self.escape].finditer(self.joined, self.head.end):
            if not found[0].startswith("--"):
                start = found.start()
                break
            if found[0] != "--":
                self.flags.append(Word(found[0], found.start()))
        self.rest = Word(self.joined[start:].rstrip(), start)

    @property
    def start(self) -> int:
        return self.pieces[0][1]

    def offset(self, at: int) -> int:
        """Returns the offset in the file of a position in `joined`."""
        joined_start, file_start = self.pieces[bisect_right(self.pieces, at, key=lambda piece: piece[0]) - 1]
        return file_start + at - joined_start

    def replace(self, word: Word, new: str) -> Edit:
        end = self.offset(word.end - 1) + 1
        return Edit(self.offset(word.start) if word.text else end, end, new)

    def insert(self, at: int, new: str) -> Edit:
        return self.replace(Word("", at), new)

    def words(self) -> list[Word]:
        """Splits the arguments at every space, as FROM, COPY and EXPOSE do."""
        return [Word(found[0], found.start()) for found in _PLAIN.finditer(self.joined, self.rest.start)]

    def quoted_words(self) -> list[Word]:
        """Splits the arguments at spaces outside quotes, as ENV, LABEL and ARG do."""
        pattern = _QUOTE_AWARE[self.escape]
        return [Word(found[0], found.start()) for found in pattern.finditer(self.joined, self.rest.start)]

    def paths(self) -> list[Word]:
        """Returns the arguments of COPY, ADD or VOLUME, in either form."""
        items = json_array(self.rest.text)
        if items is None:
            return self.words()
        return [Word(str(item), self.rest.start) for item in items]

    def pairs(self) -> list[tuple[Word, Word | None]]:
        """Returns the names and values of ENV, LABEL or ARG. The old form `ENV name a value` is one pair."""
        words = self.quoted_words()
        if self.name != "ARG" and len(words) > 1 and "=" not in words[0].text:
            return [(words[0], Word(self.joined[words[1].start : self.rest.end], words[1].start))]
        return [split_pair(word) for word in words]

    def flag(self, name: str) -> Word | None:
        """Returns the value of the first flag of that name."""
        return next((split_pair(each)[1] for each in self.flags if each.text.startswith(f"--{name}=")), None)

    def inner(self) -> "Instruction":
        """Returns what follows ONBUILD or HEALTHCHECK, as an instruction of its own."""
        head = next(iter(self.words()), self.rest)
        inner = Instruction(
            self.joined, self.pieces, self.escape, self.line, self.last_line, self.end, head, head.text.upper()
        )
        inner.heredocs = self.heredocs
        inner.read_arguments()
        return inner


def split_pair(word: Word) -> tuple[Word, Word | None]:
    name, equals, value = word.text.partition("=")
    return Word(name, word.start), Word(value, word.start + len(name) + 1) if equals else None


def json_array(text: str) -> list[object] | None:
    """Returns the exec form's items, or None where Docker would fall back to the shell form."""
    if not text.startswith("["):
        return None
    try:
        items: list[object] = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return items
