"""What the readers of data sets share: the row type, its stored form, and errors and notes for the user."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Self

import msgspec

MAX_ROW_BYTES = 4 << 20
_PLACES_NAMED = 5

Row = Mapping[str, Any]
LocatedRows = Iterator[tuple[str, Row]]
"""Pairs of a location in the source, such as `line 7`, and the row at that location."""


class DatasetError(ValueError):
    """A data set cannot be read. The message gives the source, the line or row, and the cause."""


class Number(float):
    """A non-integer JSON number. It behaves as a float, but prints as it was written, such as 3.10."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text


class Notes:
    """Collects warnings about one source. Repeats are merged into one message that lists the first locations."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._places: dict[str, list[str]] = {}

    def add(self, message: str, place: str | None = None) -> None:
        self._counts[message] += 1
        places = self._places.setdefault(message, [])
        if place and len(places) < _PLACES_NAMED:
            places.append(place)

    def __iter__(self) -> Iterator[str]:
        for message, places in self._places.items():
            more = self._counts[message] - len(places)
            yield f"{message} ({', '.join(places)}{f' and {more:,} more' if more else ''})" if places else message


def _plain(value: Any) -> Any:
    if isinstance(value, Number):
        return msgspec.Raw(value.text)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy scalars and arrays.
        return value.tolist()
    if hasattr(value, "isoformat"):  # pandas timestamps.
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} is not JSON data")


encode_row = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


def decode_row(encoded: bytes | msgspec.Raw) -> Row:
    row: Row = json.loads(bytes(encoded), parse_float=Number)
    return row
