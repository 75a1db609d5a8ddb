"""Commits a step by appending its record, on condition that the episode is still at the previous step.

The condition is the list's length. A reset, a close or an expiry appends a seal, and archiving deletes the list, so a
gateway with a stale position always fails the condition. A step that ends its episode also adds the episode to the
outbox.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from envhost.errors import EnvhostError
from envhost.wire import encode
from envhost_store.journal import layout
from envhost_store.journal.connection import Connection, Script
from envhost_store.journal.group_commit import GroupCommitter
from envhost_store.records import StepRecord

# KEYS has each step's list, followed by the outbox of each step that ends its episode. ARGV has each step's record,
# followed by one MessagePack value with the step numbers and the outbox entries, indexed by position.
_APPEND = Script("""#!lua
local call, keys, records = redis.call, KEYS, ARGV
local numbers, endings = cmsgpack.unpack(records[#records])
local refused = {}
for i = 1, #numbers do
    local length, ending = call('RPUSHX', keys[i], records[i]), endings[i]
    if length ~= numbers[i] + 2 then
        refused[#refused + 1] = i - 1
        if length > 0 then call('RPOP', keys[i]) end
    elseif ending then
        call('ZADD', keys[ending[1]], ending[2], ending[3])
    end
end
return refused
""")
_pack = msgspec.msgpack.Encoder().encode


class Append(msgspec.Struct, gc=False):
    episode_id: str
    number: int
    record: StepRecord
    settled: Callable[[Any], None]

    @property
    def shard(self) -> int:
        return layout.episode_shard(self.episode_id)


def appender(connection: Connection, holds: Callable[[str, int, int], Awaitable[bool]]) -> GroupCommitter[Append]:
    """Create the committer for steps. `holds(episode_id, number, token)` returns whether that step has that token."""

    async def send(group: list[Append]) -> list[bool | BaseException]:
        keys, endings = [layout.episode_key(each.episode_id) for each in group], {}
        for position, each in enumerate(group, 1):
            if each.record.turn.done:
                keys.append(layout.outbox_key(each.shard))
                endings[position] = len(keys), repr(each.record.at), each.episode_id
        arguments = [encode(each.record) for each in group]
        arguments.append(_pack([each.number for each in group]) + _pack(endings))
        failures = connection.failures
        refused = await connection.run(_APPEND, keys, arguments)
        stored: list[bool | BaseException] = [True] * len(group)
        for position in refused:
            stored[position] = False
        if refused and connection.failures != failures:
            await asyncio.gather(*(recognise(group[position], stored, position) for position in refused))
        return stored

    async def recognise(append: Append, stored: list[bool | BaseException], position: int) -> None:
        """Check whether a refused step was stored after all.

        If the script ran twice, its own first write refused it.
        """
        try:
            stored[position] = await holds(append.episode_id, append.number, append.record.token)
        except EnvhostError as error:
            stored[position] = error

    return GroupCommitter(send, connection.is_cluster)
