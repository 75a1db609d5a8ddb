"""Finds the name that a word misspells. A lookup takes the same time however many names there are."""

from collections.abc import Iterable

_LONGEST = 60


class AnagramIndex:
    """Matches a word with dropped, added or swapped letters. Changed letters do not match: USER_UID is not USER_GID."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._whole: dict[str, str] = {}
        self._shortened: dict[str, str] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        if 2 < len(name) <= _LONGEST:
            self._whole[_letters(name)] = name
            self._shortened.update(dict.fromkeys(_one_less(name), name))

    def meant_by(self, word: str) -> str | None:
        if len(word) > _LONGEST:
            return None
        letters = _letters(word)
        found = self._whole.get(letters) or self._shortened.get(letters)
        return found or next((self._whole[each] for each in _one_less(word) if each in self._whole), None)


def _letters(word: str) -> str:
    return word[:1] + "".join(sorted(word[1:]))


def _one_less(word: str) -> list[str]:
    letters = _letters(word)
    return [letters[:at] + letters[at + 1 :] for at in range(1, len(letters)) if letters[at].isalpha()]
