"""Scores the similarity of two names, allowing for initials, particles, contractions and similar sounds."""

import functools
import re

from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq

from envhost_aegis.matching.names import one_spelling

# fmt: off
_PARTICLES = (
    "al", "el", "ul", "bin", "bint", "binti", "ould", "da", "das", "de", "del", "della", "den", "der", "di", "do",
    "dos", "du", "la", "las", "le", "los", "ten", "ter", "van", "von", "zu",
)
_TITLES = (
    "sir", "prof", "sheikh", "shaykh", "haji", "mullah", "general", "colonel", "major", "captain", "jr", "sr",
    "group", "holding", "holdings",
)
# fmt: on
_MINOR = frozenset(map(one_spelling, (*_PARTICLES, *_TITLES)))
"""Particles and titles, which records of the same name often omit."""

_NO_VOWELS = str.maketrans("", "", "aeiou")
_NEAR_SOUNDS = str.maketrans("bdgzcl", "ptkssr", "aeiouh ")
_REPEATED = re.compile(r"([a-z])\1+")

_MAX_INITIALS = 4
_MAX_CONTRACTION_LENGTH = 4
_MIN_SOUNDS = 5
_SAME_SOUNDS = 94
_SAME_LETTERS = 60
_SHORTENED = 80
_WORD_MISSING = 3
_LONE_WORD = 12
_ONE_WORD_SWAPPED = 5
_MINOR_WORDS_DROPPED = 3
_SOUNDS_ALIKE = 78


def similarity(one: str, other: str) -> float:
    """Score two results of `spelling` from 0 to 100: the best of as written, without minor words, and by sound."""
    score = _as_written(one, other)
    major = _major_words(one), _major_words(other)
    if major != (one, other):
        score = max(score, _as_written(*major) - _MINOR_WORDS_DROPPED)
    return max(score, _SOUNDS_ALIKE) if _sound_alike(*major) else score


def _sound_alike(one: str, other: str) -> bool:
    """Whether two names have nearly the same consonants, and share enough letters to rule out coincidence."""
    ours, theirs = _sounds(one), _sounds(other)
    if min(len(ours), len(theirs)) < _MIN_SOUNDS or ours[0] != theirs[0]:
        return False
    return fuzz.ratio(ours, theirs) >= _SAME_SOUNDS and fuzz.ratio(one, other) >= _SAME_LETTERS


@functools.lru_cache(maxsize=4096)
def _major_words(words: str) -> str:
    return " ".join(word for word in words.split() if word not in _MINOR) or words


@functools.lru_cache(maxsize=4096)
def _sounds(words: str) -> str:
    """Return only the consonants, merging those that transliterations often confuse, such as b and p."""
    return _REPEATED.sub(r"\1", words.translate(_NEAR_SOUNDS))


def _as_written(one: str, other: str) -> float:
    """Compare two names word by word and with spaces removed, and return the better score."""
    fewer, more = sorted((_regrouped(one, other), _regrouped(other, one)), key=len)
    joined = fuzz.ratio("".join(fewer), "".join(more))
    return max(_word_by_word(fewer, more), joined if len(fewer) != len(more) else joined - _ONE_WORD_SWAPPED)


def _regrouped(words: str, other: str) -> list[str]:
    """Split a name into words to fit `other`: join words that it writes as one, and split up its initials."""
    theirs = other.split()
    grouped: list[str] = []
    for word in words.split():
        if grouped and grouped[-1] + word in theirs:
            grouped[-1] += word
        elif len(word) <= _MAX_INITIALS and word not in theirs:
            grouped += _initials(other).get(word, word.split())
        else:
            grouped.append(word)
    return grouped


@functools.lru_cache(maxsize=4096)
def _initials(words: str) -> dict[str, str]:
    """Map each run of consecutive initials, normalized as one word, to those initials."""
    letters = "".join(word[0] for word in words.split())
    runs = (letters[start : start + size] for size in range(2, _MAX_INITIALS + 1) for start in range(len(letters)))
    return {one_spelling(run): run for run in runs if 1 < len(run) < len(letters) and len(one_spelling(run)) > 1}


def _word_by_word(fewer: list[str], more: list[str]) -> float:
    """Match the words greedily and average their scores. A missing word costs little, unless only one word is left."""
    pairs = sorted(
        ((_word_similarity(a, b), i, j) for i, a in enumerate(fewer) for j, b in enumerate(more)), reverse=True
    )
    paired: dict[int, int] = {}
    scores = []
    for score, i, j in pairs:
        if i not in paired and j not in paired.values():
            paired[i] = j
            scores.append(score)
    if all(min(len(fewer[i]), len(more[j])) == 1 for i, j in paired.items()):
        return 0.0
    mean, unpaired = sum(scores) / len(scores), len(more) - len(fewer)
    if len(fewer) == 1 and unpaired:
        return mean * mean / 100 - _LONE_WORD - unpaired * _WORD_MISSING
    return mean - unpaired * _WORD_MISSING


def _word_similarity(one: str, other: str) -> float:
    """Score two words. An initial or contraction is similar to its full word, and vowels count less than consonants."""
    short, long = (one, other) if len(one) <= len(other) else (other, one)
    letters = fuzz.ratio(short, long)
    if long.startswith(short) or _is_contraction(short, long):
        return max(letters, _SHORTENED)
    return max(letters, (letters + fuzz.ratio(short.translate(_NO_VOWELS), long.translate(_NO_VOWELS))) / 2)


def _is_contraction(short: str, long: str) -> bool:
    """Whether `short` has the first and last letter and some consonants of a longer word, like Mfg, Intl and Mohd."""
    if (
        len(short) > _MAX_CONTRACTION_LENGTH
        or len(long) < len(short) + 3
        or (short[0], short[-1]) != (long[0], long[-1])
    ):
        return False
    consonants = short.translate(_NO_VOWELS)
    return len(short) - len(consonants) <= 1 and LCSseq.similarity(consonants, long) == len(consonants)
