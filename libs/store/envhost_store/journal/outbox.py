"""Reads ended episodes from the journal, packs them for the archive, and detects damaged ones."""

import asyncio
import logging
from collections.abc import Sequence

import zstandard

from envhost.wire import encode
from envhost_store import decoding, deltas
from envhost_store.archive.chunks import Chunk, Packed
from envhost_store.journal import Journal, layout
from envhost_store.journal.connection import Script
from envhost_store.queries.totals import NO_TOTALS, Totals
from envhost_store.records import COMPACT_FORMAT, Damaged, StepRecord

log = logging.getLogger(__name__)

# Returns each list's length and a page of its records from position ARGV[1]. The size of the whole reply is limited, so
# that Redis is never blocked for long. A page becomes a chunk, so its size is limited too, to keep reading one archived
# step cheap.
_PAGES = Script("""#!lua flags=no-writes
local call, start, pages, total = redis.call, tonumber(ARGV[1]), {}, 0
for i, key in ipairs(KEYS) do
    local length, page, count, size = call('LLEN', key), {}, 0, 0
    while start + count < length and size < 262144 do
        for _, record in ipairs(call('LRANGE', key, start + count, start + count + 23)) do
            count, size = count + 1, size + #record
            page[count] = record
        end
    end
    pages[i], total = {length, page}, total + size
    if total > 2097152 then break end
end
return pages
""")
_ANY = Script("#!lua flags=no-writes\nreturn redis.call('EXISTS', unpack(KEYS))")
_OUTBOXES = [layout.outbox_key(shard) for shard in layout.SHARDS]


class Outbox:
    """The queue of episodes to archive. Several workers may read the same episode, because archiving is idempotent."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self._unreadable: set[str] = set()

    async def waiting(self, limit: int) -> list[list[str]]:
        """Return, for each shard, about `limit` of the episodes that have waited longest."""
        if not self._journal.connection.is_cluster and not await self._journal.connection.run(_ANY, _OUTBOXES, []):
            return []
        limit += len(self._unreadable)
        shards = await asyncio.gather(*(self._journal.outbox(shard, limit) for shard in layout.SHARDS))
        return [[each for each in ids if each not in self._unreadable] for ids in shards]

    async def read(self, episode_ids: Sequence[str]) -> list[Packed]:
        """Pack the given episodes that are still in Redis. They must all be in one shard."""
        found: list[Packed | None] = []
        while len(found) < len(episode_ids):
            left = episode_ids[len(found) :]
            for episode_id, (length, page) in zip(left, await self._pages(left, 0), strict=False):
                found.append(await self._pack(episode_id, length, page) if length else None)
                if not length:
                    await self._journal.forget(episode_id)
        return list(filter(None, found))

    async def _pages(self, episode_ids: Sequence[str], start: int) -> list[tuple[int, list[bytes]]]:
        keys = [layout.episode_key(each) for each in episode_ids]
        pages: list[tuple[int, list[bytes]]] = await self._journal.connection.run(_PAGES, keys, [start])
        return pages

    async def _pack(self, episode_id: str, length: int, page: list[bytes]) -> Packed | None:
        try:
            packed = await self._read_all(episode_id, length, page)
        except decoding.NewerFormat as error:  # Leave the episode for a newer worker, and skip it from now on.
            log.error("episode %s cannot be archived: %s", episode_id, error)
            self._unreadable.add(episode_id)
            return None
        if packed and packed.tail.damage and packed.tail.status != "lost":
            await self._journal.quarantine(packed.tail)  # It stays in the outbox, and is next read with its seal.
            return None
        return packed

    async def _read_all(self, episode_id: str, length: int, page: list[bytes]) -> Packed | None:
        header, ending, chunks, damage = page[0], list[bytes](), list[Chunk](), None
        opening = decoding.read_episode(episode_id, header, [])
        totals = None if opening.header.inherited else NO_TOTALS
        while True:
            start = chunks[-1].stop if chunks else 0
            ending = [*ending, *page[-2:]][-2:]
            # One record that is not JSON would make its whole chunk unreadable, so it is wrapped.
            for position in decoding.find_damaged(page, has_header=not start):
                damage = damage or decoding.damage_of_step(start + position - 1)
                page[position] = encode(Damaged(COMPACT_FORMAT, page[position]))
            if not start and opening.damage:
                page[0] = encode(opening.header)
            totals = totals and _with_rewards(totals, page[not start :])
            chunks.append(Chunk(start, start + len(page), self._compress(b"[%b]" % b",".join(page))))
            if chunks[-1].stop >= length:
                break
            [(_, page)] = await self._pages([episode_id], chunks[-1].stop)
            if not page:  # Another worker has archived and trimmed it.
                return None
        if chunks[-1].stop > length:  # The episode was quarantined in the meantime.
            return None
        tail = decoding.read_tail(episode_id, header, length, ending)
        tail.damage = tail.damage or damage
        return Packed(tail, chunks, totals)


def _with_rewards(totals: Totals, records: Sequence[bytes]) -> Totals | None:
    """Add the records' rewards to `totals`. Return None if there are deltas, since expanding them would be slow."""
    if any(map(deltas.is_delta, records)):
        return None
    return totals.plus(each for each in map(decoding.read_entry, records) if isinstance(each, StepRecord))
