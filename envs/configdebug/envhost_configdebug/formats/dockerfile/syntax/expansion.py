"""Handles the quotes, escapes and variables in the instructions that Docker expands itself, without a shell."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envhost_configdebug.common.base import MAX_DEPTH

_NAME = re.compile(r"[0-9]+|[@*#?$!-]|\w*")
_MODIFIER = re.compile(r":?[-+?]|##?|%%?|//?")
_ORDINARY = re.compile(r"""[^"'\\`$}]+|.""", re.DOTALL)
_LONGEST_VALUE = 1000


class Variable(NamedTuple):
    """`${name<modifier><operand>}`."""

    name: str
    modifier: str = ""
    operand: "Parts" = ()


Parts = tuple[str | Variable, ...]
Values = Mapping[str, str | None]
"""The variables in scope. A value is None if it is known only at build time."""


class ExpansionError(Exception):
    """A word cannot be expanded. `closer` is the missing quote or brace, if that is the cause."""

    def __init__(self, message: str, closer: str = "") -> None:
        super().__init__(message)
        self.closer = closer


def read_word(word: str, escape: str) -> Parts:
    """Splits a word into literal text and variables. Quoting does not affect the result."""
    if not any(mark in word for mark in ("$", '"', "'", escape)):
        return (word,) if word else ()
    return _Reader(word, escape).read(depth=0)


def variables_in(parts: Parts) -> Iterator[Variable]:
    for part in parts:
        if isinstance(part, Variable):
            yield part
            yield from variables_in(part.operand)


def expand(parts: Parts, values: Values, unset: str | None = None) -> str | None:
    """Returns the word's value, or None if that cannot be known.

    A variable that is not in scope has the value `unset`.
    """
    pieces = [part if isinstance(part, str) else _value_of(part, values, unset) for part in parts]
    known = [piece for piece in pieces if piece is not None]
    return "".join(known) if len(known) == len(pieces) and sum(map(len, known)) <= _LONGEST_VALUE else None


def _value_of(variable: Variable, values: Values, unset: str | None) -> str | None:
    value = values.get(variable.name, unset)
    if value is None or not variable.modifier:
        return value
    if variable.modifier == ":-":
        return value or expand(variable.operand, values, unset)
    return value and expand(variable.operand, values, unset) if variable.modifier == ":+" else None


class _Reader:
    def __init__(self, word: str, escape: str) -> None:
        self.word, self.escape, self.at = word, escape, 0

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.word, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def read(self, depth: int) -> Parts:
        """Reads to the end of the word or, inside `${`, to its `}`."""
        parts: list[str | Variable] = []
        literal: list[str] = []
        in_quotes = False
        while (piece := self._take(_ORDINARY)) and not (piece == "}" and depth and not in_quotes):
            following = self.word[self.at : self.at + 1]
            if piece == '"':
                in_quotes = not in_quotes
            elif piece == "'" and not in_quotes:
                literal.append(self._single_quoted())
            elif piece == self.escape and (not in_quotes or following in ('"', "$", self.escape)):
                literal.append(following)
                self.at += 1
            elif piece == "$" and (variable := self._variable(depth)):
                parts += ["".join(literal), variable]
                literal = []
            else:
                literal.append(piece)
        if in_quotes:
            raise ExpansionError("unexpected end of statement while looking for matching double-quote", '"')
        if depth and not piece:
            raise ExpansionError("syntax error: missing '}'", "}")
        return tuple(filter(None, [*parts, "".join(literal)]))

    def _single_quoted(self) -> str:
        start, end = self.at, self.word.find("'", self.at)
        if end < 0:
            raise ExpansionError("unexpected end of statement while looking for matching single-quote", "'")
        self.at = end + 1
        return self.word[start:end]

    def _variable(self, depth: int) -> Variable | None:
        if not self.word.startswith("{", self.at):
            name = self._take(_NAME)
            return Variable(name) if name else None
        self.at += 1
        name = self._take(_NAME)
        following = self.word[self.at : self.at + 1]
        if not following:
            raise ExpansionError("syntax error: missing '}'", "}")
        if not name or depth >= MAX_DEPTH:
            raise ExpansionError("syntax error: bad substitution")
        if following == "}":
            self.at += 1
            return Variable(name)
        if not (modifier := self._take(_MODIFIER)):
            raise ExpansionError(f"unsupported modifier ({following}) in substitution", "}")
        return Variable(name, modifier, self.read(depth + 1))
