"""Parses nginx's types of value: flags, sizes, times, numbers and choices."""

import functools
import re
from collections.abc import Hashable

_NUMBER = re.compile(r"[0-9]{1,18}")
_SIZE = re.compile(r"([0-9]{1,18})([kmg]?)", re.IGNORECASE | re.ASCII)
_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_DAY = 86_400_000
_MILLISECONDS = {
    "y": 365 * _DAY,
    "M": 30 * _DAY,
    "w": 7 * _DAY,
    "d": _DAY,
    "h": 3_600_000,
    "m": 60_000,
    "s": 1000,
    "ms": 1,
    "": 1000,
}
_TIME = re.compile("".join(rf"(?:([0-9]{{1,15}}){unit} *)?" for unit in _MILLISECONDS))
_RANGE = re.compile(r"(\d+)\.\.(\d+)")
_KINDS = ("text", "flag", "number", "positive", "integer", "size", "offset", "time", "msec", "variable")


def number(value: str) -> int | None:
    return int(value) if _NUMBER.fullmatch(value) else None


def size(value: str, units: str = "km") -> int | None:
    found = _SIZE.fullmatch(value)
    return int(found[1]) * _BYTES[found[2].lower()] if found and found[2].lower() in units else None


def milliseconds(value: str, without: tuple[str, ...]) -> int | None:
    found = _TIME.fullmatch(value) if value else None
    if not found:
        return None
    parts = {unit: int(count) for unit, count in zip(_MILLISECONDS, found.groups(), strict=True) if count}
    if any(unit in parts for unit in without):
        return None
    return sum(count * _MILLISECONDS[unit] for unit, count in parts.items())


def amount(kind: str, value: str) -> Hashable | None:
    """Parses a value of the given kind into a canonical form. Returns None if the value is invalid.

    A kind is one of `_KINDS`, a range such as `1..9`, a literal word, or several of those joined by `|`.
    """
    if kind == "text":
        return value
    for each in kind.split("|"):
        if (found := _amount_of_one(each, value)) is not None:
            return found
    return None


def _amount_of_one(kind: str, value: str) -> Hashable | None:
    match kind:
        case "flag":
            return value.lower() if value.lower() in ("on", "off") else None
        case "number":
            return number(value)
        case "positive":
            return number(value) or None
        case "integer":
            return value if number(value[1:] if value.startswith(("-", "+")) else value) is not None else None
        case "size":
            return size(value)
        case "offset":
            return size(value, "kmg")
        case "time":
            return milliseconds(value, without=("ms",))
        case "msec":
            return milliseconds(value, without=("y", "M"))
        case "variable":
            return value if "$" in value else None
    if bounds := _RANGE.fullmatch(kind):
        count = number(value)
        return count if count is not None and int(bounds[1]) <= count <= int(bounds[2]) else None
    return kind if kind.lower() == value.lower() else None


@functools.cache
def choices(kind: str) -> tuple[str, ...]:
    """Returns the literal words that the kind accepts."""
    words = kind.replace("flag", "on|off").split("|")
    return tuple(word for word in words if word not in _KINDS and not _RANGE.fullmatch(word))


def describe(kind: str) -> str:
    """Describes the kind, for use after "it must be"."""
    words = {
        "flag": '"on" or "off"',
        "number": "a number",
        "positive": "a number above 0",
        "integer": "a number",
        "size": "a size such as 16k or 8m",
        "offset": "a size such as 16k, 8m or 1g",
        "time": "a time such as 30s, 5m or 7d",
        "msec": "a time such as 500ms, 30s or 5m",
        "variable": "a variable",
    }
    return " or ".join(words.get(each) or _RANGE.sub(r"between \1 and \2", each) for each in kind.split("|"))
