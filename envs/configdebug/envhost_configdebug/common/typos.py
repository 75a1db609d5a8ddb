"""Distinguishes a mistyped name from a name that is declared in another file."""

import functools
from collections.abc import Iterable

_SHORTEST, _LONGEST = 4, 64


class TypoIndex:
    """An index of declared names. A lookup takes the same time however many names there are."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)

    def meant_by(self, word: str) -> str | None:
        """Returns the declared name that `word` misspells, by a dropped or doubled letter or two swapped ones."""
        if word in self._names or not _SHORTEST <= len(word) <= _LONGEST:
            return None
        for at in _letters(word):
            head, letter, following, tail = word[:at], word[at], word[at + 1 : at + 2], word[at + 2 :]
            undone = head + letter + tail if letter == following else head + following + letter + tail
            if following.isalpha() and undone in self._names:
                return undone
        return self._shortened.get(word)

    @functools.cached_property
    def _shortened(self) -> dict[str, str]:
        short = (name for name in self._names if len(name) <= _LONGEST)
        return {name[:at] + name[at + 1 :]: name for name in short for at in _letters(name)}


def _letters(word: str) -> list[int]:
    return [at for at in range(1, len(word)) if word[at].isalpha()]
