"""Checks that the stores meet envhost's requirements. The services, `envhost up` and `envhost doctor` all use these."""

import asyncio
import contextlib
import logging
import os
import sqlite3
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from redis import exceptions

from envhost.errors import EnvhostError
from envhost_store.archive import inspection
from envhost_store.health.findings import Finding, Level
from envhost_store.journal import layout
from envhost_store.journal.connection import FAILURES, Connection
from envhost_store.settings import StoreSettings

log = logging.getLogger(__name__)

OLDEST_REDIS = 7
"""The journal's scripts start with `#!lua` and flags, which Redis 7.0 introduced. Valkey reports itself as 7.2."""
_OLDEST_SQLITE = (3, 35)
"""The archive's statements use `RETURNING`."""
_DURABLE_SETTINGS = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
_TRIAL_SCRIPT = "#!lua flags=no-writes\nreturn cmsgpack.unpack(cmsgpack.pack(1))"
_REPLY_S = 2.0
_RETRY_S = 0.5


@contextlib.asynccontextmanager
async def require_usable_stores(settings: StoreSettings, *, warn: bool = False) -> AsyncIterator[None]:
    """Exit the process if a store is unusable.

    A store that is down is checked when it first responds, and the service runs in the meantime. With `warn`, each
    problem that puts acknowledged steps at risk is also logged once.
    """
    warned: set[Finding] = set()

    async def is_settled() -> bool:
        found = await check_stores(settings)
        if errors := [each for each in found if each.level is Level.ERROR]:
            for each in errors:
                log.error("%s", each)
            os._exit(1)  # A normal exit would bury the reason in tracebacks. Services are safe to kill at any time.
        for each in found:
            if warn and each.level is Level.WARNING and each not in warned:
                warned.add(each)
                log.warning("%s", each)
        return all(each.level is not Level.DOWN for each in found)

    async def keep_checking(settled: bool) -> None:
        while not settled:
            await asyncio.sleep(_RETRY_S)
            settled = await is_settled()

    checking = asyncio.create_task(keep_checking(await is_settled()))
    try:
        yield
    finally:
        checking.cancel()


async def check_stores(settings: StoreSettings, *, with_own_redis: bool = True) -> list[Finding]:
    """Check each Redis, and that this machine has a driver for the database. The database is not opened.

    The Redis that `envhost up` runs is checked only if `with_own_redis` is set.
    """
    names = {}
    if settings.redis_url or with_own_redis:
        names[settings.redis] = "ENVHOST_REDIS_URL" if settings.redis_url else "the data folder"
    if settings.journal != settings.redis:
        names[settings.journal] = "ENVHOST_JOURNAL_URL"
    found = await asyncio.gather(*(_check_redis(url, name, url == settings.journal) for url, name in names.items()))
    return [*found, _check_database_driver(settings)]


async def _check_redis(url: str, setting: str, holds_journal: bool) -> Finding:
    try:
        name = f"The Redis of {setting} ({_address(url)})"
        connection = Connection(url, 0)
    except (ValueError, *FAILURES):
        remedy = "Write it as redis://HOST:PORT, rediss://HOST:PORT or unix://PATH, and percent-encode any password."
        return Finding(Level.ERROR, f"{setting} is not the URL of a Redis.", remedy)
    try:
        if connection.is_cluster and setting != "ENVHOST_JOURNAL_URL":
            return _misplaced_cluster(name)
        async with asyncio.timeout(_REPLY_S):
            return await _examine(connection, name, holds_journal)
    except FAILURES as error:
        return _explain(name, error)
    finally:
        await connection.close()


async def _examine(connection: Connection, name: str, holds_journal: bool) -> Finding:
    nodes = await connection.describe_nodes()
    for node in nodes:
        if int(str(version := node.get("redis_version", OLDEST_REDIS)).partition(".")[0]) < OLDEST_REDIS:
            message = f"{name} is version {version}, and envhost's scripts need Redis {OLDEST_REDIS}.0 or later."
            return Finding(Level.ERROR, message, "Upgrade it, or use Valkey.")
        if node.get("cluster_enabled") and not connection.is_cluster:
            return _misplaced_cluster(name)
    await connection.redis.eval(_TRIAL_SCRIPT, 1, layout.outbox_key(0))
    if any(node.get("role") == "slave" for node in nodes):  # A replica may be about to be promoted, so only warn.
        return Finding(Level.WARNING, f"{name} is a replica, so it takes no writes.", "Name its primary.")
    if holds_journal and (missing := missing_settings(nodes)):
        return Finding(Level.WARNING, f"{name} can lose acknowledged steps.", settings_remedy(missing))
    first = nodes[0]
    if holds_journal and 0 < first.get("maxmemory", 0) <= first.get("used_memory", 0):
        return Finding(Level.WARNING, f"{name} is full, so steps are refused.", "Close sessions, or raise `maxmemory`.")
    message = (
        f"{name} can be used, and is version {first.get('valkey_version', first.get('redis_version', 'unknown'))}."
    )
    if holds_journal and "appendfsync" not in first:
        return Finding(Level.OK, message, "It forbids CONFIG, so ask its provider whether it has `appendfsync always`.")
    return Finding(Level.OK, message)


def missing_settings(nodes: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the durability settings that some node is known to lack, such as `appendfsync always`."""
    return [
        f"{name} {needed}"
        for name, needed in _DURABLE_SETTINGS.items()
        if any(node.get(name, needed) != needed for node in nodes)
    ]


def settings_remedy(missing: Sequence[str]) -> str:
    return f"Run it with {', '.join(f'`{each}`' for each in missing)}."


def _misplaced_cluster(name: str) -> Finding:
    remedy = "Name it in ENVHOST_JOURNAL_URL as redis+cluster://HOST:PORT, and a plain Redis in ENVHOST_REDIS_URL."
    return Finding(Level.ERROR, f"{name} is part of a Cluster.", remedy)


def _explain(name: str, error: BaseException) -> Finding:
    """Classify an error, to distinguish a Redis that will never work from one that is down, loading or busy."""
    cause = str(error).partition("\n")[0][:200].rstrip(". ") or f"it was silent for {_REPLY_S:g} s"
    if any(isinstance(each, exceptions.AuthenticationError) for each in (error, error.__cause__)):
        return Finding(Level.ERROR, f"{name} refuses the user name or the password.", "Correct them in the URL.")
    if "cluster mode is not enabled" in cause.lower():
        return Finding(Level.ERROR, f"{name} is not a Cluster.", "Remove `+cluster` from the URL.")
    if "DB index is out of range" in cause:
        return Finding(Level.ERROR, f"{name} has no database of that number.", "Correct the number in the URL.")
    if isinstance(error, exceptions.NoPermissionError) or "unknown command" in cause or "user_script" in cause:
        remedy = "envhost needs Lua scripts as Redis 7 has them, and the keys `eh:*` and `rq:*`."
        return Finding(Level.ERROR, f"{name} does not run envhost's scripts ({cause}).", remedy)
    return Finding(Level.DOWN, f"{name} does not answer ({cause}).", "Start it, or correct the URL.")


def _address(url: str) -> str:
    """Return a URL's host and port, or its socket path, without the password."""
    parts = urlsplit(url)
    return parts.path if parts.scheme == "unix" else f"{parts.hostname or 'localhost'}:{parts.port or 6379}"


def _check_database_driver(settings: StoreSettings) -> Finding:
    if inspection.sqlite_path(settings.database) is None:
        from envhost_store.archive.database import Database

        try:
            Database(settings.database).close()
        except EnvhostError as error:
            return Finding(Level.ERROR, f"{error.message}.")
        return Finding(Level.OK, "PostgreSQL's driver is installed.")
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed = ".".join(map(str, _OLDEST_SQLITE))
        message = f"This Python has SQLite {sqlite3.sqlite_version}, and the archive needs SQLite {needed} or later."
        remedy = "Use a Python with a newer one, such as uv's or conda-forge's, or PostgreSQL (ENVHOST_DATABASE_URL)."
        return Finding(Level.ERROR, message, remedy)
    return Finding(Level.OK, f"This Python has SQLite {sqlite3.sqlite_version}.")


def check_postgres(url: str) -> Finding:
    """Connect, and read the schema's version."""
    from envhost_store.archive.database import Database

    try:
        with contextlib.closing(Database(url)) as database:
            return check_revision("The archive in PostgreSQL", database.revision())
    except EnvhostError as error:
        cause = str(getattr(error.__cause__, "orig", error.message)).partition("\n")[0]
        message = f"The PostgreSQL of ENVHOST_DATABASE_URL cannot be used ({cause})."
        return Finding(Level.DOWN, message, "Start it, or correct the URL. Steps go on without it.")


def check_revision(name: str, revision: str | None) -> Finding:
    if revision is None:
        return Finding(Level.OK, f"{name} has no tables yet. The first start makes them.")
    if revision > inspection.newest_revision():
        return Finding(Level.ERROR, f"{name} was written by a newer envhost.", "Upgrade this one.")
    if revision < inspection.newest_revision():
        return Finding(Level.OK, f"{name} can be read. The next start migrates it.")
    return Finding(Level.OK, f"{name} can be read.")
