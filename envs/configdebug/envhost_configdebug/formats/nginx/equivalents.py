"""Equivalent spellings that `meaning` does not normalise: regular expressions, and variables with two names."""

import re
from collections.abc import Callable, Hashable, Iterator

from envhost_configdebug.common.base import Path
from envhost_configdebug.common.equivalence import NormalForm, Values, with_strings

_BEFORE_A_PATTERN = ("~", "~*", "!~", "!~*", "rewrite")
_CAPTURE = re.compile(r"\$\{?[1-9]")
_SYNONYMS = {"$query_string": "$args", "$document_uri": "$uri"}
_USUAL_PORT = re.compile(r"^(?:(http://[0-9.]+):80|(https://[0-9.]+):443)(?=/|$)")
_LIST_HEADERS = ("cache-control", "vary", "permissions-policy", "access-control-allow-methods")

# Escapes and character sets are mapped to private-use characters, so their brackets are not read as groups.
_ATOM = re.compile(r"\\.|\[\^?+\]?+(?>\\.|[^\]\\])*+\]", re.DOTALL)
_SAME_ATOMS = {r"\/": "/", r"\-": "-", "[0-9]": r"\d", "[.]": r"\."}
_HIDDEN = {ord(mark): 0xE000 + ord(mark) for mark in "()|.*$"}
_CHOICE = re.compile(r"(?<=\()[^()?][^()]*+(?=\))")


def normal_form(original: Values) -> NormalForm:
    capturing = {_pattern(each, captures=False) for each in _read_by_number(original)}

    def pattern(source: str) -> str:
        loose = _pattern(source, captures=False)
        return _pattern(source, captures=True) if loose in capturing else loose

    def normal(path: Path, value: Hashable) -> tuple[Path, Hashable]:
        if path[-2:-1] == ("order of",) and isinstance(value, tuple):
            value = tuple(_with_patterns(key, pattern) for key in value)
        elif path[-2:-1] == ("add_header",) and path[-1] in _LIST_HEADERS:
            value = with_strings(value, lambda text: text.replace(", ", ","))
        elif path[-1:] == ("proxy_pass",):
            value = with_strings(value, lambda url: _USUAL_PORT.sub(r"\1\2", url))
        return _with_patterns(path, pattern), with_strings(value, _with_usual_names)

    return normal


def _with_usual_names(text: str) -> str:
    return re.sub(r"\$\w+", lambda found: _SYNONYMS.get(found[0], found[0]), text)


def _pattern_places(path: Path) -> list[int]:
    """Returns the indices of the regular expressions in a path.

    In a `map`, the modifier and the pattern are one word.
    """
    return [
        at
        for at, step in enumerate(path[1:], 1)
        if isinstance(step, str) and (path[at - 1] in _BEFORE_A_PATTERN or re.match(r"~\*?+.", step))
    ]


def _with_patterns(path: Path, change: Callable[[str], str]) -> Path:
    places = _pattern_places(path)
    return tuple(change(str(step)) if at in places else step for at, step in enumerate(path))


def _read_by_number(original: Values) -> Iterator[str]:
    """Yields the patterns whose groups may be read as `$1`.

    A rewrite reads the groups of its own pattern. Any other directive may read those of any earlier match.
    """
    readers = [path for path, value in original.items() if _CAPTURE.search(f"{path[-3:]}{value}")]
    others = [path for path in readers if "rewrite" not in path[-3:]]
    yield from (str(path[at]) for path in readers for at in _pattern_places(path)[-1:])
    yield from (str(path[at]) for path in others for at in _pattern_places(path))
    for path in original if others else ():
        yield from (str(path[at]) for at in _pattern_places(path) if path[max(at - 2, 0)] != "location")


def _pattern(source: str, captures: bool) -> str:
    """Normalises a pattern.

    Unless `captures` is true, groups are treated as non-capturing and their alternatives are sorted.
    """
    captures = captures or bool(re.search(r"\\[1-9g]", source))
    text = _ATOM.sub(lambda atom: _SAME_ATOMS.get(atom[0], atom[0]).translate(_HIDDEN), source)
    text = re.sub(r"(\([^()|]*)\$\)$", r"\1)$", text)
    text = re.sub(r"(\.\*\)?)\$$", r"\1", text)
    if captures:
        return text
    text = re.sub(r"\((?!\?)([^()|]*+)\)(?![*+?{])", r"\1", text.replace("(?:", "("))
    return _CHOICE.sub(lambda choices: "|".join(sorted(choices[0].split("|"))), text)
