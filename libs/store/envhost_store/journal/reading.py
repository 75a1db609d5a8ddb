"""Reads episodes from the journal. A damaged episode is quarantined: it is sealed as `lost`, and then archived."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import Any

from envhost.wire import encode
from envhost_store import decoding, deltas
from envhost_store.journal import layout
from envhost_store.journal.connection import Connection, Script
from envhost_store.journal.transactions import Transaction, Transactions
from envhost_store.records import FORMAT, Episode, Seal

log = logging.getLogger(__name__)

_RECORDS_AT_ONCE = 500
_LISTINGS_AT_ONCE = 4
_DAMAGED_REMEMBERED = 1000
_DAY_S = 86_400
_TAILS = Script("""#!lua flags=no-writes
local tails, size = {}, 0
for i, key in ipairs(KEYS) do
    local header, entries = redis.call('LINDEX', key, 0) or '', redis.call('LRANGE', key, -2, -1)
    tails[i] = {header, redis.call('LLEN', key), entries}
    size = size + #header + #(entries[1] or '') + #(entries[2] or '')
    if size > 2097152 then break end
end
return tails
""")


class JournalReader:
    def __init__(self, url: str, patience_s: float) -> None:
        self.connection = Connection(url, patience_s)
        self.transactions = Transactions(self.connection)
        self._listing = asyncio.Semaphore(_LISTINGS_AT_ONCE)

    async def ask(self, key: str, command: str, *arguments: str | float) -> Any:
        """Run one command on one of the keys in `layout`."""
        [result] = await self.transactions.read(Transaction(int(key[4], 16)).do(command, key, *arguments))
        return result

    async def tail(self, episode_id: str, name: str | None = None) -> Episode | None:
        """Return an episode's header, last step and seal, if it is in Redis. `name` is its session's name, if known."""
        key = layout.episode_key(episode_id)
        while True:
            reading = Transaction(layout.episode_shard(episode_id)).do("LINDEX", key, 0).do("LLEN", key)
            header, length, ending = await self.transactions.read(reading.do("LRANGE", key, -2, -1))
            episode = decoding.read_tail(episode_id, header, length, ending, name) if length else None
            if episode is None or not episode.damage or episode.status == "lost":
                return episode
            await self.quarantine(episode)

    async def tails(self, episode_ids: Sequence[str]) -> AsyncIterator[Episode]:
        """Yield the `tail` of each episode that is in Redis and not in a newer format.

        The order is arbitrary. Each round trip reads at most a few megabytes.
        """
        groups = defaultdict(list)
        for episode_id in episode_ids:
            groups[self.connection.is_cluster and layout.episode_shard(episode_id)].append(episode_id)
        for left in groups.values():
            while left:
                async with self._listing:
                    found = await self.connection.run(_TAILS, list(map(layout.episode_key, left)), [])
                for episode_id, (header, length, ending) in zip(left, found, strict=False):
                    episode = None
                    with contextlib.suppress(decoding.NewerFormat):
                        episode = decoding.read_tail(episode_id, header, length, ending) if length else None
                    if episode and episode.damage:
                        episode = await self.tail(episode_id)
                    if episode:
                        yield episode
                del left[: len(found)]

    async def read(self, episode_id: str, first: int = 0, last: int | None = None) -> Episode | None:
        """Return steps `first` to `last` (by default, the end) of an episode, or None if it is not in Redis.

        `History.read` also adds the steps that a fork inherits, and quarantines a damaged episode.
        """
        key, shard = layout.episode_key(episode_id), layout.episode_shard(episode_id)
        header, entries, bases = None, list[bytes](), dict[int, bytes]()
        while True:
            start = 1 + first + len(entries)
            stop = start + _RECORDS_AT_ONCE - 1 if last is None else min(start + _RECORDS_AT_ONCE - 1, 1 + last)
            reading = Transaction(shard).do("LRANGE", key, start, stop).do("EXISTS", key)
            more, exists, *headers = await self.transactions.read(reading if entries else reading.do("LINDEX", key, 0))
            if not exists:
                return None
            header = headers[0] if headers else header
            entries += more
            if len(more) < _RECORDS_AT_ONCE or stop - 1 == last:
                break
        if not any(map(deltas.is_delta, entries)):
            return decoding.read_episode(episode_id, header or b"", entries, first)
        while missing := deltas.missing_bases(entries, first, bases):
            reading = Transaction(shard).do("EXISTS", key)
            for number in missing:
                reading.do("LINDEX", key, number + 1)
            exists, *found = await self.transactions.read(reading)
            if not exists:
                return None
            bases |= {number: stored or b"" for number, stored in zip(missing, found, strict=True)}
        return await asyncio.to_thread(decoding.read_episode, episode_id, header or b"", entries, first, bases)

    async def records(self, episode_id: str) -> dict[int, bytes]:
        """Return the undecoded records by position.

        If the episode is trimmed meanwhile, the result may be incomplete.
        """
        key, found = layout.episode_key(episode_id), list[bytes]()
        while True:
            found += (more := await self.ask(key, "LRANGE", len(found), len(found) + _RECORDS_AT_ONCE - 1))
            if len(more) < _RECORDS_AT_ONCE:
                return dict(enumerate(found))

    async def quarantine(self, damaged: Episode) -> bool:
        """Seal an episode as `lost`, unless it already is, and keep its records. Return False if it is not in Redis."""
        episode_id, reason = damaged.header.episode_id, damaged.damage or ""
        key, shard = layout.episode_key(episode_id), layout.episode_shard(episode_id)
        while True:
            length, last = await self.transactions.read(Transaction(shard).do("LLEN", key).do("LINDEX", key, -1))
            old = decoding.read_seal(last) if length else None
            if not length or (old and old.status == "lost"):
                return bool(length)
            seal = Seal(FORMAT, damaged.header.env_version, time.time(), "lost", reason)
            change = Transaction(shard).expect(length, "LLEN", key)
            if old:
                change.do("RPOP", key)
            change.do("RPUSH", key, encode(seal).decode()).do("ZADD", layout.outbox_key(shard), seal.at, episode_id)
            if await self.transactions.commit(change, essential=True):
                await self.report_damage(episode_id, reason)
                return True

    async def report_damage(self, episode_id: str, reason: str) -> None:
        log.error("a damaged episode was set aside as lost", extra={"episode_id": episode_id, "reason": reason})
        report = Transaction(0).do("ZADD", layout.DAMAGED_KEY, time.time(), episode_id)
        report.do("ZREMRANGEBYRANK", layout.DAMAGED_KEY, 0, -1 - _DAMAGED_REMEMBERED)
        await self.transactions.commit(report, essential=True)

    async def count_damaged(self) -> int:
        """Return the number of episodes that were found damaged in the last day."""
        return int(await self.ask(layout.DAMAGED_KEY, "ZCOUNT", time.time() - _DAY_S, "+inf"))
