"""Detects edits that hide a fault: they keep its words, but move them to where no rule checks them."""

import re
from collections import Counter
from collections.abc import Sequence

from envhost_configdebug.common.base import AnyFormat
from envhost_configdebug.common.text import Lines, closest
from envhost_configdebug.files.reading import ParsedFile
from envhost_configdebug.scoring.broken_files.faulty_places import UNKNOWN_KEYWORD, FaultyPlaces

_VARIABLE = re.compile(r"(?<!\$)(?>\$\$)*+\$(?:\{++|\w)|\{\{")
_VARIABLE_WITH_TEXT = re.compile(r"""(?<=[^\s"'$\[{])(?<!//)(?:\$[{\w]|\{\{)|\$\{\w++[^}]""")
_STATEMENT = re.compile(r"""^[ \t]*+([\w-]++)([\w \t$"'-]*+)""", re.MULTILINE)
"""A line's first word, and what follows it as far as the first punctuation."""
_SHORTEST_TYPO = 3
_MAX_COMPARED = 30


class MaskDetector:
    """`chain` is the broken file followed by the oracle's repairs. Anything in its first or last version is allowed."""

    def __init__(self, format: AnyFormat, chain: Sequence[ParsedFile], base: ParsedFile, places: FaultyPlaces) -> None:
        self._format = format
        self._known = [format.without_comments(each.text) for each in (chain[0], chain[-1])]
        self._keywords = _keywords(base.text, places, self._known[-1])
        self._missing = places.may_add + sum(each.finding.code == "required" for each in places.findings)

    def found_in(self, submission: ParsedFile) -> list[str]:
        text = self._format.without_comments(submission.text)
        return self._demoted_keywords(text) + ["a variable"] * self._hides_behind_a_variable(text)

    def _hides_behind_a_variable(self, text: str) -> bool:
        """Detects a fault hidden by a variable, as in `allways${X}` or `${X:-allways}`. Such values are not validated.

        Each statement that a finding asks for may add one variable.
        """
        return all(
            len(pattern.findall(text)) > len(pattern.findall(known)) + self._missing
            for pattern in (_VARIABLE, _VARIABLE_WITH_TEXT)
            for known in self._known
        )

    def _demoted_keywords(self, text: str) -> list[str]:
        """Returns the keywords that became another statement's arguments, as in `RUN EXPOSE 80`."""
        broken, repaired = map(self._as_arguments, self._known)
        return list(self._as_arguments(text) - (broken | repaired))

    def _as_arguments(self, text: str) -> Counter[str]:
        return Counter(
            word
            for first, rest in _STATEMENT.findall(text)
            for word in re.findall(r"[\w-]+", rest)
            if word in self._keywords and first not in (word, "-")
        )


def _keywords(text: str, places: FaultyPlaces, repaired: str) -> set[str]:
    """Returns the first words of the faulty statements.

    An unknown word that is not a typo is excluded, because it may be an argument whose keyword is missing.
    """
    lines, usual = Lines(text), {first for first, _ in _STATEMENT.findall(repaired)}
    findings = places.findings[:_MAX_COMPARED]
    unknown = {each.sides[0][0] for each in findings if each.finding.message.startswith(UNKNOWN_KEYWORD)}
    return {
        first
        for line in {each.sides[0][0] for each in findings}
        for first, _ in _STATEMENT.findall(lines[line])
        if line not in unknown or (len(first) >= _SHORTEST_TYPO and closest(first, usual, 1, 0.8))
        if first[0].isalpha()
    }
