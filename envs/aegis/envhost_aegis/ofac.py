"""Reads the US Treasury's sanctions lists, from their CSV files as published, into `options.sanctions_list`.

`python -m envhost_aegis.ofac PATH > list.json` writes the entries to a file.
"""

import argparse
import csv
import io
import json
import os
import re
import sys
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from envhost.parsing import MAX_CONTAINERS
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
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019", "''")
_REMARKS_LIMIT = 1000
"""OFAC truncates remarks at this length, and puts the rest in the comments file."""
_OPTIONS_BYTES = 8 << 20
"""The gateway's limit on a reset's options."""


class SdnError(ValueError):
    """Raised when a file of the list is missing or unreadable. The message gives the file and, if known, the line."""


class _Row(NamedTuple):
    place: str
    fields: list[str]


class _ListFiles(NamedTuple):
    """The names under which OFAC publishes one list."""

    records: str
    aliases: str
    addresses: str
    comments: str


_LISTS = (
    _ListFiles("sdn.csv", "alt.csv", "add.csv", "sdn_comments.csv"),
    _ListFiles("cons_prim.csv", "cons_alt.csv", "cons_add.csv", "cons_comments.csv"),
)


def read_sdn(folder: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Read OFAC's SDN list (`sdn.csv`), its consolidated list (`cons_prim.csv`), or both.

    Aliases, addresses and long remarks are read from the files next to the main file. If one of those is missing, a
    warning says which information is lost.

    Args:
        folder: A folder that contains either list or both, or the path of one list's main file.

    Returns:
        One dict for each party, ready to use as the `sanctions_list` option. Its keys are `name`, `aliases`,
        `weak_aliases`, `birth_dates`, `countries`, `kind`, `programs` and `reference`. The countries come from the
        party's addresses, nationalities and flag. A party that is on both lists appears once.

    Raises:
        SdnError: If the main file is missing, or a file or row cannot be read.

    Example:
        options = {"sanctions_list": read_sdn("ofac/")}
    """
    entries: dict[tuple[str, str], dict[str, Any]] = {}
    for path, files in _main_files(Path(folder)):
        for entry in _read_list(path, files):
            known = entries.setdefault((entry["reference"], entry["name"]), entry)
            for field, values in entry.items():
                if known is not entry and isinstance(values, list):
                    known[field] = list(dict.fromkeys(known[field] + values))
    return list(entries.values())


def _main_files(path: Path) -> list[tuple[Path, _ListFiles | None]]:
    """Return each list's main file at `path`, with the list's file names, or None if the file has been renamed."""
    if path.is_dir():
        found = [(main, files) for files in _LISTS if (main := _find(path, files.records))]
        if not found:
            raise SdnError(f"{path / 'sdn.csv'} is missing, and so is cons_prim.csv; name the folder or file of a list")
        return list(found)
    if not path.exists():
        raise SdnError(f"{path} is not a folder or a file; name sdn.csv or cons_prim.csv, or the folder that holds it")
    files = next((each for each in _LISTS if path.name.lower() in each), None)
    if files and path.name.lower() != files.records:
        raise SdnError(f"{path} only adds to the records of {files.records}; name that file, or its folder")
    return [(path, files)]


def _read_list(path: Path, files: _ListFiles | None) -> Iterator[dict[str, Any]]:
    records: dict[str, _Row] = {}
    for row in _rows(path, width=12):
        if records.setdefault(row.fields[0], row) is not row:
            raise SdnError(f"{row.place}: record {row.fields[0]} appears twice")
    if not records:
        raise SdnError(f"{path} has no records")
    alt, add, more = (_find(path.parent, name) for name in files[1:]) if files else (None, None, None)
    aliases = _column(alt, path, records, width=5, column=3, required="the alias has no name")
    countries = _column(add, path, records, width=6, column=4)
    comments = _column(more, path, records, width=2, column=1)
    cut = [] if more else [row for row in records.values() if len(row.fields[11]) >= _REMARKS_LIMIT]
    for row in cut:  # Drop the last remark, which may contain half of a birth date or country.
        row.fields[11] = row.fields[11].rpartition(";")[0]
    losses = (
        "" if alt else "no entry has an alias",
        "" if add else "no entry has the countries of its addresses",
        f"{len(cut):,} of the entries lack the end of their remarks" if cut else "",
    )
    if not files:
        _warn(f"{path} is not named sdn.csv or cons_prim.csv, so it is read alone: {'; '.join(filter(None, losses))}")
    for name, loss in zip(files[1:] if files else (), losses, strict=False):
        if loss:
            _warn(f"{path.parent / name} is missing, so {loss}")
    if alt and not aliases:
        _warn(f"{alt} is empty, so no entry has an alias")
    return (_entry(row, aliases[number], countries[number], comments[number]) for number, row in records.items())


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _entry(row: _Row, aliases: list[str], countries: list[str], comments: list[str]) -> dict[str, Any]:
    number, name, kind, programs, *_, flag, _, _ = (field.strip() for field in row.fields)
    # An editor's curly quotes and no-break spaces would hide weak aliases and birth dates from the patterns.
    remarks = unicodedata.normalize("NFKC", "".join([row.fields[11], *comments])).translate(_STRAIGHT_QUOTES)
    remarks = remarks.strip().removesuffix(".")
    places = [each.strip() for each in (*countries, *_NATIONALITY.findall(remarks), flag)]
    try:
        entry = ListEntry(
            name=name,
            aliases=tuple(each.strip() for each in aliases),
            weak_aliases=tuple(_WEAK_ALIAS.findall(remarks)),
            birth_dates=tuple(each.strip() for each in _BIRTH_DATE.findall(remarks)),
            countries=tuple(dict.fromkeys(filter(None, places))),
            kind=kind.lower() or "entity",
            programs=tuple(filter(None, programs.split("] ["))),
            reference=number,
        )
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        raise SdnError(f"{row.place}: record {number}, {fault['loc'][0]}: {reason}") from None
    return entry.model_dump(mode="json")


def _column(
    path: Path | None, main: Path, records: Collection[str], *, width: int, column: int, required: str = ""
) -> dict[str, list[str]]:
    """Read one column of a supplementary file, by record number. If `required` is set, an empty value raises it."""
    values: dict[str, list[str]] = defaultdict(list)
    for place, fields in _rows(path, width) if path else ():
        if fields[0] not in records:
            raise SdnError(f"{place}: {main.name} has no record {fields[0]}; take all the files from one download")
        if required and not fields[column]:
            raise SdnError(f"{place}: {required}")
        values[fields[0]].append(fields[column])
    return values


def _find(folder: Path, name: str) -> Path | None:
    """Return the file with that name in any letter case, or None."""
    try:
        found = sorted(path for path in folder.iterdir() if path.name.lower() == name)
    except OSError as error:
        raise SdnError(f"cannot read {folder}: {error}") from None
    if found[1:]:
        _warn(f"{found[0]} is read, and {found[1].name} beside it is not")
    return found[0] if found else None


def _rows(path: Path, width: int) -> Iterator[_Row]:
    """Yield a file's rows, with nulls as empty strings. Spaces are kept, because remarks can be truncated at one."""
    text = _text(path).replace(_END_OF_FILE, "")
    separator = _SEPARATOR.match(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator[1] if separator else ",", strict=True)
    line = 1
    try:
        for fields in reader:
            place, line = f"{path}, line {line}", reader.line_num + 1
            if not "".join(fields).strip():
                continue
            number = fields[0].strip()
            if not number.isdecimal():
                raise SdnError(f"{place}: {number[:40]!r} is not a record number; OFAC's files have no header")
            if len(fields) < width or "".join(fields[width:]).strip():
                raise SdnError(f"{place}: expected {width} fields, found {len(fields)}")
            yield _Row(place, [number, *("" if each.strip() in ("", _NULL) else each for each in fields[1:width])])
    except csv.Error as error:
        raise SdnError(f"{path}, line {line}: broken quoting ({error})") from None


def _text(path: Path) -> str:
    try:
        with open_text(path) as file:
            return file.read()
    except (OSError, UnicodeError) as error:
        raise SdnError(f"cannot read {path}: {error}") from None


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m envhost_aegis.ofac",
        description="Print OFAC's lists as JSON, for `envhost eval aegis --option sanctions_list=@list.json`.",
    )
    parser.add_argument("path", help="sdn.csv or cons_prim.csv, or a folder that holds either or both")
    path = parser.parse_args().path
    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always")
        try:
            entries = read_sdn(path)
        except SdnError as error:
            sys.exit(f"error: {error}")
    for remark in remarks:
        print(f"warning: {remark.message}", file=sys.stderr)
    lines = (
        json.dumps({key: value for key, value in each.items() if value}, separators=(",", ":")) for each in entries
    )
    text = "[\n" + ",\n".join(lines) + "\n]"
    print(text)
    print(f"{len(entries):,} {'entries' if entries[1:] else 'entry'}, {len(text) / 2**20:.1f} MiB", file=sys.stderr)
    if len(text) > _OPTIONS_BYTES or text.count("[") + text.count("{") > MAX_CONTAINERS:
        print(
            f"warning: a gateway takes options of up to {_OPTIONS_BYTES >> 20} MiB and {MAX_CONTAINERS:,} opening "
            "brackets, and will refuse this list; keep a part of it, which has one entry on each line",
            file=sys.stderr,
        )


if __name__ == "__main__":
    _main()
