"""Standalone traces, such as the model proxy's, while they are in Redis. A standalone trace is not part of a step.

They are stored beside their episode's list, so a step's commit never touches them. Each is a member of a sorted set,
and its score is its position. A position combines the number of the step that was next when the trace arrived with the
bytes stored for that step so far. The traces are archived after their episode, through the same outbox.
"""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from typing import NamedTuple

from envhost_store.journal import layout
from envhost_store.journal.connection import Connection, Script
from envhost_store.journal.transactions import Transaction, Transactions

STEP_SPAN = 1 << 28
AFTER_ARCHIVING = 1 << 24
"""The step number of a trace that arrived after its episode had been trimmed from Redis."""
PAGE_BYTES = 2 << 20

# ARGV has the record, the byte limit for one step, the episode's id, the time, and the bytes of late traces in the
# archive, if known. Returns the step, or -1 if the limit is reached, or -2 if the archived bytes are needed.
_ADD = Script(f"""#!lua
local score = redis.call('ZSCORE', KEYS[1], ARGV[1])
if score then return math.floor(score / {STEP_SPAN}) end
local step, used = redis.call('LLEN', KEYS[2]) - 1, 0
if step < 0 then
    if ARGV[5] == '' then return -2 end
    step, used = {AFTER_ARCHIVING}, ARGV[5]
end
local start = step * {STEP_SPAN}
local top = tonumber(redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]) or 0
score = math.max(top, start) + #ARGV[1]
if score - math.max(start, top - top % {STEP_SPAN}) + used > tonumber(ARGV[2]) then return -1 end
redis.call('ZADD', KEYS[1], string.format('%.0f', score), ARGV[1])
if step == {AFTER_ARCHIVING} then redis.call('ZADD', KEYS[3], 'NX', ARGV[4], ARGV[3]) end
return step
""")

# Returns the records after a position, a whole step at a time. Positions restart when traces are archived, so the whole
# of the position's step is read once the episode has left Redis.
_PAGE = Script(f"""#!lua flags=no-writes
local after, is_here, found, size = tonumber(ARGV[1]), redis.call('EXISTS', KEYS[2]), {{}}, 0
if is_here == 0 then after = after - after % {STEP_SPAN} end
while size < {PAGE_BYTES} do
    local from = string.format('(%.0f', after)
    local first = redis.call('ZRANGEBYSCORE', KEYS[1], from, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
    if not first then return {{is_here, 0, found}} end
    after = first - first % {STEP_SPAN} + {STEP_SPAN}
    for _, each in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], from, string.format('%.0f', after), 'WITHSCORES')) do
        found[#found + 1], size = each, size + #each
    end
end
return {{is_here, 1, found}}
""")

# Traces are removed by digest, because two workers may archive the same traces while new ones arrive.
_REMOVE = Script("""#!lua flags=allow-oom
local archived = {}
for i = 2, #ARGV do archived[ARGV[i]] = true end
while true do
    local first = redis.call('ZRANGE', KEYS[1], 0, 0)[1]
    if not first then return redis.call('ZREM', KEYS[3], ARGV[1]) end
    if not archived[redis.sha1hex(first)] then return 0 end
    redis.call('ZREMRANGEBYRANK', KEYS[1], 0, 0)
end
""")


class StoredTrace(NamedTuple):
    """An encoded `StandaloneTrace`. For a trace from the archive, `position` is the start of its step."""

    digest: str
    position: int
    record: bytes

    @property
    def step(self) -> int:
        return self.position // STEP_SPAN


class TracePage(NamedTuple):
    """All the traces of some consecutive steps, in order."""

    traces: list[StoredTrace]
    has_more: bool


class StandaloneTraces:
    def __init__(self, connection: Connection, transactions: Transactions) -> None:
        self._connection = connection
        self._transactions = transactions

    async def add(self, episode_id: str, record: bytes, max_bytes: int, archived_bytes: int | None) -> int | None:
        """Store a record, idempotently. Return its step, or -1 if that step's limit of `max_bytes` would be exceeded.

        If the episode has left Redis and `archived_bytes` is None, return None. The caller must then try again with the
        size of the late traces that are already in the archive.
        """
        archived = "" if archived_bytes is None else archived_bytes
        step: int = await self._connection.run(
            _ADD, _keys(episode_id), [record, max_bytes, episode_id, repr(time.time()), archived]
        )
        return None if step == -2 else step

    async def page(self, episode_id: str, after: int) -> tuple[TracePage, bool]:
        """Return the traces after a position, and whether the episode is in Redis.

        If it is, no trace is archived yet.
        """
        is_here, has_more, found = await self._connection.run(_PAGE, _keys(episode_id), [after])
        pairs = zip(found[::2], found[1::2], strict=True)
        traces = [StoredTrace(_digest(record), int(float(score)), record) for record, score in pairs]
        return TracePage(traces, bool(has_more)), bool(is_here)

    async def locate(self, episode_ids: Sequence[str]) -> tuple[set[str], list[str]]:
        """Return the given episodes that have traces in Redis, and the given episodes that have left Redis."""

        async def look(episode_id: str) -> list[int]:
            traces, episode, _ = _keys(episode_id)
            reading = Transaction(layout.episode_shard(episode_id)).do("EXISTS", traces).do("EXISTS", episode)
            return await self._transactions.read(reading)

        found = dict(zip(episode_ids, await asyncio.gather(*map(look, episode_ids)), strict=True))
        return {each for each in found if found[each][0]}, [each for each in found if not found[each][1]]

    async def remove(self, episode_id: str, archived: Sequence[StoredTrace]) -> None:
        """Remove archived traces. When its last trace is removed, the episode is also removed from the outbox."""
        await self._connection.run(_REMOVE, _keys(episode_id), [episode_id, *(each.digest for each in archived)])


def _keys(episode_id: str) -> list[str]:
    outbox = layout.outbox_key(layout.episode_shard(episode_id))
    return [layout.traces_key(episode_id), layout.episode_key(episode_id), outbox]


def _digest(record: bytes) -> str:
    return hashlib.sha1(record, usedforsecurity=False).hexdigest()
