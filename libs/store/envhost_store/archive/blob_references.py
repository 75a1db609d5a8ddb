"""The blob collector's tables: the blobs that each episode refers to, and this deployment's claim on the blob store."""

import secrets
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import func, select, update

from envhost_store.archive.database import Database
from envhost_store.archive.tables import BLOB_CLAIM, EPISODE_BLOBS, EPISODES

_DIGEST_BYTES = 32
_CLAIM = (BLOB_CLAIM.c.claim_id, BLOB_CLAIM.c.passes)


class Claim(NamedTuple):
    claim_id: str
    passes: int


class BlobReferences:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, after: str, limit: int) -> dict[str, list[str] | None]:
        """Return the next episodes in id order, each with the blobs that it needs, or None if not yet recorded.

        Episodes that are known to need no blobs are omitted.
        """
        episode_id, digests = EPISODES.c.episode_id, EPISODE_BLOBS.c.digests
        query = select(episode_id, digests).outerjoin(EPISODE_BLOBS, EPISODE_BLOBS.c.episode_id == episode_id)
        query = query.where(episode_id > after, func.coalesce(func.length(digests), 1) > 0)
        rows = self._database.rows(query.order_by(episode_id).limit(limit))
        return {row.episode_id: row.digests and row.digests.hex(" ", _DIGEST_BYTES).split() for row in rows}

    def note(self, needs: Mapping[str, Collection[str]]) -> None:
        """Record the blobs that each episode needs. An archived episode never changes, so neither does its record."""
        rows = [{"episode_id": each, "digests": bytes.fromhex("".join(needs[each]))} for each in sorted(needs)]
        with self._database.writing() as connection:
            connection.execute(self._database.insert(EPISODE_BLOBS).on_conflict_do_nothing(), rows)

    def claim(self) -> Claim | None:
        rows = self._database.rows(select(*_CLAIM))
        return Claim._make(rows[0]) if rows else None

    def count_pass(self, discard: str | None) -> Claim:
        """Increment the claim's count of passes. Start a new claim if there is none, or if its id is `discard`."""
        new = {"place": 0, "claim_id": secrets.token_hex(8), "passes": 0}
        with self._database.writing() as connection:
            connection.execute(self._database.insert(BLOB_CLAIM).on_conflict_do_nothing(), new)
            connection.execute(update(BLOB_CLAIM).where(BLOB_CLAIM.c.claim_id == discard).values(new))
            counting = update(BLOB_CLAIM).values(passes=BLOB_CLAIM.c.passes + 1).returning(*_CLAIM)
            return Claim._make(connection.execute(counting).one())
