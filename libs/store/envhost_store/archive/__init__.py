"""The archive: ended episodes, their grades, and runs, in SQLite or PostgreSQL.

`tables` is the schema, and `database` connects and migrates. `episodes`, `grades`, `runs` and their siblings hold the
queries, which block and import SQLAlchemy. `AsyncArchive` runs the queries for an event loop, and `entries` defines the
types that they return.
"""

from envhost_store.archive.async_archive import AsyncArchive

__all__ = ["AsyncArchive"]
