"""Describes the first difference between two JSON values: its path, and both values at that path."""

import json
from typing import Any

CONTEXT = 40
"""How many characters of a text are shown on each side of a difference."""


def difference(first: str, second: str) -> str:
    """Describe the first place where two unequal JSON texts differ."""
    return _describe("", json.loads(first), json.loads(second))


def _describe(path: str, one: Any, other: Any) -> str:
    if isinstance(one, dict) and isinstance(other, dict):
        places = {key: f"{path}.{key}" if path else key for key in one | other}
        if found := _first_unequal(places, one, other):
            return found
        return _describe(f"the order of the keys of {path or 'the data'}", ", ".join(one), ", ".join(other))
    if isinstance(one, list) and isinstance(other, list):
        places = {index: f"{path}[{index}]" for index in range(max(len(one), len(other)))}
        return _first_unequal(places, dict(enumerate(one)), dict(enumerate(other)))
    if isinstance(one, str) and isinstance(other, str) and max(len(one), len(other)) > 2 * CONTEXT:
        at = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
        return f"{path}, at character {at + 1:,}, was {around(one, at)}, then {around(other, at)}"
    return f"{path} was {brief(one)}, then {brief(other)}"


def _first_unequal(places: dict[Any, str], one: dict[Any, Any], other: dict[Any, Any]) -> str:
    for key, place in places.items():
        if key not in one:
            return f"{place} was missing, then {brief(other[key])}"
        if key not in other:
            return f"{place} was {brief(one[key])}, then missing"
        if json.dumps(one[key]) != json.dumps(other[key]):
            # Compare as JSON text, because in Python 1 == 1.0 == True and NaN != NaN.
            return _describe(place, one[key], other[key])
    return ""


def around(text: str, at: int) -> str:
    """Return a quoted excerpt of `text` around the position `at`."""
    start, end = max(0, at - CONTEXT), at + CONTEXT
    return repr("…" * (start > 0) + text[start:end] + "…" * (end < len(text)))


def brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 160 else text[:159] + "…"
