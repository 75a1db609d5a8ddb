"""Finds text in a step's action or trace, ignoring case and JSON escapes."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from envhost_store import decoding
from envhost_store.archive.entries import Match, Summary
from envhost_store.records import StepRecord

_AROUND_CHARS = 60
_TESTED_WORDS = 3


class _Call(Struct):
    messages: list[Any] = []


class _Trace(Struct):
    """The parts of a trace that contain text. A call's own messages are stored as edits of earlier messages."""

    messages: list[dict[str, Any]] = []
    calls: list[_Call] | None = None


_read_trace = msgspec.json.Decoder(_Trace).decode


def first_own_step(episode: Summary) -> int:
    """Return the first step to search. Steps that a fork shares with its parent match only in the parent."""
    return episode.parent.step + 1 if episode.parent else 0


class Search:
    def __init__(self, text: str) -> None:
        self._text = _in_lower_case(text)
        self._words = sorted(re.findall(rb"\w+", text.encode().lower()), key=len, reverse=True)[:_TESTED_WORDS]

    def may_be_in(self, json: bytes | Raw) -> bool:
        r"""A quick prefilter that avoids most decoding. JSON can hide an ASCII letter only in a `\u00..` escape."""
        lowered = bytes(json).lower()
        for word in self._words:
            if word not in lowered:
                return b"\\u00" in lowered
        return True

    def in_step(self, number: int, step: StepRecord) -> Match | None:
        return self._find(number, "action", step.action) or self._find(number, "trace", step.trace)

    def in_standalone_trace(self, number: int, stored: bytes) -> Match | None:
        record = decoding.read_standalone_trace(stored) if self.may_be_in(stored) else None
        return self._find(number, "trace", record.trace) if record else None

    def _find(self, number: int, part: Literal["action", "trace"], json: Raw) -> Match | None:
        if not (json and self.may_be_in(json)):
            return None
        with contextlib.suppress(ValueError, RecursionError):
            for text in _texts(msgspec.json.decode(json) if part == "action" else _texts_of_trace(_read_trace(json))):
                if (at := _in_lower_case(text).find(self._text)) >= 0:
                    start, end = max(0, at - _AROUND_CHARS), at + len(self._text) + _AROUND_CHARS
                    return Match(number, part, "…" * (start > 0) + text[start:end] + "…" * (end < len(text)))
        return None


def _in_lower_case(text: str) -> str:
    """Lower the case without changing any character's index.

    This is used instead of a case-insensitive regular expression, which can take seconds on a repetitive text.
    """
    return text.replace("İ", "i").lower().replace("ς", "σ")


def _texts_of_trace(trace: _Trace) -> list[Any]:
    edits = [each["content"] for call in trace.calls or () for each in call.messages if isinstance(each, dict)]
    new_texts = [piece for content in edits for piece in content if isinstance(piece, str)]
    return [*({**message, "role": None} for message in trace.messages), *new_texts]


def _texts(value: Any) -> Iterator[str]:
    """Yield every string and number in JSON data, including JSON inside strings, such as a tool call's arguments."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str):
        if value.startswith("{") and "\\" in value:
            with contextlib.suppress(ValueError, RecursionError):
                yield from _texts(msgspec.json.decode(value))
        yield value
    elif value is not None and not isinstance(value, bool):
        yield str(value)
