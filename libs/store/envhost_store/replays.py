"""Compares a stored outcome with its replay, for both native and foreign environments."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Raw

from envhost import wire

_OUTCOME = ("observation", "reward", "done", "truncated", "score", "success", "metadata")
SHOWN_CHARS = 2000

Differences = dict[str, dict[str, str]]
"""For each part of an outcome that differs, its `stored` and its `replayed` JSON."""


def differences(
    stored: wire.Turn, replayed: wire.Turn, ignore: Collection[str] = (), shown_chars: int = SHOWN_CHARS
) -> Differences:
    """Return the parts of an outcome that differ. Fields named in `ignore` are skipped, at any depth."""
    found = {}
    for name in _OUTCOME:
        if getattr(stored, name) != getattr(replayed, name):
            old, new = (canonical(getattr(turn, name), ignore) for turn in (stored, replayed))
            if old != new:
                found[name] = _excerpts(old, new, shown_chars)
    return found


def refusal(message: str) -> Differences:
    """Return the difference to report when a replay rejects an action that was originally accepted."""
    return {"outcome": {"stored": "a step", "replayed": message}}


def _excerpts(old: str, new: str, length: int) -> dict[str, str]:
    """Cut both texts to the same range, which contains their first difference."""
    start = 0
    while old[start : start + length] == new[start : start + length]:
        start += length // 2
    return {"stored": old[start : start + length], "replayed": new[start : start + length]}


def canonical(value: Any, ignore: Collection[str] = ()) -> str:
    value = msgspec.json.decode(value) if isinstance(value, Raw) else value
    return msgspec.json.encode(_without(value, ignore) if ignore else value, order="sorted").decode()


def _without(value: Any, names: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(each, names) for key, each in value.items() if key not in names}
    return [_without(each, names) for each in value] if isinstance(value, list) else value
