"""Repairs a file from its text and the task's hints alone, by trying its format's guesses. This is the oracle."""

from collections.abc import Iterator
from itertools import islice

from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import apply
from envhost_configdebug.files.reading import MeteredReader, ParsedFile

_ROUNDS = 20
_FINDINGS_TRIED = 12
_GUESSES = 60
_WORK = 3_000_000


def repair_steps(reader: MeteredReader, broken: ParsedFile, hints: Hints, compare: int = 1) -> list[ParsedFile]:
    """The file after each repair, starting with `broken`. The last is valid if the guesses were enough.

    Of the first `compare` guesses that help with a finding, it takes the one that leaves the fewest.
    """
    limit = reader.work_done + _WORK
    chain = [broken]
    while len(chain) <= _ROUNDS and not broken.past_limit:
        for finding in chain[-1].findings[:_FINDINGS_TRIED]:
            if better := list(islice(_improvements(reader, chain[-1], finding, hints, limit), compare)):
                chain.append(min(better, key=lambda guess: len(guess.findings)))
                break
        else:
            break
    return chain


def _improvements(
    reader: MeteredReader, current: ParsedFile, finding: Finding, hints: Hints, limit: int
) -> Iterator[ParsedFile]:
    """The guesses that make the file parse or lose a finding; if there is none, the one that parses furthest."""
    furthest, helped = current, False
    for edits in islice(reader.format.repairs(current.text, current.tree, finding, hints), _GUESSES):
        if reader.work_done > limit:
            break
        guess = reader.read(apply(current.text, edits))
        if guess.facts is not None:
            if current.facts is None or len(guess.findings) < len(current.findings):
                helped = True
                yield guess
        elif current.facts is None and _lines_unread(guess) < _lines_unread(furthest):
            furthest = guess
    if not helped and furthest is not current:
        yield furthest


def _lines_unread(reading: ParsedFile) -> int:
    return reading.text.count("\n") - reading.findings[0].line
