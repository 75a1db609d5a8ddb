"""The stored API keys."""

import secrets
import time
from collections.abc import Collection

import msgspec
from sqlalchemy import ColumnElement, Update, func, insert, select, update

from envhost_store.archive.database import Database
from envhost_store.archive.tables import GRADES, KEYS
from envhost_store.keys import Key, KeyRequest, digest_of, new_secret


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, request: KeyRequest) -> tuple[Key, str]:
        """Create a key, and return it with its secret. The secret cannot be retrieved later."""
        key = Key(key_id=secrets.token_hex(6), created_at=time.time(), **msgspec.structs.asdict(request))
        secret = new_secret(key.key_id)
        with self._database.writing() as connection:
            connection.execute(insert(KEYS).values(**msgspec.structs.asdict(key), digest=digest_of(secret)))
        return key, secret

    def reissue(self, key_id: str) -> str:
        """Give a key a new secret, and undo any revocation. This is used for the keys of run jobs."""
        secret = new_secret(key_id)
        with self._database.writing() as connection:
            connection.execute(
                update(KEYS).where(KEYS.c.key_id == key_id).values(digest=digest_of(secret), revoked_at=None)
            )
        return secret

    def all(self, revoked: bool | None = None, newest: int | None = None) -> list[Key]:
        """Return the keys, oldest first."""
        wanted = [] if revoked is None else [KEYS.c.revoked_at.is_not(None) if revoked else KEYS.c.revoked_at.is_(None)]
        return self._select(*wanted, newest=newest)

    def names(self) -> dict[str, str]:
        return {row.key_id: row.name for row in self._database.rows(select(KEYS.c.key_id, KEYS.c.name))}

    def usable(self, digest: str) -> Key | None:
        return next(iter(self._select(KEYS.c.digest == digest, KEYS.c.revoked_at.is_(None))), None)

    def still_usable(self, digests: Collection[str]) -> set[str]:
        query = select(KEYS.c.digest).where(KEYS.c.digest.in_(digests), KEYS.c.revoked_at.is_(None))
        return {row.digest for row in self._database.rows(query)}

    def revoke(self, key_id: str) -> bool:
        """Revoke a key. Return False if there is no such key."""
        with self._database.writing() as connection:
            return bool(connection.execute(revocation(key_id)).rowcount)

    def queued_grades(self, owner: str) -> int:
        """Count the owner's unfinished grading jobs. A scan's jobs count against the owner who requested the scan."""
        job, waits = GRADES.c, GRADES.c.status.in_(("queued", "running"))
        own, asked = (job.owner == owner) & waits & job.asked_by.is_(None), (job.asked_by == owner) & waits
        query = select(func.count()).where(own | asked)
        with self._database.reading() as connection:
            return connection.scalar(query) or 0

    def _select(self, *conditions: ColumnElement[bool], newest: int | None = None) -> list[Key]:
        query = select(*(KEYS.c[name] for name in Key.__struct_fields__)).where(*conditions)
        rows = self._database.rows(query.order_by(KEYS.c.created_at.desc()).limit(newest))
        return [Key(**row._asdict()) for row in reversed(rows)]


def revocation(key_id: str) -> Update:
    return update(KEYS).where(KEYS.c.key_id == key_id).values(revoked_at=func.coalesce(KEYS.c.revoked_at, time.time()))
