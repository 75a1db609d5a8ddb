"""Finds the name that a word misspells. A lookup takes the same time however many names there are."""

from collections.abc import Iterable

_LENGTHS = range(3, 61)


class DeletionIndex:
    """Matches a word with one letter dropped, added or changed, or two swapped.

    Names that differ in a digit are distinct.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, list[str]] = {}
        for name in names:
            for form in _forms(name):
                self._names.setdefault(form, []).append(name)

    def meant_by(self, word: str) -> list[str]:
        found = [name for form in _forms(word) for name in self._names.get(form, ())[:8] if name != word]
        return sorted(dict.fromkeys(found), key=lambda name: set(name) != set(word.lower()))


def _forms(word: str) -> list[str]:
    if len(word) not in _LENGTHS:
        return []
    word = word.lower()
    return [word, *(word[:at] + word[at + 1 :] for at, letter in enumerate(word) if not letter.isdigit())]
