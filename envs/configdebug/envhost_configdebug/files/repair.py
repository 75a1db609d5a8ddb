"""The oracle's search: it repairs a file from the text and the hints alone, by trying the format's candidates."""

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
    """Returns `broken`, followed by the file after each repair. The last version is valid if the search succeeded.

    For each finding, the first `compare` candidates that help are compared, and the one with the fewest findings is
    applied.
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
    """Yields the candidates that make the file parse or remove a finding, or else the one that parses furthest."""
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
