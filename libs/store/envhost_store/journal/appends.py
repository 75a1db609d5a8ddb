"""The commit of a step: append its record, if the episode is still at the step before.

The list's length is the condition. A reset, a close or an expiry appends a seal, and the archive deletes the list,
so a gateway with an old guess always fails it. A step that ends its episode also puts the episode in the outbox.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from envhost.errors import EnvhostError
from envhost.wire import encode
from envhost_store.journal import layout
from envhost_store.journal.connection import Connection, Script
from envhost_store.journal.grouping import GroupCommitter
from envhost_store.records import StepRecord

# KEYS has each step's list, and then the outbox of each step that is an ending. ARGV has each step's record, and then
# the packed numbers of the steps and, by position, the endings.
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
    """`holds` says whether an episode's step of some number has a given token."""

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
        """The script may have run twice, so the record that was in the way may be this very one."""
        try:
            stored[position] = await holds(append.episode_id, append.number, append.record.token)
        except EnvhostError as error:
            stored[position] = error

    return GroupCommitter(send, connection.is_cluster)
