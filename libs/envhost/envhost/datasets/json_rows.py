"""Reads rows from JSON text: JSON Lines, concatenated objects, or a list of objects."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

from envhost.datasets.rows import DatasetError, LocatedRows, Notes, Number

_WRAPPERS = ("data", "rows", "records", "items", "examples", "questions", "train")
"""If a file is a single object, these are the keys under which its list of rows may be stored."""
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
"""Whitespace, and two leftovers of concatenating files: byte order marks, and the end-of-file mark of DOS's `copy`."""
_COMMA = re.compile(r"\s*,?\s*")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the key {name!r} appears twice in one object")
    return found


# Python and pandas write a missing value as NaN.
_decoder = json.JSONDecoder(
    parse_float=Number,
    parse_constant=lambda word: None if word == "NaN" else word,
    object_pairs_hook=_object,
    strict=False,
)


def read_json(file: TextIO, notes: Notes) -> LocatedRows:
    """Yield the rows of a JSON file. JSON Lines is streamed, and any other format is read into memory."""
    first = next((line.strip() for line in file if line.strip()), "")
    file.seek(0)
    if first.startswith("{") and first.endswith("}"):
        values = chain.from_iterable(_values(text, number) for number, text in enumerate(file, 1))
    else:
        values = chain(_values(file.read(), 1))
    start = list(islice(values, 2))
    for place, value in _unwrapped(start, notes) if len(start) == 1 else chain(start, values):
        if not isinstance(value, dict):
            raise DatasetError(f'{place}: a row must be an object, such as {{"question": "…", "answer": "…"}}')
        yield place, value


def _values(text: str, line: int) -> Iterator[tuple[str, Any]]:
    """Yield the JSON values in `text`, whose first line is number `line`. A list's items are yielded one by one."""
    counted = 0
    position = _after(_SPACE, text, 0)
    if in_list := text.startswith("[", position):
        position = _after(_SPACE, text, position + 1)
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if in_list and text[position] == "]":
            in_list, end = False, position + 1
        else:
            value, end = _decode(text, position, line)
            yield f"line {line}", value
        position = _after(_COMMA, text, end)
    if in_list:
        raise DatasetError(f"line {line}: the list has no closing ], so the file may be cut short")


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _decode(text: str, position: int, line: int) -> tuple[Any, int]:
    try:
        return _decoder.raw_decode(text, position)
    except json.JSONDecodeError as error:
        line += text[position : error.pos].rstrip("\n").count("\n")
        found = text[error.pos : error.pos + 20].partition("\n")[0]
        raise DatasetError(f"line {line}: this is not JSON ({error.msg.removesuffix(' at')}, at {found!r})") from None
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"line {line}: {error}") from None


def _unwrapped(only: list[tuple[str, Any]], notes: Notes) -> Iterable[tuple[str, Any]]:
    """Return the rows of a file with a single value: the list that it wraps, as in `{"data": [...]}`, or the value."""
    ((_, value),) = only
    for key in _WRAPPERS if isinstance(value, dict) else ():
        rows = value.get(key)
        if rows and isinstance(rows, list) and isinstance(rows[0], dict):
            if others := [name for name in value if name != key]:
                notes.add(f"the rows are those under {key!r}, and {', '.join(map(repr, others[:10]))} were ignored")
            return ((f"row {number}", row) for number, row in enumerate(rows, 1))
    return only
