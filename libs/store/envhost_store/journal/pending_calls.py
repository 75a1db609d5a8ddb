"""The call results of steps that have not been committed yet. A step that runs again reuses these results."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any, Literal

import msgspec

from envhost.calls.messages import CallKey
from envhost.errors import EnvhostError
from envhost.wire import CallRecord, encode
from envhost_store.journal import layout
from envhost_store.journal.connection import Connection, Script
from envhost_store.journal.group_commit import GroupCommitter

_KEEP_S = 24 * 3600
"""How long the results are kept if their step is neither committed nor retried."""

# For each operation, KEYS has its hash and its episode's list. ARGV has its verb, its field, and the value to keep or
# the length that the list must have.
_OPERATE = Script(f"""#!lua
local found = {{}}
for i = 1, #KEYS / 2 do
    local key, verb, field, value = KEYS[2 * i - 1], ARGV[3 * i - 2], ARGV[3 * i - 1], ARGV[3 * i]
    if verb == 'drop' then
        redis.call('DEL', key)
    elseif verb == 'keep' and redis.call('HSETNX', key, field, value) == 1 then
        redis.call('EXPIRE', key, {_KEEP_S})
    elseif verb == 'find' and value ~= '' and redis.call('LLEN', KEYS[2 * i]) ~= tonumber(value) then
        found[i] = 'moved'
    else
        found[i] = redis.call('HGET', key, field)
    end
    found[i] = found[i] or ''
end
return found
""")
# The key is only there to route the script to its shard's node.
_SCAN = Script("#!lua flags=no-writes\nreturn redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', 1000)")
_VALUES = Script("#!lua flags=no-writes\nreturn redis.call('HVALS', KEYS[1])")
_decode = msgspec.json.Decoder(CallRecord).decode


class _Operation(msgspec.Struct, gc=False):
    shard: int
    keys: tuple[str, str]
    arguments: tuple[Literal["find", "keep", "drop"], bytes, bytes]
    settled: Callable[[Any], None]


class PendingCalls:
    def __init__(self, connection: Connection) -> None:
        async def send(group: list[_Operation]) -> list[bytes]:
            arguments = [argument for each in group for argument in each.arguments]
            return list(await connection.run(_OPERATE, [key for each in group for key in each.keys], arguments))

        self._groups = GroupCommitter(send, connection.is_cluster)
        self._connection = connection

    async def records(self) -> AsyncIterator[CallRecord]:
        """Yield every result that stays pending during the whole iteration, and possibly others."""
        is_cluster = self._connection.is_cluster
        for shard in layout.SHARDS if is_cluster else [0]:
            cursor, pattern = None, layout.pending_calls_pattern(shard if is_cluster else None)
            while cursor != b"0":
                cursor, keys = await self._connection.run(_SCAN, [layout.outbox_key(shard)], [cursor or 0, pattern])
                for key in keys:
                    for stored in await self._connection.run(_VALUES, [key], []):
                        with contextlib.suppress(ValueError):
                            yield _decode(stored)

    def of_reset(self, session: str, attempt: str) -> "PendingResults":
        """Return a reset's results. `attempt` is a digest that is the same only for repeats of that reset."""
        key = layout.pending_calls_key(session, attempt)
        return PendingResults(self._groups, layout.shard_of(session), (key, key), b"")

    def of_step(self, session: str, episode_id: str, number: int, action_digest: str) -> "PendingResults":
        key = layout.pending_calls_key(session, f"{episode_id}-{number}-{action_digest}")
        keys = key, layout.episode_key(episode_id)
        return PendingResults(self._groups, layout.shard_of(session), keys, b"%d" % (number + 1))


class PendingResults:
    """The `ResultStore` of one reset or step. A damaged result counts as missing."""

    def __init__(self, groups: GroupCommitter[_Operation], shard: int, keys: tuple[str, str], length: bytes) -> None:
        self._groups = groups
        self._shard = shard
        self._keys = keys
        self._length = length

    async def find(self, key: CallKey) -> CallRecord | None:
        """Look up a result.

        Raise `conflict` if the step can no longer be committed, so that no call is wasted on it.
        """
        return await self._run("find", encode(key), self._length)

    async def keep(self, record: CallRecord) -> CallRecord:
        return await self._run("keep", encode(CallKey.of(record)), encode(record)) or record

    def drop(self) -> None:
        """Delete the results in the background, before this gateway's later operations. If that fails, they expire."""
        self._groups.submit(_Operation(self._shard, self._keys, ("drop", b"", b""), lambda _: None))

    async def _run(self, verb: Literal["find", "keep"], field: bytes, value: bytes) -> CallRecord | None:
        future: asyncio.Future[bytes | EnvhostError] = asyncio.get_running_loop().create_future()
        self._groups.submit(_Operation(self._shard, self._keys, (verb, field, value), future.set_result))
        if isinstance(stored := await asyncio.shield(future), EnvhostError):
            raise stored
        if stored == b"moved":
            raise EnvhostError("conflict", "the session has moved on since this step began")
        with contextlib.suppress(ValueError):
            return _decode(stored) if stored else None
        return None
