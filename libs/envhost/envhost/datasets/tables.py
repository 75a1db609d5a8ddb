"""Reads rows from CSV and TSV text, whether exported from a spreadsheet or typed. All values are strings."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from envhost.datasets.rows import MAX_ROW_BYTES, DatasetError, LocatedRows, Notes

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*')
_RECORDS_LOOKED_AT = 50
_FILE_MARKS = "\ufeff\x1a"
"""Two leftovers of concatenating files: byte order marks, and the end-of-file mark of DOS's `copy`."""
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+,\d+\s*")
_DECIMAL_COMMA_NOTE = "a number seems to have a decimal comma, and verifiers read 1,125 as 1125; write it with a point"


class _Layout(NamedTuple):
    """A candidate separator and header position for a file. The candidate with the greatest `fit` is used."""

    fit: tuple[bool, int]
    separator: str
    header: int
    """How many records come before the header."""


def read_table(file: TextIO, notes: Notes, usual_separator: str, expected: Collection[str]) -> LocatedRows:
    """Yield the rows of a CSV or TSV file.

    `expected` contains likely column names in lower case, which help to distinguish the header from a title above it.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    stated = _SEPARATOR_LINE.fullmatch(file.readline())
    separators = stated[1] if stated else usual_separator + _SEPARATORS
    layout = max((_layout(file, each, expected) for each in separators), key=lambda layout: layout.fit)
    quoted = _quoting(file, layout.separator, notes)
    records = _records(file, layout.separator, quoted, padded=_is_padded(file, layout))
    for place, _ in islice(records, layout.header):
        notes.add("left out what is above the header", place)
    _, header = next(records, ("", []))
    names = _names(header, notes)
    for place, cells in records:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise DatasetError(
                f"{place}: it has {len(cells)} values, and the header has {len(names)}; "
                f"put double quotes around a value that contains {layout.separator!r}"
            )
        if cells == header:
            notes.add("left out a repeat of the header", place)
            continue
        if len(cells) < len(names) and any(header[len(cells) :]):
            notes.add("a row has fewer values than the header, so its last columns are empty", place)
        if layout.separator == ";" and any(map(_DECIMAL_COMMA.fullmatch, cells)):
            notes.add(_DECIMAL_COMMA_NOTE, place)
        cells += [""] * (len(names) - len(cells))
        yield place, {name: cell for name, title, cell in zip(names, header, cells, strict=False) if title or cell}


def _records(
    file: TextIO, separator: str, quoted: bool = True, *, strict: bool = True, padded: bool = True
) -> Iterator[tuple[str, list[str]]]:
    """Yield the non-empty records from the start of the file. With `padded`, leading spaces in values are skipped."""
    file.seek(0)
    line = 2 if _SEPARATOR_LINE.fullmatch(file.readline()) else 1
    if line == 1:
        file.seek(0)
    quote = '"' if quoted else None
    reader = csv.reader(
        _lines(file, separator), delimiter=separator, quotechar=quote, skipinitialspace=padded, strict=strict
    )
    first_line = line
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield f"line {line}", cells
            line = first_line + reader.line_num
    except csv.Error as error:
        advice = 'a value in double quotes must end with one, and have "" for each inside it'
        raise DatasetError(f"line {line}: {error}; {advice}") from None


def _lines(file: TextIO, separator: str) -> Iterator[str]:
    """Yield the file's lines without any spaces after a closing quote, which the `csv` module rejects."""
    mark = re.escape(separator)
    padding = re.compile(rf'([^"{mark}]"(?:"")*) +(?={mark}|$)')
    return ((padding.sub(r"\1", line) if '" ' in line else line).lstrip(_FILE_MARKS) for line in file)


def _is_padded(file: TextIO, layout: _Layout) -> bool:
    """Return whether spaces after separators are only padding, as they are if found in the header or before a quote."""
    records = _leading(_records(file, layout.separator, strict=False, padded=False))[layout.header :]
    spaced = ((number, cell) for number, cells in enumerate(records) for cell in cells if cell.startswith(" "))
    return any(not number or cell.lstrip().startswith('"') for number, cell in spaced)


def _layout(file: TextIO, separator: str, expected: Collection[str]) -> _Layout:
    """Find the header, assuming that the file uses `separator`.

    The header is the first record with expected column names, or else the first that has the most common width.
    """
    records = _leading(_records(file, separator, strict=False))
    widths = Counter(len(cells) for cells in records)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    for number, cells in enumerate(records):
        if sum(cell.strip().casefold() in expected for cell in cells) > 1:
            return _Layout((True, -number), separator, number)
    full = (n for n, cells in enumerate(records) if len(cells) >= width and not _is_title(cells))
    header = next(full, None) if width > 1 else None
    return _Layout((False, 0 if header is None else count), separator, header or 0)


def _is_title(cells: list[str]) -> bool:
    """Return whether a record is a title padded with empty cells.

    A header from pandas only starts with an empty one.
    """
    return sum(bool(cell.strip()) for cell in cells) < 2 and not cells[-1].strip()


def _leading(records: Iterable[tuple[str, list[str]]]) -> list[list[str]]:
    """Return the first records, stopping at an error. Errors are reported later, once the separator is known."""
    found = []
    try:
        for _, cells in islice(records, _RECORDS_LOOKED_AT):
            found.append(cells)
    except DatasetError:
        pass
    return found


def _quoting(file: TextIO, separator: str, notes: Notes) -> bool:
    """Return whether double quotes enclose values. Spreadsheets quote values in TSV files, but many programs do not."""
    try:
        for _ in _records(file, separator) if separator == "\t" else ():
            pass
    except DatasetError as error:
        notes.add("double quotes do not enclose whole values, so they are read as text", str(error).partition(":")[0])
        return False
    return True


def _names(header: list[str], notes: Notes) -> list[str]:
    """Return a unique name for each column."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column {number}"
        while name in names:
            name = f"{name} ({number})"
            notes.add(f"two columns are called {cell.strip()!r}, so the later one is read as {name!r}")
        names[name] = None
    return list(names)
