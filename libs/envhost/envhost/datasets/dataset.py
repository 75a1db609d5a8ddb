"""A task's rows, divided into splits. They are copied once, so later edits to the source affect no running process."""

import copy
import hashlib
import logging
import mmap
import os
import tempfile
import unicodedata
from array import array
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import Raw

from envhost import wire
from envhost.datasets.columns import PROMPT_NAMES
from envhost.datasets.rows import MAX_ROW_BYTES, DatasetError, LocatedRows, Notes, Row, decode_row, encode_row
from envhost.datasets.sources import Source, hub_splits, is_hub_name, read_rows
from envhost.environment import SPLITS, Split
from envhost.errors import EnvhostError

log = logging.getLogger("envhost.datasets")

HOLDOUT = 0.2
MAX_ROWS = 100_000_000
_HUB_SPLITS: dict[Split, tuple[str, ...]] = {
    "train": ("train",),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test",),
}


class _Part(NamedTuple):
    """A source of rows, and its name for messages. If `split` is None, its rows are divided among the splits."""

    name: str
    source: Source
    split: Split | None


class Dataset:
    """The rows of a task, divided into splits.

    Pass it to a `Task`, and `scenario` receives each episode's row as `setup.row`. An episode's seed is the index of
    its row in the split, and a larger seed is reduced modulo the split's size. Each split keeps the source's order.
    Values are kept as they were written, so every value from a CSV file is a string.

    Args:
        source: A file (JSON Lines, JSON, CSV, TSV or Parquet), a name on the Hugging Face hub, or an iterable of
            dicts. To choose the splits yourself, pass a dict that maps each split's name to one of those.
        holdout: The fraction of the rows to hold out, 0.2 by default. Half of them become `validation`, and half
            become `test`. With 0, every split contains all the rows. It is not allowed if the source has its own
            splits.
        key: The column that determines a row's split. Rows with the same key are in the same split, and adding rows
            moves no others. The default is the row's question if it has one, and otherwise the whole row.

    Raises:
        DatasetError: If the source cannot be read, or if `holdout` or `key` is invalid.

    Example:
        ```python
        Task("capitals", "Capitals", "easy", dataset=Dataset(Path(__file__).with_name("capitals.csv")))
        ```
    """

    sizes: Mapping[Split, int]
    """The number of rows in each split."""
    digest: str
    """A hash of the rows, their order and their splits. It does not depend on the file's format."""
    has_holdout: bool
    """False if every split contains all the rows."""
    files: list[Path]
    """The files that the rows were read from."""
    notes: list[str]
    """Messages about anything that was skipped or renamed while reading. Each is also logged as a warning."""

    def __init__(
        self, source: Source | Mapping[str, Source], *, holdout: float | None = None, key: str | None = None
    ) -> None:
        if holdout is not None and not 0 <= holdout < 1:
            raise DatasetError(f"holdout must be a fraction of the rows, at least 0 and below 1, not {holdout!r}")
        self.notes, self.has_holdout = [], holdout != 0
        self._holdout, self._key = HOLDOUT if holdout is None else holdout, key
        parts = self._parts(source)
        self.files = [Path(part.source).resolve() for part in parts if isinstance(part.source, str | os.PathLike)]
        if holdout is not None and parts[0].split:
            raise DatasetError(f"{parts[0].name}: the data set has its own splits, so holdout cannot be set")
        self._starts = {split: array("Q") for split in SPLITS}
        """The offset of each row in `_copy`, which contains one line of JSON per row."""
        try:
            self._copy = self._write_copy(parts)
        except OSError as error:
            place = tempfile.gettempdir()
            raise DatasetError(f"cannot copy the rows to {place} ({error}); set TMPDIR to a larger folder") from None
        if not self.has_holdout:
            self._starts = dict.fromkeys(SPLITS, self._starts["train"])
        self.sizes = {split: len(starts) for split, starts in self._starts.items()}

    def rows(self, split: Split = "train") -> Iterator[Row]:
        """Iterate over the rows of a split.

        Args:
            split: `train`, `validation` or `test`.

        Returns:
            The rows as mappings from column names to values, in the order of their seeds.
        """
        return (decode_row(self._line(start)) for start in self._starts[split])

    def draw(self, split: Split, seed: int) -> wire.Row:
        """Return the row for a seed, in the form that an episode stores. This method is internal to envhost.

        Args:
            split: The split to take the row from.
            seed: The row's index, which is reduced modulo the split's size.
        """
        if not (starts := self._starts[split]):
            filled = " or ".join(name for name, size in self.sizes.items() if size)
            raise EnvhostError("invalid", f"split: the task's data set has no rows in {split}; use {filled}")
        index = seed % len(starts)
        return wire.Row(index, self.digest, Raw(self._line(starts[index])))

    def only(self, seed: int) -> "Dataset":
        """Return a data set of one row, which shares this one's copy. This method is internal to envhost.

        Args:
            seed: The row's index in `train`.
        """
        one, start = copy.copy(self), self._starts["train"][seed]
        one._starts, one.sizes = dict.fromkeys(SPLITS, array("Q", [start])), dict.fromkeys(SPLITS, 1)
        one.has_holdout, one.files, one.digest = False, [], hashlib.sha256(self._line(start)).hexdigest()[:16]
        return one

    def _line(self, start: int) -> bytes:
        return self._copy[start : self._copy.find(b"\n", start)]

    def _read(self, source: Source, notes: Notes) -> LocatedRows:
        return read_rows(source, notes)

    def _note(self, name: str, message: str) -> None:
        self.notes.append(f"{name}: {message}")
        log.warning("%s", self.notes[-1])

    def _parts(self, source: Source | Mapping[str, Source]) -> list[_Part]:
        if isinstance(source, Mapping):
            if not source or not set(source) <= set(SPLITS):
                raise DatasetError(f"a data set's splits are {', '.join(SPLITS)}, and not {list(source)[:5]}")
            return [_own_part(source[split], split) for split in SPLITS if split in source]
        if not is_hub_name(source):
            return [_Part(_name(source), source, None)]
        found = hub_splits(source)
        chosen = {split: name for split in SPLITS if (name := _hub_name(split, found))}
        if len(found) == 1 or not chosen:
            parts = [_Part(f"{source} ({name})", found[name], None) for name in list(found)[:1]]
        else:
            parts = [_Part(f"{source} ({name})", found[name], split) for split, name in chosen.items()]
        if unread := [name for name, rows in found.items() if all(rows is not part.source for part in parts)]:
            self._note(str(source), f"left out the splits {', '.join(unread)}")
        return parts

    def _write_copy(self, parts: list[_Part]) -> mmap.mmap:
        """Write the rows to an anonymous temporary file, and map it. Forked processes share the mapped pages."""
        digest, size = hashlib.sha256(), 0
        with tempfile.TemporaryFile() as file:
            for part in parts:
                for split, line in self._lines(part):
                    self._starts[split].append(size)
                    size += file.write(line)
                    digest.update(split.encode() + line)
            file.flush()
            self.digest = digest.hexdigest()[:16]
            return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)

    def _lines(self, part: _Part) -> Iterator[tuple[Split, bytes]]:
        notes, count = Notes(), 0
        try:
            for count, (place, row) in enumerate(self._read(part.source, notes), 1):
                if count > MAX_ROWS:
                    raise DatasetError(f"it has more than {MAX_ROWS:,} rows")
                line = _encoded(place, row)
                yield part.split or self._split_of(place, row), line
            if not count:
                raise DatasetError("it is empty: it has no rows")
        except DatasetError as error:
            raise DatasetError(f"{part.name}: {error}") from None
        for message in notes:
            self._note(part.name, message)

    def _split_of(self, place: str, row: Row) -> Split:
        """Assign a row to a split. Never change this hash, or rows that a model was trained on could move to `test`."""
        if not self._holdout:
            return "train"
        if self._key is None:
            asking = [name for name in row if str(name).casefold() in PROMPT_NAMES]
            values = [row[name] for name in sorted(asking or row, key=lambda name: str(name).casefold())]
        elif self._key in row:
            values = [row[self._key]]
        else:
            raise DatasetError(f"{place}: it has no column {self._key!r}, which is the key")
        text = "".join(value if isinstance(value, str) else encode_row(value).decode() for value in values)
        plain = "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip("?.!")
        share = int.from_bytes(hashlib.sha256(plain.encode()).digest()[:8]) / 2**64
        return "test" if share < self._holdout / 2 else "validation" if share < self._holdout else "train"


def _name(source: Source) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the rows"


def _hub_name(split: Split, found: Mapping[str, object]) -> str | None:
    return next((name for name in _HUB_SPLITS[split] if name in found), None)


def _own_part(source: Source, split: Split) -> _Part:
    """Return the source that was given for one split.

    For a Hugging Face data set, this is its only split, or else the split with the matching name.
    """
    if not is_hub_name(source):
        return _Part(_name(source), source, split)
    found = hub_splits(source)
    if name := next(iter(found)) if len(found) == 1 else _hub_name(split, found):
        return _Part(f"{source} ({name})", found[name], split)
    raise DatasetError(f"{source} has no split {split}; it has {', '.join(found)}")


def _encoded(place: str, row: Row) -> bytes:
    try:
        line = encode_row(row)
    except (TypeError, ValueError, RecursionError) as error:
        raise DatasetError(f"{place}: the row cannot be stored: {error}") from None
    if len(line) > MAX_ROW_BYTES:
        raise DatasetError(f"{place}: the row has {len(line):,} bytes, and the limit is {MAX_ROW_BYTES:,}")
    return line + b"\n"
