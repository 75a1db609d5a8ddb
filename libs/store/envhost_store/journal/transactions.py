"""Runs a list of Redis commands atomically, if a list of conditions holds. All keys must be in one shard."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import msgspec

from envhost.errors import EnvhostError
from envhost_store.journal.connection import Connection, Script
from envhost_store.journal.group_commit import GroupCommitter

RECEIPTS_KEPT = 1024

# A condition is a command followed by its expected result. The script adds three commands of its own. RECEIPT keeps a
# hash's newest receipts in a ring buffer. REHEAD replaces the first N bytes of a list's first item. IFEXISTS runs
# another command if a key exists. That other command's key is not declared, so a further command must also use it.
_BODY = f"""
local function run(command)
    if command[1] == 'RECEIPT' then
        local key = command[2]
        local slot = 'slot:' .. redis.call('HINCRBY', key, 'receipts', 1) % {RECEIPTS_KEPT}
        local oldest = redis.call('HGET', key, slot)
        if oldest then redis.call('HDEL', key, oldest) end
        return redis.call('HSET', key, slot, command[3], command[3], command[4])
    end
    if command[1] == 'REHEAD' then
        local rest = string.sub(redis.call('LINDEX', command[2], 0), command[3] + 1)
        return redis.call('LSET', command[2], 0, command[4] .. rest)
    end
    if command[1] == 'IFEXISTS' then
        return redis.call('EXISTS', command[2]) == 1 and redis.call(unpack(command, 3))
    end
    return redis.call(unpack(command))
end

local function holds(conditions)
    for _, condition in ipairs(conditions) do
        local expected = table.remove(condition)
        if tostring(run(condition)) ~= expected then return false end
    end
    return true
end

local results = {{}}
for i, transaction in ipairs(cmsgpack.unpack(ARGV[1])) do
    results[i] = false
    if holds(transaction[1]) then
        results[i] = {{}}
        for j, command in ipairs(transaction[2]) do results[i][j] = run(command) end
    end
end
return results
"""
_GROWING = Script("#!lua" + _BODY)
_ESSENTIAL = Script("#!lua flags=allow-oom" + _BODY)

_Command = tuple[Any, ...]


class Transaction:
    def __init__(self, shard: int) -> None:
        self.shard = shard
        self.conditions: list[_Command] = []
        self.commands: list[_Command] = []
        self.future: asyncio.Future[list[Any] | None] = asyncio.get_running_loop().create_future()

    def expect(self, expected: str | int, name: str, key: str, *arguments: str) -> Self:
        self.conditions.append((name, key, *arguments, str(expected)))
        return self

    def do(self, *command: str | float) -> Self:
        """Add a command: its name, its key, and its arguments."""
        self.commands.append(command)
        return self

    def settled(self, result: list[Any] | EnvhostError | None) -> None:
        if self.future.done():
            return
        if isinstance(result, EnvhostError):
            self.future.set_exception(result)
        else:
            self.future.set_result(result)


class Transactions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._growing = GroupCommitter(partial(self._send, _GROWING), connection.is_cluster)
        self._essential = GroupCommitter(partial(self._send, _ESSENTIAL), connection.is_cluster)

    async def commit(self, transaction: Transaction, essential: bool = False) -> bool:
        """Return False if a condition failed.

        An `essential` transaction runs even when Redis is at its memory limit.
        """
        (self._essential if essential else self._growing).submit(transaction)
        return await transaction.future is not None

    async def commit_each(self, transactions: Sequence[Transaction]) -> None:
        """Run essential transactions, each only if its own conditions hold."""
        for transaction in transactions:
            self._essential.submit(transaction)
        await asyncio.gather(*(transaction.future for transaction in transactions))

    async def read(self, transaction: Transaction) -> list[Any]:
        """Run a transaction that has no conditions, and return the result of each command."""
        self._essential.submit(transaction)
        return await transaction.future or []

    async def _send(self, script: Script, group: list[Transaction]) -> list[list[Any] | None]:
        keys = {command[1] for each in group for command in each.conditions + each.commands}
        packed = msgspec.msgpack.encode([(each.conditions, each.commands) for each in group])
        results: list[list[Any] | None] = await self._connection.run(script, list(keys), [packed])
        return results
