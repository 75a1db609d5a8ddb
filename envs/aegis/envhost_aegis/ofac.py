"""Reads the US Treasury's SDN list, from its CSV files as published, into entries for `options.sanctions_list`."""

import csv
import io
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from envhost.textfiles import open_text
from envhost_aegis.world.records import ListEntry

__all__ = ["SdnError", "read_sdn"]

_NULL = "-0-"
_END_OF_FILE = "\x1a"
_SEPARATOR = re.compile(r'\s*"?\d+"?([;\t])')
_REMARK = r"(?:^|; ?)(?:alt\. )?"
_WEAK_ALIAS = re.compile(r"\b[afn]\.k\.a\. '(.+?)'(?=;|\.?$)")
_BIRTH_DATE = re.compile(_REMARK + r"DOB ([^;(]+)")
_NATIONALITY = re.compile(_REMARK + r"(?:nationality|citizen) ([^;]+)")
_CUT_AT = 1000
"""Remarks stop at this length, and go on in `sdn_comments.csv`."""


class SdnError(ValueError):
    """A file of the list is missing or cannot be read. The message names the file, and the line if there is one."""


class _Row(NamedTuple):
    place: str
    fields: list[str]


def read_sdn(folder: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """One entry for each record of `sdn.csv`, as JSON data, completed from the other files in `folder`.

    An entry has `name`, `aliases`, `weak_aliases`, `birth_dates`, `countries` (of its addresses, nationalities and
    flag), `kind`, `programs` and `reference`. `sdn_comments.csv` is needed only if some remarks go on in it.
    """
    home = Path(folder)
    records: dict[str, _Row] = {}
    for row in _rows(home, "sdn.csv", width=12):
        if records.setdefault(row.fields[0], row) is not row:
            raise SdnError(f"{row.place}: record {row.fields[0]} appears twice")
    if not records:
        raise SdnError(f"{home / 'sdn.csv'} has no records")
    aliases = _column(home, "alt.csv", records, width=5, column=3)
    countries = _column(home, "add.csv", records, width=6, column=4)
    continued = any(len(row.fields[11]) >= _CUT_AT for row in records.values()) or _find(home, "sdn_comments.csv")
    comments = _column(home, "sdn_comments.csv", records, width=2, column=1) if continued else defaultdict(list)
    return [_entry(row, aliases[number], countries[number], comments[number]) for number, row in records.items()]


def _entry(row: _Row, aliases: list[str], countries: list[str], comments: list[str]) -> dict[str, Any]:
    number, name, kind, programs, *_, flag, _, _ = (field.strip() for field in row.fields)
    remarks = "".join([row.fields[11], *comments]).strip().removesuffix(".")
    places = [each.strip() for each in (*countries, *_NATIONALITY.findall(remarks), flag)]
    try:
        entry = ListEntry(
            name=name,
            aliases=tuple(each.strip() for each in aliases),
            weak_aliases=tuple(_WEAK_ALIAS.findall(remarks)),
            birth_dates=tuple(each.strip() for each in _BIRTH_DATE.findall(remarks)),
            countries=tuple(dict.fromkeys(filter(None, places))),
            kind=kind or "entity",
            programs=tuple(filter(None, programs.split("] ["))),
            reference=number,
        )
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        raise SdnError(f"{row.place}: record {number}, {fault['loc'][0]}: {reason}") from None
    return entry.model_dump(mode="json")


def _column(home: Path, name: str, records: Collection[str], *, width: int, column: int) -> dict[str, list[str]]:
    """The values of one column of a file that adds to the records, by record number."""
    values: dict[str, list[str]] = defaultdict(list)
    for place, fields in _rows(home, name, width):
        if fields[0] not in records:
            raise SdnError(f"{place}: sdn.csv has no record {fields[0]}; take all the files from one download")
        if name == "alt.csv" and not fields[column]:
            raise SdnError(f"{place}: the alias has no name")
        values[fields[0]].append(fields[column])
    return values


def _find(home: Path, name: str) -> Path | None:
    if not home.is_dir():
        raise SdnError(f"{home} is not a folder; name the one that holds sdn.csv, alt.csv and add.csv")
    return next((path for path in sorted(home.iterdir()) if path.name.lower() == name), None)


def _rows(home: Path, name: str, width: int) -> Iterator[_Row]:
    """The rows of a file, with nulls as empty strings. Spaces are kept, as remarks can be cut beside one."""
    path = _find(home, name)
    if path is None:
        raise SdnError(f"{home / name} is missing; OFAC publishes it with the SDN list")
    text = _text(path).replace(_END_OF_FILE, "")
    if not text.strip() and name == "alt.csv":
        warnings.warn(f"{path} is empty, so no entry has an alias", stacklevel=1)
    separator = _SEPARATOR.match(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator[1] if separator else ",", strict=True)
    line = 1
    try:
        for fields in reader:
            place, line = f"{path}, line {line}", reader.line_num + 1
            if not "".join(fields).strip():
                continue
            if len(fields) < width or "".join(fields[width:]).strip():
                raise SdnError(f"{place}: expected {width} fields, found {len(fields)}")
            number = fields[0].strip()
            if not number.isdecimal():
                raise SdnError(f"{place}: {number[:40]!r} is not a record number; OFAC's files have no header")
            yield _Row(place, [number, *("" if each.strip() in ("", _NULL) else each for each in fields[1:width])])
    except csv.Error as error:
        raise SdnError(f"{path}, line {line}: broken quoting ({error})") from None


def _text(path: Path) -> str:
    try:
        with open_text(path) as file:
            return file.read()
    except (OSError, UnicodeError) as error:
        raise SdnError(f"cannot read {path}: {error}") from None
