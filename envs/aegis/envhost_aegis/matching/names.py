"""Normalizes a name's script, spelling, word order, punctuation and legal form."""

import functools
import re

from anyascii import anyascii

from envhost_aegis.matching.legal_forms import without_legal_form

_FILLER = frozenset({"and", "the", "of", "mr", "mrs", "ms", "dr"})
_SOUNDS = {
    "x": "ks", "ph": "f", "w": "v", "kh": "h", "ck": "k", "q": "k", "y": "i", "j": "i",
    "ou": "u", "oo": "u", "ee": "i", "sch": "s", "sh": "s", "tch": "c", "ch": "c", "zh": "z", "off": "ov",
    "ibn": "bin",
}  # fmt: skip
_SOUND = re.compile("|".join(sorted(_SOUNDS, key=len, reverse=True)))
_SCRIPT_HINTS = (
    (re.compile(r"[\u4e00-\u9fff\uac00-\ud7a3]"), r" \g<0> "),  # A Han or Hangul syllable may be a word.
    (re.compile(r"\b\u0627\u0644(?!\u0644\u0647)"), "al "),  # The Arabic article, other than in Allah.
    (re.compile(r"\u0627|\b\u0639"), "a"),  # Alif, and ayn at the start of a word.
    (re.compile(r"\B\u0648"), "u"),  # Waw inside a word, which is mostly a vowel.
)
_DOTTED = re.compile(r"\b(?:[a-z]\.)+[a-z]\b")
_DOUBLED = re.compile(r"([a-z])\1+")
_WORD = re.compile(r"[a-z0-9]+")
_UNITS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_TENS = ("ten", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBER = re.compile(
    r"\b(?:({tens})(?:[ -]({units}))?|({units}))\b".format(tens="|".join(_TENS), units="|".join(_UNITS))
)


@functools.lru_cache(maxsize=1024)
def spelling(name: str) -> str:
    """Return the normalized words of a name in their original order, without legal forms and filler words."""
    text = _romanised(name).lower().replace("'", "").replace("`", "")
    text = _NUMBER.sub(_in_digits, _DOTTED.sub(lambda letters: letters[0].replace(".", ""), text))
    words = _WORD.findall(text)
    distinctive = [word for word in without_legal_form(" ".join(words)).split() if word not in _FILLER]
    return " ".join(map(one_spelling, distinctive or words))


def name_key(name: str) -> str:
    """Return a key that is equal for names that differ only in spelling, word order or legal form."""
    return in_any_order(spelling(name))


def in_any_order(words: str) -> str:
    """Sort the words in a result of `spelling`."""
    return " ".join(sorted(words.split()))


def acronym(words: str) -> str:
    """Return the initials of a result of `spelling`, or an empty string if it has fewer than three words."""
    letters = "".join(word[0] for word in words.split())
    return letters if len(letters) > 2 else ""


def _romanised(name: str) -> str:
    """Transliterate to ASCII, adding the word breaks and vowels that a letter-by-letter conversion would lose."""
    if name.isascii():
        return name
    for pattern, replacement in _SCRIPT_HINTS:
        name = pattern.sub(replacement, name)
    return anyascii(name)


def _in_digits(number: re.Match[str]) -> str:
    tens, unit = number[1], number[2] or number[3]
    return str((10 * (_TENS.index(tens) + 1) if tens else 0) + (_UNITS.index(unit) + 1 if unit else 0))


@functools.lru_cache(maxsize=4096)
def one_spelling(word: str) -> str:
    """Normalize a lower-case word, so that each sound has one spelling and no letter is doubled."""
    return _DOUBLED.sub(r"\1", _SOUND.sub(lambda sound: _SOUNDS[sound[0]], word))
