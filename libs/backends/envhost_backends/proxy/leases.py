"""Leases in Redis. One process holds a lease at a time, and it expires if that process dies.

A lease only avoids duplicate work. Episodes stay consistent because the journal's commits are conditional.
"""

import secrets
import time
from collections.abc import Sequence

from envhost_backends.proxy import PREFIX
from envhost_store.journal import Journal
from envhost_store.journal.connection import Script

_AT_ONCE = 1000
_PRESENT = f"{PREFIX}gateways"

# ARGV is the caller, the lease time in milliseconds, and "first" or "all". Returns the holder of each key visited.
_TAKE = Script("""#!lua flags=allow-oom
local holders = {}
for i, key in ipairs(KEYS) do
    holders[i] = redis.call('GET', key) or ARGV[1]
    if holders[i] == ARGV[1] then
        redis.call('SET', key, ARGV[1], 'PX', ARGV[2])
        if ARGV[3] == 'first' then break end
    end
end
return holders
""")
_RELEASE = Script("""#!lua flags=allow-oom
for _, key in ipairs(KEYS) do
    if redis.call('GET', key) == ARGV[1] then redis.call('DEL', key) end
end
""")
_HOLDERS = Script("""#!lua flags=no-writes
local holders = {}
for i, key in ipairs(KEYS) do holders[i] = redis.call('GET', key) or '' end
return holders
""")


class Leases:
    def __init__(self, journal: Journal, lease_s: float) -> None:
        self.me = secrets.token_hex(8)
        self.lease_s = lease_s
        self.held: set[str] = set()
        self._journal = journal

    async def take(self, name: str) -> str:
        """Take the lease if it is free, and return its holder."""
        [holder] = await self._take([name], "first")
        if holder == self.me:
            self.held.add(name)
        return holder

    async def take_first(self, names: Sequence[str]) -> str | None:
        """Take the first free lease and return its name, or None.

        Calls with the same names must not run concurrently.
        """
        names = [name for name in names if name not in self.held]
        holders = await self._take(names, "first")
        if self.me not in holders:
            return None
        self.held.add(names[len(holders) - 1])
        return names[len(holders) - 1]

    async def renew(self) -> None:
        """Renew the held leases, including any that expired in an outage. Drop those that another process has taken."""
        names = list(self.held)
        holders = await self._take(names, "all")
        self.held -= {name for name, holder in zip(names, holders, strict=True) if holder != self.me}

    async def release(self, *names: str) -> None:
        self.held -= set(names)
        await self._run(_RELEASE, names, [self.me])

    async def holders(self, names: Sequence[str]) -> list[str]:
        """Return the holder of each lease, or an empty string for a lease that is free."""
        return await self._run(_HOLDERS, names, [])

    async def announce(self) -> None:
        """Register this process as a gateway that reads its mailbox. The entry expires like a lease."""
        await self.take(f"gateway:{self.me}")
        await self._journal.ask(_PRESENT, "ZADD", time.time(), self.me)

    async def is_present(self, gateway: str) -> bool:
        return await self.holders([f"gateway:{gateway}"]) == [gateway]

    async def gateways(self) -> list[str]:
        listed = [each.decode() for each in await self._journal.ask(_PRESENT, "ZRANGE", 0, -1)]
        living = list(filter(None, await self.holders([f"gateway:{each}" for each in listed])))
        if dead := set(listed) - set(living):
            await self._journal.ask(_PRESENT, "ZREM", *dead)
        return living

    async def _take(self, names: Sequence[str], which: str) -> list[str]:
        return await self._run(_TAKE, names, [self.me, str(int(self.lease_s * 1000)), which])

    async def _run(self, script: Script, names: Sequence[str], arguments: list[str]) -> list[str]:
        holders: list[str] = []
        for start in range(0, len(names), _AT_ONCE):
            keys = [f"{PREFIX}lease:{name}" for name in names[start : start + _AT_ONCE]]
            holders += (each.decode() for each in await self._journal.connection.run(script, keys, arguments) or ())
            if "first" in arguments and self.me in holders:
                break
        return holders
