"""Verifies that this Redis and this archive know about every episode that has files in the blob store.

Each deployment has a claim, which is an id and a count of its passes. A pass writes the claim to the archive, then to
every shard of Redis, and last to the blob store. If the count in Redis or the archive is behind the blob store's, that
store was emptied, restored or cloned, so the deployment takes a new id. Nothing is collected while the blob store has
more than one claim.
"""

import asyncio
import contextlib
import io

from envhost_store.archive import AsyncArchive
from envhost_store.blobs import BlobError, BlobMissing, BlobStore, layout
from envhost_store.blobs.checks import describe_rival_claims
from envhost_store.blobs.objects import Entry
from envhost_store.journal import Journal
from envhost_store.journal.layout import SHARDS, claim_key


class Claims:
    def __init__(self, blobs: BlobStore, journal: Journal, archive: AsyncArchive) -> None:
        self._blobs = blobs
        self._journal = journal
        self._archive = archive

    async def last_pass(self) -> float | None:
        """Return when the last pass began, or None unless the store's only claim is this deployment's and is valid."""
        claim_id, is_valid, stored = await self._read_claims()
        return stored[claim_id].written_at if claim_id and is_valid and stored.keys() == {claim_id} else None

    async def begin_pass(self) -> tuple[str, float]:
        """Count a new pass in all three stores. Return the claim's id, and the time by the blob store's clock."""
        old_id, is_valid, _ = await self._read_claims()
        claim_id, passes = await self._archive.run(
            lambda sql: sql.blob_references.count_pass(None if is_valid else old_id)
        )
        await asyncio.gather(*(self._journal.ask(claim_key(each), "ZADD", "GT", passes, claim_id) for each in SHARDS))
        await asyncio.to_thread(self._blobs.objects.write, layout.CLAIMS + claim_id, io.BytesIO(b"%d" % passes))
        return claim_id, await self.confirm(claim_id)

    async def confirm(self, claim_id: str) -> float:
        """Raise `BlobError` unless the pass may continue. Return when the claim was last written."""
        found_id, is_valid, stored = await self._read_claims()
        if found_id != claim_id or not is_valid or claim_id not in stored:
            raise BlobError("Redis, the archive or the blob store lost data during the pass")
        if len(stored) > 1:
            raise BlobError(str(describe_rival_claims(self._blobs.objects.place, stored, claim_id)))
        return stored[claim_id].written_at

    async def _read_claims(self) -> tuple[str | None, bool, dict[str, Entry]]:
        """Return this deployment's id, whether its claim is valid, and all claims.

        The blob store must be read first.
        """
        stored = await asyncio.to_thread(self._blobs.claims)
        counts = await asyncio.to_thread(lambda: {each: self._count_in(entry) for each, entry in stored.items()})
        if (own := await self._archive.run(lambda sql: sql.blob_references.claim())) is None:
            return None, False, stored
        scores = await asyncio.gather(*(self._journal.ask(claim_key(each), "ZSCORE", own.claim_id) for each in SHARDS))
        lowest = min(own.passes, *(float(score or 0) for score in scores))
        return own.claim_id, lowest >= counts.get(own.claim_id, 0), stored

    def _count_in(self, entry: Entry) -> float:
        """Return a claim's count of passes.

        An unreadable claim counts as infinite, so every deployment is behind it.
        """
        with contextlib.suppress(BlobMissing, ValueError), self._blobs.objects.read(entry.name) as file:
            return int(file.read())
        return float("inf")
