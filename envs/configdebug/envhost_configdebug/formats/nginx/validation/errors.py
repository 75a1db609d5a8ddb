"""The exception that a rule raises for an invalid directive, and checks that many rules share."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.nginx.syntax.lexer import Word
from envhost_configdebug.formats.nginx.syntax.patterns import pattern_fault
from envhost_configdebug.formats.nginx.syntax.tree import Directive
from envhost_configdebug.formats.nginx.syntax.values import amount, choices, describe

_FACTS_OF_A_SERVER = 3
"""The facts that a repair may add to wrap a directive in a server: the block, its `listen` and its `server_name`."""


class Place(NamedTuple):
    """The `data` of a finding: `part` of `word` is wrong, and one of `known` may have been intended."""

    directive: Directive
    word: Word | None = None
    part: str = ""
    known: Collection[str] = ()


class RuleError(Exception):
    """The first error in one directive's arguments."""

    def __init__(
        self, message: str, word: Word | None = None, part: str = "", known: Collection[str] = (), code: str = "word"
    ) -> None:
        super().__init__(message)
        self.word, self.part, self.known, self.code = word, part or (word.value if word else ""), known, code

    def finding(self, directive: Directive) -> Finding:
        line = self.word.line if self.word else directive.line
        place = Place(directive, self.word, self.part, self.known)
        needs_server = self.code == "context" and directive.context == "http" and len(list(directive.ancestors())) == 1
        return Finding(line, str(self), self.code, place, may_add=_FACTS_OF_A_SERVER if needs_server else 0)


def duplicate(directive: Directive, message: str, first: Directive | None = None) -> Finding:
    lines = (first.line,) if first else ()
    return Finding(directive.line, message, "duplicate", Place(directive), may_delete=True, other_lines=lines)


def require(directive: Directive, word: Word, kind: str, part: str | None = None) -> None:
    """Raises `RuleError` unless the word, or the given part of it, is a value of the kind."""
    value = word.value if part is None else part
    if amount(kind, value) is None:
        message = f'invalid value "{word.value}" in "{directive.name}" directive, it must be {describe(kind)}'
        raise RuleError(message, word, value, choices(kind))


def require_parameters(directive: Directive, words: Sequence[Word], kinds: Mapping[str, str]) -> None:
    """Each word must be a key of `kinds`. One that ends in `=` is followed by a value of its kind."""
    for word in words:
        key, equals, value = word.value.partition("=")
        if key + equals not in kinds:
            known = [each.removesuffix("=") for each in kinds if each.endswith("=") == bool(equals)]
            raise RuleError(f'invalid parameter "{word.value}" in "{directive.name}" directive', word, key, known)
        if equals:
            require(directive, word, kinds[key + equals], value)


def require_pattern(word: Word, pattern: str) -> None:
    if fault := pattern_fault(pattern):
        raise RuleError(f'pcre2_compile() failed: {fault} in "{pattern}"', word, pattern, code="pattern")


def parameter(directive: Directive, key: str) -> Word | None:
    """Returns the directive's argument `key=...`."""
    return next((arg for arg in directive.args if arg.value.startswith(f"{key}=")), None)
