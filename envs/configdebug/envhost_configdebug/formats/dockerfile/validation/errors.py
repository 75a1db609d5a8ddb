"""The exception that a rule raises for an invalid instruction."""

from collections.abc import Collection
from typing import NamedTuple

from envhost_configdebug.common.base import Finding
from envhost_configdebug.formats.dockerfile.syntax.instruction import Instruction, Word


class Place(NamedTuple):
    """The `data` of a finding: `word` is wrong, and one of `known` may have been intended."""

    instruction: Instruction
    word: Word
    known: Collection[str] = ()


class RuleError(Exception):
    """The first error in one instruction. `code` selects the repair."""

    def __init__(
        self, message: str, word: Word, code: str = "word", known: Collection[str] = (), silent: bool = False
    ) -> None:
        super().__init__(message)
        self.word, self.code, self.known, self.silent = word, code, known, silent

    def finding(self, instruction: Instruction) -> Finding:
        return Finding(instruction.line, str(self), self.code, Place(instruction, self.word, self.known), self.silent)
