"""Reads the rows of a source: a file, a data set on the Hugging Face Hub, or a Python iterable."""

import importlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from envhost.datasets.json_rows import read_json
from envhost.datasets.rows import DatasetError, LocatedRows, Notes, Row
from envhost.datasets.tables import read_table
from envhost.textfiles import open_text

Source = str | os.PathLike[str] | Iterable[Row]

_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
SUFFIXES = (*_JSON, *_TABLES, ".parquet")
_PARQUET_BATCH = 1024


def is_hub_name(source: Source) -> bool:
    """Return whether to load the source with the `datasets` library. This is true of Hub names and of folders."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    is_name = isinstance(source, str) and not path.exists() and not source.startswith(("/", ".", "~"))
    return path.is_dir() or (is_name and path.suffix.lower() not in (*SUFFIXES, ".xlsx", ".xls", ".gz"))


def hub_splits(source: Source) -> dict[str, Iterable[Row]]:
    """Load the splits of `NAME` or `NAME:CONFIGURATION`. The `datasets` library keeps the rows on disk."""
    datasets = _library("datasets", f"there is no file {source}; if it is a name on the Hugging Face hub, that")
    path = Path(str(source)).expanduser()
    name, _, configuration = (str(path), "", "") if path.is_dir() else str(source).partition(":")
    try:
        return dict(datasets.load_dataset(name, configuration or None))
    except Exception as error:  # Each of the library's loaders raises different exceptions.
        advice = f"; name one as {name}:CONFIGURATION" if "config" in str(error).lower() else ""
        raise DatasetError(f"cannot load the data set {source}: {error.__cause__ or error}{advice}") from error


def read_rows(source: Source, notes: Notes, expected: Collection[str] = ()) -> LocatedRows:
    """Yield the rows of a file or an iterable. `expected` contains likely column names, in lower case."""
    if not isinstance(source, str | os.PathLike):
        yield from _numbered(source)
        return
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if not path.is_file():
        raise DatasetError("there is no file of that name")
    if suffix not in SUFFIXES:
        raise DatasetError(f"a file must end in one of {', '.join(SUFFIXES)}; save a spreadsheet as CSV")
    try:
        yield from _numbered(_parquet(path)) if suffix == ".parquet" else _text(path, notes, expected)
    except UnicodeError as error:
        raise DatasetError(f"it is not text in one encoding ({error}); save it as UTF-8") from None
    except OSError as error:
        raise DatasetError(f"it cannot be read ({error.strerror or error})") from None


def _numbered(rows: Iterable[Row]) -> LocatedRows:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise DatasetError(f"row {number}: a row must map names to values, and this is a {type(row).__name__}")
        yield f"row {number}", row


def _text(path: Path, notes: Notes, expected: Collection[str]) -> LocatedRows:
    with open_text(path) as file:
        start = file.read(4096)
        if "\0" in start:
            raise DatasetError(
                "it contains NUL characters, so it is binary or UTF-16 without a byte order mark; save it as UTF-8"
            )
        if not file.encoding.lower().startswith("utf"):
            notes.add(f"it is not UTF-8, and was read as {file.encoding}; if letters look wrong, save it as UTF-8")
        file.seek(0)
        suffix = path.suffix.lower()
        yield from read_json(file, notes) if suffix in _JSON else read_table(file, notes, _TABLES[suffix], expected)


def _parquet(path: Path) -> Iterator[Row]:
    arrow, parquet = (_library(name, "reading Parquet") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        with path.open("rb") as file:
            table = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            for batch in table.iter_batches(_PARQUET_BATCH, use_threads=False):
                # Convert through a string, because a direct cast would turn a 32-bit 0.1 into 0.10000000149011612.
                columns = [
                    each.cast("string").cast("float64") if each.type == arrow.float32() else each
                    for each in batch.columns
                ]
                yield from arrow.RecordBatch.from_arrays(columns, batch.schema.names).to_pylist()
    except arrow.ArrowException as error:
        raise DatasetError(f"it cannot be read as Parquet ({error})") from None


def _library(module: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise DatasetError(f"{purpose} needs a library: pip install {module.partition('.')[0]}") from None
