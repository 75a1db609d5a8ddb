"""Each owner's usage, counted in Redis so that quotas apply across gateways."""

import asyncio
import time
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from envhost_store.journal import layout
from envhost_store.journal.connection import Script
from envhost_store.journal.journal import Journal
from envhost_store.journal.transactions import Transaction

_WINDOW_S = 5
_LONGEST_CREATE_S = 60
_GRADED_KEPT = 256
_GRADED_KEPT_S = 3600

# KEYS[1] has the owner's sessions, and KEYS[2] has "ADDRESS SESSION" for those that count against an address's share.
# Closing a session removes it only from KEYS[1], so this script cleans KEYS[2]. It checks all of an address's entries
# when its share seems full. It also checks a few random entries for each one that it adds, so that the entries of
# addresses that never return do not accumulate.
_RESERVE = Script("""#!lua
local most, now, address, share = tonumber(ARGV[1]), ARGV[2], ARGV[3], tonumber(ARGV[4])
local new = {}
for i = 5, #ARGV do
    if not redis.call('ZSCORE', KEYS[1], ARGV[i]) then new[#new + 1] = ARGV[i] end
end

local function drop_closed(entries)
    for _, entry in ipairs(entries) do
        if not redis.call('ZSCORE', KEYS[1], string.match(entry, ' (.*)')) then redis.call('ZREM', KEYS[2], entry) end
    end
end

if #new > 0 and address ~= '' then
    local first, last = '[' .. address .. ' ', '(' .. address .. '!'
    if redis.call('ZLEXCOUNT', KEYS[2], first, last) + #new > share then
        drop_closed(redis.call('ZRANGEBYLEX', KEYS[2], first, last))
        if redis.call('ZLEXCOUNT', KEYS[2], first, last) + #new > share then return 2 end
    end
end
if #new > 0 and most >= 0 and redis.call('ZCARD', KEYS[1]) + #new > most then return 1 end
if now == '' then return 0 end
for i = 5, #ARGV do redis.call('ZADD', KEYS[1], now, ARGV[i]) end
if #new > 0 and address ~= '' then
    drop_closed(redis.call('ZRANDMEMBER', KEYS[2], 3 * #new))
    for _, session in ipairs(new) do redis.call('ZADD', KEYS[2], 0, address .. ' ' .. session) end
end
return 0
""")

# A token bucket that holds one second's worth of steps. A missing bucket counts as full, so its key expires once it has
# refilled. If the clock has been set back, the bucket refills from the new time.
_TAKE = Script("""#!lua
local rate, clock = tonumber(ARGV[1]), redis.call('TIME')
local now, size = clock[1] + clock[2] / 1e6, math.max(rate, 1)
local bucket = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens = bucket[1] and math.min(size, bucket[1] + math.max(0, now - bucket[2]) * rate) or size
local taken = math.min(math.floor(tokens), tonumber(ARGV[2]))
if taken > 0 or tonumber(bucket[2] or 0) > now then
    redis.call('HSET', KEYS[1], 'tokens', tokens - taken, 'at', string.format('%.6f', now))
    redis.call('EXPIRE', KEYS[1], math.min(math.ceil(size / rate) + 1, 1e9))
end
return taken
""")


class Share(NamedTuple):
    """A limit on the number of an owner's sessions that one address may create. `address` must not contain a space."""

    address: str
    most: int


class Reservation(Enum):
    """The result of the `_RESERVE` script. Only `MADE` is truthy."""

    MADE = 0
    OVER_QUOTA = 1
    OVER_SHARE = 2

    def __bool__(self) -> bool:
        return self is Reservation.MADE


class Quotas:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def reserve_sessions(
        self, owner: str, session_ids: Sequence[str], most: int | None, share: Share | None = None, hold: bool = True
    ) -> Reservation:
        """Count these sessions against the owner, unless that would exceed `most` or the share.

        Closing a session frees its slot. If `hold` is false, this only checks whether there is room.
        """
        now = int(time.time()) if hold else ""
        keys = [layout.owner_key(owner, "sessions"), layout.owner_key(owner, "addresses")]
        arguments: list[str | int] = [-1 if most is None else most, now, *(share or ("", 0)), *session_ids]
        return Reservation(await self._journal.connection.run(_RESERVE, keys, arguments))

    async def recount_sessions(self, owner: str) -> None:
        """Stop counting sessions that were reserved long ago and do not exist, as after a crash."""
        key, ask, before = layout.owner_key(owner, "sessions"), self._journal.ask, time.time() - _LONGEST_CREATE_S

        async def check(session_id: str) -> None:
            if not await ask(layout.session_key(layout.session_name(owner, session_id)), "EXISTS"):
                await ask(key, "ZREM", session_id)

        old = await ask(key, "ZRANGEBYSCORE", "-inf", before)
        for start in range(0, len(old), 500):
            await asyncio.gather(*(check(each.decode()) for each in old[start : start + 500]))

    async def sessions(self, owner: str) -> int:
        return int(await self._journal.ask(layout.owner_key(owner, "sessions"), "ZCARD"))

    async def take_steps(self, owner: str, rate: float, wanted: int) -> int:
        """Take up to `wanted` steps from the owner's rate limit, and return how many were granted."""
        return int(await self._journal.connection.run(_TAKE, [layout.owner_key(owner, "bucket")], [str(rate), wanted]))

    async def note_graded_episode(self, owner: str, address: str, episode_id: str) -> None:
        key = layout.owner_key(owner, f"graded:{address}")
        change = Transaction(layout.shard_of(owner)).do("LREM", key, 0, episode_id).do("LPUSH", key, episode_id)
        change.do("LTRIM", key, 0, _GRADED_KEPT - 1).do("EXPIRE", key, _GRADED_KEPT_S)
        await self._journal.transactions.commit(change, essential=True)

    async def graded_episodes(self, owner: str, address: str) -> list[str]:
        """Return the episodes for which an address has recently requested grades."""
        found = await self._journal.ask(layout.owner_key(owner, f"graded:{address}"), "LRANGE", 0, -1)
        return [each.decode() for each in found]

    async def report_steps(self, owner: str, count: int) -> None:
        key = layout.owner_key(owner, f"steps:{int(time.time()) // _WINDOW_S}")
        await asyncio.gather(self._journal.ask(key, "INCRBY", count), self._journal.ask(key, "EXPIRE", 3 * _WINDOW_S))

    async def steps_per_s(self, owner: str) -> float:
        """Return the owner's rate of steps over the last complete window of a few seconds."""
        count = await self._journal.ask(layout.owner_key(owner, f"steps:{int(time.time()) // _WINDOW_S - 1}"), "GET")
        return int(count or 0) / _WINDOW_S
