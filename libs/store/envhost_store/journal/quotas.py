"""What each owner is using, counted in Redis so that quotas hold across gateways."""

import asyncio
import time
from collections.abc import Sequence

from envhost_store.journal import layout
from envhost_store.journal.connection import Script
from envhost_store.journal.journal import Journal

_WINDOW_S = 5
_LONGEST_CREATE_S = 60

_RESERVE = Script("""#!lua
local new = 0
for i = 3, #ARGV do
    if not redis.call('ZSCORE', KEYS[1], ARGV[i]) then new = new + 1 end
end
if new > 0 and tonumber(ARGV[1]) >= 0 and redis.call('ZCARD', KEYS[1]) + new > tonumber(ARGV[1]) then return 0 end
for i = 3, #ARGV do redis.call('ZADD', KEYS[1], ARGV[2], ARGV[i]) end
return 1
""")

# A token bucket that holds one second's worth.
_TAKE = Script("""#!lua
local rate, clock = tonumber(ARGV[1]), redis.call('TIME')
local now, size = clock[1] + clock[2] / 1e6, math.max(rate, 1)
local bucket = redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens = bucket[1] and math.min(size, bucket[1] + math.max(0, now - bucket[2]) * rate) or size
local taken = math.min(math.floor(tokens), tonumber(ARGV[2]))
if taken > 0 then redis.call('HSET', KEYS[1], 'tokens', tokens - taken, 'at', string.format('%.6f', now)) end
return taken
""")


class Quotas:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def reserve_sessions(self, owner: str, session_ids: Sequence[str], most: int | None) -> bool:
        """Count these sessions as the owner's, unless that makes more than `most`. Closing one frees its slot."""
        arguments: list[str | int] = [-1 if most is None else most, int(time.time()), *session_ids]
        return bool(await self._journal.connection.run(_RESERVE, [layout.owner_key(owner, "sessions")], arguments))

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
        """How many of the wanted steps the owner may take now."""
        return int(await self._journal.connection.run(_TAKE, [layout.owner_key(owner, "bucket")], [str(rate), wanted]))

    async def report_steps(self, owner: str, count: int) -> None:
        key = layout.owner_key(owner, f"steps:{int(time.time()) // _WINDOW_S}")
        await asyncio.gather(self._journal.ask(key, "INCRBY", count), self._journal.ask(key, "EXPIRE", 3 * _WINDOW_S))

    async def steps_per_s(self, owner: str) -> float:
        """The owner's rate of steps over the last complete window of a few seconds."""
        count = await self._journal.ask(layout.owner_key(owner, f"steps:{int(time.time()) // _WINDOW_S - 1}"), "GET")
        return int(count or 0) / _WINDOW_S
