"""Connects to SQLite or PostgreSQL, brings the schema up to date, and reports an outage as `unavailable`."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, Engine, Executable, Row, Table, event, exc
from sqlalchemy.dialects import postgresql, sqlite

from envhost.errors import EnvhostError
from envhost_store.archive.inspection import DAMAGE_REMEDY, MIGRATIONS, is_damage, newest_revision

_MIGRATION_LOCK = 0x656E76686F7374
_BUSY_S = 15.0
_MAX_REASON_CHARS = 2000
_ROWS_IN_A_STATEMENT = 32
"""Each row count needs its own SQL statement. A connection caches 128 statements, and long ones would take 25 MiB."""
_POSTGRES_TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 20_000, "keepalives_idle": 10}


class Database:
    """A thread-safe connection pool. It connects, and migrates the schema, at the first transaction."""

    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        self._migrating = threading.Lock()
        self._is_current = False
        self.damage: str | None = None
        """SQLite's error message, if a query has encountered a damaged page."""
        if self._is_sqlite:
            event.listen(self._engine, "do_connect", self._refuse_if_removed)

    @contextlib.contextmanager
    def reading(self) -> Iterator[Connection]:
        self.migrate()
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[Connection]:
        """Open a write transaction. Its changes are on disk when the block ends."""
        self.migrate()
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def rows(self, query: Executable) -> Sequence[Row[Any]]:
        """Run one query in a transaction of its own."""
        with self.reading() as connection:
            return connection.execute(query).all()

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """Return an `INSERT` statement that supports `ON CONFLICT`."""
        return sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)

    def revision(self) -> str | None:
        """Return the schema's version without migrating, or None if there are no tables yet."""
        with self._transaction("BEGIN") as connection:
            return _revision(connection)

    def migrate(self) -> None:
        """Bring the schema up to date. If several processes start at once, one migrates while the others wait."""
        if self._is_current:
            return
        if self.revision() != newest_revision():
            with self._migrating, self._transaction("BEGIN IMMEDIATE") as connection:
                if not self._is_sqlite:
                    connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                if _revision(connection) != newest_revision():
                    _upgrade(connection)
        self._is_current = True

    def close(self) -> None:
        self._engine.dispose()

    def _refuse_if_removed(self, *_: object) -> None:
        """Refuse to connect if the file was removed.

        SQLite would create an empty one, and the next start would use it.
        """
        if self._is_current and not Path(self._engine.url.database or "").exists():
            raise sqlite3.OperationalError("its file was removed")

    @contextlib.contextmanager
    def _transaction(self, sqlite_begin: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                if self._is_sqlite:
                    connection.exec_driver_sql(sqlite_begin)
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0][:300]
            if is_damage(getattr(error, "orig", None)):
                self.damage = cause
                raise EnvhostError("unavailable", f"the archive is damaged ({cause}); {DAMAGE_REMEDY}", 30) from error
            raise EnvhostError("unavailable", f"the archive's database failed ({cause}); try again", 2) from error


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses in text, and lone surrogates, which both databases refuse."""
    return text.replace("\x00", "\ufffd").encode(errors="replace").decode()


def storable_reason(reason: str) -> str:
    """Return the reason for a job's failure, made storable and cut to its limit."""
    return storable(reason)[:_MAX_REASON_CHARS]


def _engine(text: str) -> Engine:
    try:
        url = sqlalchemy.make_url(text)
    except (exc.ArgumentError, ValueError):
        url = sqlalchemy.URL.create("unreadable")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        with contextlib.suppress(OSError):
            Path(url.database or "").parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        options = {"timeout": _BUSY_S, "isolation_level": None}
        engine = sqlalchemy.create_engine(url, connect_args=options, insertmanyvalues_page_size=_ROWS_IN_A_STATEMENT)
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise _misconfigured("must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME")
    timeouts = {name: value for name, value in _POSTGRES_TIMEOUTS.items() if name not in url.query}
    try:
        return sqlalchemy.create_engine(
            url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, connect_args=timeouts
        )
    except ImportError:
        raise _misconfigured("names PostgreSQL, so install envhost with its [postgres] extra") from None


def _misconfigured(problem: str) -> EnvhostError:
    return EnvhostError("unavailable", f"ENVHOST_DATABASE_URL {problem}", 30)


def _prepare_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    give_up = time.monotonic() + _BUSY_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # SQLite's busy timeout does not apply to this lock.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA synchronous = FULL")


def _revision(connection: Connection) -> str | None:
    if not sqlalchemy.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _upgrade(connection: Connection) -> None:
    from alembic import command, config, util  # Alembic is slow to import, and is seldom needed.

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        message = f"the archive cannot be migrated ({error}); if a newer envhost wrote it, upgrade this one"
        raise EnvhostError("unavailable", message, 30) from error
