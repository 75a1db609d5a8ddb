"""Reads rows from CSV and TSV text, as spreadsheets and people write it. Every value stays text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from envhost.datasets.rows import MAX_ROW_BYTES, DatasetError, Notes, PlacedRows

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*')
_RECORDS_LOOKED_AT = 50
_FILE_MARKS = "\ufeff\x1a"
"""Files that were joined each bring their byte order mark, and DOS's `copy` adds its mark of the end."""
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+,\d+\s*")
_DECIMAL_COMMA_NOTE = "a number seems to have a decimal comma, and verifiers read 1,125 as 1125; write it with a point"


class _Layout(NamedTuple):
    """A way to read the start of a file. The one with the greatest `fit` is taken."""

    fit: tuple[bool, int]
    separator: str
    header: int
    """How many records come before the header."""


def read_table(file: TextIO, notes: Notes, usual_separator: str, expected: Collection[str]) -> PlacedRows:
    """`expected` has names, in lower case, that the header is likely to hold. They tell it from a title above it."""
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
                f"put double quotes around a value that holds {layout.separator!r}"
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
    """The records that hold anything, from the start of the file. If it is `padded`, no value starts with a space."""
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
    """The lines, without the spaces after a closing quote, which `csv` refuses."""
    mark = re.escape(separator)
    padding = re.compile(rf'([^"{mark}]"(?:"")*) +(?={mark}|$)')
    return ((padding.sub(r"\1", line) if '" ' in line else line).lstrip(_FILE_MARKS) for line in file)


def _is_padded(file: TextIO, layout: _Layout) -> bool:
    """Whether spaces follow the separators for the look of it: in the header, or before a quote. Others are values."""
    records = _leading(_records(file, layout.separator, strict=False, padded=False))[layout.header :]
    spaced = ((number, cell) for number, cells in enumerate(records) for cell in cells if cell.startswith(" "))
    return any(not number or cell.lstrip().startswith('"') for number, cell in spaced)


def _layout(file: TextIO, separator: str, expected: Collection[str]) -> _Layout:
    """The header is the first record that names expected columns, or else the first that is as wide as most are."""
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
    """A spreadsheet pads a title with empty cells. pandas starts a header with one, for its index."""
    return sum(bool(cell.strip()) for cell in cells) < 2 and not cells[-1].strip()


def _leading(records: Iterable[tuple[str, list[str]]]) -> list[list[str]]:
    """The first records, as far as they can be read. A fault is reported once the separator is known."""
    found = []
    try:
        for _, cells in islice(records, _RECORDS_LOOKED_AT):
            found.append(cells)
    except DatasetError:
        pass
    return found


def _quoting(file: TextIO, separator: str, notes: Notes) -> bool:
    """Whether quotes enclose values. Spreadsheets write tab-separated files so, and many programs do not."""
    try:
        for _ in _records(file, separator) if separator == "\t" else ():
            pass
    except DatasetError as error:
        notes.add("double quotes do not enclose whole values, so they are read as text", str(error).partition(":")[0])
        return False
    return True


def _names(header: list[str], notes: Notes) -> list[str]:
    """A name of its own for each column."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column {number}"
        while name in names:
            name = f"{name} ({number})"
            notes.add(f"two columns are called {cell.strip()!r}, so the later one is read as {name!r}")
        names[name] = None
    return list(names)
