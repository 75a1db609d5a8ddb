"""Finds every blob that is needed: by a pin, a pending call, or an episode in Redis or in the archive."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

from envhost.cache import BoundedCache
from envhost_store.archive import AsyncArchive
from envhost_store.blobs import BlobDamaged, BlobError, BlobMissing, BlobStore, layout
from envhost_store.blobs.snapshots import NewerSnapshot, Snapshot, load_snapshot
from envhost_store.journal import Journal
from envhost_store.journal.layout import id_prefix_at
from envhost_worker.collector.roots import Roots, roots_of, snapshot_of

if TYPE_CHECKING:
    from envhost_store.archive.archive import Archive

log = logging.getLogger(__name__)

_EPISODES_AT_ONCE = 100
_CACHED_DIGESTS = 50_000
_CLOCKS_DIFFER_S = 600


class DigestSet:
    """A compact set of digests that keeps only the first 10 bytes of each, and stores 8 of those per digest.

    A collision can only cause an unneeded blob to be kept.
    """

    def __init__(self) -> None:
        self._groups = defaultdict[str, bytearray](bytearray)

    def update(self, digests: Iterable[str]) -> None:
        for digest in digests:
            group, rest = self._groups[digest[:4]], bytes.fromhex(digest[4:20])
            if rest not in group:
                group.extend(rest)

    def __contains__(self, digest: str) -> bool:
        return bytes.fromhex(digest[4:20]) in self._groups.get(digest[:4], b"")


class Marker:
    """Marks the needed blobs for one pass. If anything cannot be read, the pass ends with an error."""

    def __init__(
        self, blobs: BlobStore, journal: Journal, archive: AsyncArchive, threads: ThreadPoolExecutor, needed: DigestSet
    ) -> None:
        self._blobs = blobs
        self._journal = journal
        self._archive = archive
        self._threads = threads
        self._needed = needed
        self._loaded = BoundedCache[str, Snapshot](_CACHED_DIGESTS)
        self._missing: str | None = None

    async def mark(self) -> None:
        """Mark every needed blob.

        A root moves from a pending call to Redis and then to the archive, so the three are read in that order. A fork
        may be created in a part that has already been scanned, while retention deletes its parent from a part that has
        not. The episodes that began during the pass are therefore read again at the end.
        """
        began = time.time()
        pinned = await asyncio.to_thread(self._blobs.pinned)
        pending = {digest async for call in self._journal.pending_calls.records() if (digest := snapshot_of(call))}
        await asyncio.to_thread(self._follow, Roots(pinned | pending, set(), True))
        for after in ("", id_prefix_at(began - _CLOCKS_DIFFER_S)):
            await self._mark_journal(after)
            await self._mark_archive(after)
        if self._missing:
            log.warning(
                "the blob store lacks snapshots that are needed, such as %s; a backup may have them", self._missing
            )

    async def _mark_journal(self, after: str) -> None:
        before = None
        while ids := [each for each in await self._journal.episode_ids(before, _EPISODES_AT_ONCE) if each > after]:
            for episode_id in ids:
                roots = await asyncio.to_thread(roots_of, await self._journal.records(episode_id))
                if roots.snapshots or roots.guesses:
                    await asyncio.to_thread(self._follow, roots)
            before = ids[-1]

    async def _mark_archive(self, after: str | None) -> None:
        while after is not None:
            after = await self._archive.run(partial(self._mark_page, after))

    def _mark_page(self, after: str, sql: "Archive") -> str | None:
        """Mark a page of episodes. Once an episode's blobs are all known, they are recorded for later passes."""
        page, notes = sql.blob_references.page(after, _EPISODES_AT_ONCE), {}
        for episode_id, noted in page.items():
            if noted:
                self._needed.update(noted)
            elif (records := sql.episodes.records(episode_id)) and (
                needs := self._follow(roots_of(records))
            ) is not None:
                notes[episode_id] = needs
        if notes:
            sql.blob_references.note(notes)
        return max(page, default=None)

    def _follow(self, roots: Roots) -> set[str] | None:
        """Mark snapshots and everything that they need, and return those digests.

        Return None if a record or a snapshot is unreadable, because restoring a backup could then add to the digests.
        """
        seen, layers, is_whole = roots.snapshots | roots.guesses, set[str](), roots.is_whole
        waiting = set(seen)
        while waiting:
            found = {digest: self._loaded.get(digest) for digest in waiting}
            unknown, waiting = [digest for digest in found if found[digest] is None], set()
            found.update(zip(unknown, self._threads.map(self._load, unknown), strict=True))
            for digest, snapshot in found.items():
                if snapshot is None:
                    is_whole = False
                    self._missing = self._missing if digest in roots.guesses else digest
                    continue
                own = (*(snapshot.image or ()), *snapshot.layers)
                self._loaded.put(digest, snapshot, 10 + len(own) + len(snapshot.keeps) + len(snapshot.variables))
                layers.update(own)
                waiting.update(each for each in snapshot.keeps if each not in seen)
            seen |= waiting
        self._needed.update(needs := seen | layers)
        return needs if is_whole else None

    def _load(self, digest: str) -> Snapshot | None:
        """Load a snapshot.

        A missing one is None and does not stop the pass, since an environment can name any digest.
        """
        try:
            return load_snapshot(self._blobs, digest)
        except BlobDamaged:
            raise BlobError(
                f"{self._blobs.objects.place}/{layout.data_name(digest)} is a damaged snapshot, so its layers are "
                "unknown; restore it from a backup, or remove it to give them up"
            ) from None
        except BlobMissing:
            return None
        except NewerSnapshot as error:
            raise BlobError(str(error)) from None
        except ValueError:  # The blob is intact but is not a snapshot, so it refers to no other blob.
            return Snapshot()
