"""Inspects an archive without migrating or changing it. This module avoids SQLAlchemy, which is slow to import."""

import contextlib
import functools
import sqlite3
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

MIGRATIONS = Path(__file__).parent / "migrations"
READ_WHOLE_BYTES = 64 << 20
"""Only `envhost doctor` checks every page of a larger file, so that startup stays quick."""
DAMAGE_REMEDY = "`envhost doctor` says what to do"

_BUSY_S = 1.0
_UNWRITTEN_BYTES = 1 << 16
"""SQLite may leave free pages at the end of the file unwritten. Its own checkpoint tolerates this many such bytes."""


class Inspection(NamedTuple):
    revision: str | None = None
    """The schema's version, or None if there are no tables yet."""
    damage: str | None = None


@functools.cache
def newest_revision() -> str:
    return max(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def sqlite_path(url: str) -> Path | None:
    """Return the file in a database URL, or None if the URL is not that of a SQLite file."""
    scheme, _, rest = url.partition(":///")
    path = unquote(rest.partition("?")[0])
    return Path(path) if scheme.partition("+")[0] == "sqlite" and path not in ("", ":memory:") else None


def size_of(path: Path) -> int:
    """Return a file's size in bytes, or 0 if it is missing."""
    try:
        return path.stat().st_size
    except (FileNotFoundError, NotADirectoryError):
        return 0


def write_ahead_log(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def is_damage(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def inspect(path: Path, *, whole: bool, leave_no_trace: bool = False) -> Inspection:
    """Check a SQLite file's length and its newest episode. With `whole`, check every page.

    `leave_no_trace` also prevents SQLite from creating or updating its `-wal` and `-shm` files. It must not be used in
    a process that writes to the archive, because all connections of a process share those files.

    Errors other than damage, such as a lack of permission, are raised.
    """
    if not size_of(path):  # Opening an empty file would make SQLite delete its write-ahead log.
        return Inspection()
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with_index = Path(f"{path.resolve()}-shm").exists()
    if leave_no_trace and not size_of(write_ahead_log(path)):
        uri += "&immutable=1"
    elif leave_no_trace:
        uri += "&readonly_shm=1" if with_index else "&vfs=unix-none"
    try:
        with contextlib.closing(sqlite3.connect(uri, _BUSY_S, isolation_level=None, uri=True)) as connection:
            if leave_no_trace and not with_index:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # The log's index is then kept in memory.
            return _read(connection, path, whole)
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return Inspection(damage=str(error))
        raise


def _read(connection: sqlite3.Connection, path: Path, whole: bool) -> Inspection:
    connection.execute("BEGIN")
    [[length]] = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    if length > (found := size_of(write_ahead_log(path)) + size_of(path)) + _UNWRITTEN_BYTES:
        return Inspection(damage=f"it has {found:,} of its {length:,} bytes")
    if whole:
        [[verdict]] = connection.execute("PRAGMA quick_check(1)")
        if verdict != "ok":
            return Inspection(damage=verdict.splitlines()[-1])
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall():
        return Inspection()
    [[revision]] = connection.execute("SELECT max(version_num) FROM alembic_version")
    if revision and revision <= newest_revision():
        for table in ("episodes", "chunks"):
            connection.execute(f"SELECT * FROM {table} ORDER BY episode_id DESC LIMIT 1").fetchall()
    return Inspection(revision)


class DamageWatch:
    """Detects damage to a SQLite file that is in use. Damage is permanent, so a positive result is cached."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last: Inspection | None = None

    def check(self) -> str | None:
        """Return a description of any damage, or None.

        The first call checks every page of a small file. A file that is busy or inaccessible does not count as damaged.
        """
        last = self._last
        if last is None or not last.damage:
            with contextlib.suppress(sqlite3.Error, OSError):
                found = inspect(self._path, whole=last is None and size_of(self._path) <= READ_WHOLE_BYTES)
                is_gone = last and last.revision and found == Inspection()
                self._last = Inspection(damage="its file was emptied or removed") if is_gone else found
        return self._last.damage if self._last else None
