"""The reads and writes of each operation on a session. A write whose condition fails returns False.

If Redis's acknowledgement is lost, a write is sent again and its condition then fails. The journal recognises its own
record by its token, and reports that the write succeeded, so callers never see this case.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

from msgspec.structs import replace

from envhost.errors import EnvhostError
from envhost.wire import encode
from envhost_store import decoding, deltas
from envhost_store.journal import layout
from envhost_store.journal.appends import Append, appender
from envhost_store.journal.compaction import Compactor
from envhost_store.journal.connection import Script
from envhost_store.journal.pending_calls import PendingCalls
from envhost_store.journal.reading import JournalReader
from envhost_store.journal.standalone_traces import StandaloneTraces
from envhost_store.journal.transactions import Transaction
from envhost_store.records import FORMAT, NULL, PLACEHOLDER, Episode, Header, Receipt, Seal, StepRecord

log = logging.getLogger(__name__)

_RECORDS_AT_ONCE = 500
_HORIZON_S = 600
_PASS_S = 30

# An existing later horizon is not replaced, and is extended only for as long as this pass of retention needs it.
_BEGIN_RETENTION = Script(f"""#!lua flags=allow-oom
if redis.call('ZCOUNT', KEYS[1], '(' .. ARGV[1], '+inf') > 0 then
    redis.call('EXPIRE', KEYS[1], {_PASS_S}, 'GT')
else
    redis.call('ZADD', KEYS[1], ARGV[1], 'horizon')
    redis.call('EXPIRE', KEYS[1], {_HORIZON_S})
end
return redis.call('HVALS', KEYS[2])
""")

# This is a script because a transaction carries only text, and a damaged field may contain any bytes.
_UNLIST_DAMAGED = Script("""#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], 'episode') ~= ARGV[1] then return 0 end
redis.call('ZREM', KEYS[2], ARGV[2])
return redis.call('DEL', KEYS[1])
""")


class Position(Protocol):
    """A caller's belief about a session's position. `over` is true if the episode has ended, for any reason."""

    @property
    def header(self) -> Header: ...
    @property
    def step(self) -> int: ...
    @property
    def over(self) -> bool: ...


@dataclass(slots=True)
class Head:
    """A session's current position in Redis: its episode's header and last step."""

    episode: Episode
    creation: Receipt | None
    nameless: bool
    """Whether an HTTP reset without a session id created the session, and no request has used its id since."""

    @property
    def header(self) -> Header:
        return self.episode.header

    @property
    def step(self) -> int:
        return self.episode.last

    @property
    def over(self) -> bool:
        return self.episode.status != "live"


class Journal(JournalReader):
    def __init__(
        self,
        url: str,
        patience_s: float = 8.0,
        read_archived: Callable[[str, int, int], Awaitable[Episode | None]] | None = None,
    ) -> None:
        """With `read_archived`, a retried write is recognised even if its episode was archived before the retry."""
        super().__init__(url, patience_s)
        self._appends = appender(self.connection, self._holds)
        self.pending_calls = PendingCalls(self.connection)
        self.standalone_traces = StandaloneTraces(self.connection, self.transactions)
        self._read_archived = read_archived
        self._compactor = Compactor(self.transactions)

    async def head(self, name: str) -> Head | None:
        """Return the session called `name` (see `layout.session_name`), or None."""
        key, seen = layout.session_key(name), None
        while True:
            fields = ("episode", "creation", "nameless", "header", "step", "last", "seal")
            current, creation, nameless, header, step, *last = await self.ask(key, "HMGET", *fields)
            if current is None:
                return None
            if not layout.is_episode_id(episode_id := current.decode(errors="replace")):
                episode = None
            elif header:
                episode = _kept_step(episode_id, name, header, step, last)
            else:
                episode = await self.tail(episode_id, name)
            if episode and (episode.seal is None or episode.seal.status == "lost"):
                return Head(episode, decoding.read_receipt(creation) if creation else None, bool(nameless))
            if current == seen:  # No reset or trim happened between the reads, so the list itself was deleted.
                await self.unlist(name)
                return None
            seen = current

    async def receipt(self, name: str, request_id: str) -> Receipt | None:
        stored = await self.ask(layout.session_key(name), "HGET", f"receipt:{request_id}")
        return decoding.read_receipt(stored) if stored else None

    async def create(self, header: Header, first: StepRecord, creation: Receipt, nameless: bool = False) -> bool:
        """Create a session, unless one with that id exists."""
        change = _begin_session(_on(header), header).do("RPUSH", _episode(header), _stored(header), _stored(first))
        change.do("HSET", _session(header), "creation", _stored(creation), *(("nameless", 1) if nameless else ()))
        return await self._begin(change, header, first)

    def append(
        self, header: Header, number: int, record: StepRecord, then: Callable[[bool | EnvhostError], None]
    ) -> None:
        """Commit step `number` if the episode is at the previous step, and call `then` with the result."""
        if deltas.is_worthwhile(number, record):
            then = partial(self._compactor.after_commit, header.episode_id, number, record, then)
        self._appends.submit(Append(header.episode_id, number, record, then))

    async def reset(
        self, old: Position, header: Header, first: StepRecord, request: tuple[str, Receipt] | None
    ) -> bool:
        """Abandon the session's episode unless it is over, and begin another."""
        change = _leave(old, "abandoned", "the session was reset")
        change.do("HDEL", _session(header), "header", "step", "last", "seal")
        _point_at(change, header).do("RPUSH", _episode(header), _stored(header), _stored(first))
        return await self._begin(_with_receipt(change, header, request), header, first)

    async def fork(
        self,
        parent: Header,
        children: Sequence[Header],
        steps: list[StepRecord],
        request: tuple[str, Receipt] | None,
        ended_at: float = 0,
    ) -> bool:
        """Create a session for each child, in the parent's shard. `steps` follow the steps that the children inherit.

        The children differ only in their ids and `created_at`. If they inherit steps, `ended_at` must be no later than
        the time at which the parent ended. Nothing is written if that time `is_past_retention`.
        """
        change, eldest = _on(parent), _episode(children[0])
        if request:
            change.expect(parent.episode_id, "HGET", _session(parent), "episode")
        change.do("RPUSH", eldest, _stored(children[0]))
        records = [PLACEHOLDER] * children[0].inherited + list(map(_stored, steps))
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            change.do("RPUSH", eldest, *records[start : start + _RECORDS_AT_ONCE])
        if children[0].inherited:
            change.expect(0, "ZCOUNT", layout.horizon_key(change.shard), f"({ended_at}", "+inf")
        replaced = len(_unique_prefix(children[0]).encode())
        for child in children:
            _begin_session(change, child)
            if child is not children[0]:
                change.do("COPY", eldest, _episode(child))
                change.do("REHEAD", _episode(child), replaced, _unique_prefix(child))
            if child.inherited:
                change.do("HSET", layout.forks_key(change.shard), child.episode_id, parent.episode_id)
            if steps[-1].turn.done:
                change.do("ZADD", layout.outbox_key(change.shard), child.created_at, child.episode_id)
        return await self._begin(_with_receipt(change, parent, request), children[0], steps[0])

    async def _begin(self, change: Transaction, header: Header, first: StepRecord) -> bool:
        """Commit a change that begins an episode."""
        failures = self.connection.failures
        if await self.transactions.commit(change):
            return True
        may_have_run_twice = self.connection.failures != failures
        return may_have_run_twice and await self._holds(header.episode_id, header.inherited, first.token)

    async def _holds(self, episode_id: str, number: int, token: int) -> bool:
        found = await self.read(episode_id, number, number)
        if found is None and self._read_archived:
            found = await self._read_archived(episode_id, number, number)
        return bool(found and found.steps and found.steps[0].token == token)

    async def close(self, old: Position, reason: str, idle_since: float | None = None) -> bool:
        """End a session, and abandon its episode unless it is over.

        With `idle_since`, only if it is unused since then.
        """
        change, name = _leave(old, "abandoned", reason), _name(old.header)
        if idle_since is not None:
            change.expect(int(idle_since * 1000), "ZSCORE", layout.sessions_key(change.shard), name)
        change.do("DEL", _session(old.header)).do("ZREM", layout.sessions_key(change.shard), name)
        closed = await self.transactions.commit(change, essential=True)
        if closed and old.header.owner != layout.LOCAL_OWNER:
            await self.ask(layout.owner_key(old.header.owner, "sessions"), "ZREM", old.header.session_id)
        return closed

    async def lose(self, old: Position, reason: str) -> bool:
        """Mark an episode as lost. Its session stays open, and can be reset."""
        return await self.transactions.commit(_leave(old, "lost", reason), essential=True)

    async def touch(self, name: str, at: float) -> None:
        """Record that a session was used."""
        await self.ask(layout.sessions_key(layout.shard_of(name)), "ZADD", "XX", "GT", int(at * 1000), name)

    async def idle(self, shard: int, before: float, limit: int) -> list[tuple[str, float]]:
        """Return the sessions that may be unused since `before`, each with the time of its last recorded use.

        To stay cheap, an ordinary step does not record a use. The step's time is in its record instead.
        """
        query = ("-inf", int(before * 1000), "WITHSCORES", "LIMIT", 0, limit)
        found = await self.ask(layout.sessions_key(shard), "ZRANGEBYSCORE", *query)
        return [(name.decode(), (int(at) + 0.5) / 1000) for name, at in zip(found[::2], found[1::2], strict=True)]

    async def unlist(self, name: str) -> None:
        """Remove a session whose episode was deleted from Redis, or whose episode id is damaged."""
        key, shard = layout.session_key(name), layout.shard_of(name)
        current = await self.ask(key, "HGET", "episode")
        if current is not None and not layout.is_episode_id(current.decode(errors="replace")):
            if await self.connection.run(_UNLIST_DAMAGED, [key, layout.sessions_key(shard)], [current, name]):
                log.error("a damaged session was closed", extra={"session": name})
            return
        change = Transaction(shard).do("DEL", key).do("ZREM", layout.sessions_key(shard), name)
        if current:
            change.expect(0, "EXISTS", layout.episode_key(current.decode()))
        change.expect(current.decode() if current else "false", "HGET", key, "episode")
        await self.transactions.commit(change.expect(0, "HEXISTS", key, "header"), essential=True)

    async def outbox(self, shard: int, limit: int) -> list[str]:
        """Return the ids of the episodes that have waited longest to be archived."""
        return [each.decode() for each in await self.ask(layout.outbox_key(shard), "ZRANGE", 0, limit - 1)]

    async def trim(self, *episodes: Episode) -> None:
        """Remove archived episodes from Redis.

        If one is its session's current episode, the session keeps its last step.
        """
        keeps = [_keep_last_step(each) for each in episodes if each.status != "abandoned"]
        await self.transactions.commit_each(keeps)
        await self.forget(*(each.header.episode_id for each in episodes))

    async def forget(self, *episode_ids: str) -> None:
        """Delete the episodes' lists, if they exist, and remove the episodes from every index.

        An episode with standalone traces stays in the outbox until those are archived too.
        """
        by_shard, drops, now = defaultdict(list), [], time.time()
        for episode_id in episode_ids:
            by_shard[layout.episode_shard(episode_id)].append(episode_id)
        for shard, ids in by_shard.items():
            drop = Transaction(shard).do("ZREM", layout.outbox_key(shard), *ids)
            drops.append(drop.do("ZREM", layout.episodes_key(shard), *ids).do("HDEL", layout.forks_key(shard), *ids))
            for episode_id in ids:
                drop.do("DEL", layout.episode_key(episode_id))
                drop.do("IFEXISTS", layout.traces_key(episode_id), "ZADD", layout.outbox_key(shard), now, episode_id)
        await self.transactions.commit_each(drops)

    async def begin_retention(self, before: float) -> set[str]:
        """Begin a pass of retention. Return the episodes that must be kept because forks in Redis inherit their steps.

        For the next few minutes, no new fork can inherit from an episode that ended before `before`. If an earlier call
        set a later time, that time is not renewed. It therefore expires after the retention period has been lengthened
        or the clock has been set back.
        """

        async def begin(shard: int) -> list[bytes]:
            keys = [layout.horizon_key(shard), layout.forks_key(shard)]
            parents: list[bytes] = await self.connection.run(_BEGIN_RETENTION, keys, [repr(before)])
            return parents

        return {each.decode() for parents in await asyncio.gather(*map(begin, layout.SHARDS)) for each in parents}

    async def is_past_retention(self, episode_id: str, ended_at: float) -> bool:
        key = layout.horizon_key(layout.episode_shard(episode_id))
        return bool(await self.ask(key, "ZCOUNT", f"({ended_at}", "+inf"))

    async def episode_ids(self, before: str | None, limit: int) -> list[str]:
        """Return the newest episodes in Redis, live or ended, whose ids are less than `before`."""
        query = (f"({before}" if before else "+", "-", "LIMIT", 0, limit)
        shards = (self.ask(layout.episodes_key(shard), "ZREVRANGEBYLEX", *query) for shard in layout.SHARDS)
        ids = (each.decode() for found in await asyncio.gather(*shards) for each in found)
        return sorted(ids, reverse=True)[:limit]

    async def count(self, what: Literal["sessions", "episodes", "outbox"]) -> int:
        key = {"sessions": layout.sessions_key, "episodes": layout.episodes_key, "outbox": layout.outbox_key}[what]
        return sum(await asyncio.gather(*(self.ask(key(shard), "ZCARD") for shard in layout.SHARDS)))

    async def remember_nameless(self, caller: str, session_id: str, keep_s: float) -> None:
        await self.ask(layout.nameless_key(caller), "SET", session_id, "PX", str(int(keep_s * 1000)))

    async def recall_nameless(self, caller: str, keep_s: float) -> str | None:
        found = await self.ask(layout.nameless_key(caller), "GETEX", "PX", str(int(keep_s * 1000)))
        return found.decode() if found else None

    async def claim(self, name: str) -> None:
        """Record that a nameless session has been addressed by its id."""
        await self.ask(layout.session_key(name), "HDEL", "nameless")


def _kept_step(episode_id: str, name: str, header: bytes, number: bytes | None, records: list[bytes | None]) -> Episode:
    """Decode a session's copy of an archived episode's last step. If the copy is damaged, the archive is intact."""
    episode = None
    if number and number.isdigit():
        episode = decoding.read_episode(episode_id, header, list(filter(None, records)), int(number), name=name)
    if not (episode and episode.steps):
        episode = decoding.read_episode(episode_id, header, [], name=name)
        episode.steps, episode.damage = [decoding.stand_in_step(episode.header)], "the session's record is damaged"
    if episode.damage:
        episode.seal = Seal(FORMAT, episode.header.env_version, episode.updated_at, "lost", episode.damage)
    return episode


def _stored(record: Header | StepRecord | Seal | Receipt) -> str:
    return encode(record).decode()


def _unique_prefix(child: Header) -> str:
    """Return the prefix of a stored header that differs between sibling forks. The options come after it."""
    return encode(replace(child, options=NULL)).partition(b',"env":')[0].decode()


def _name(header: Header) -> str:
    return layout.session_name(header.owner, header.session_id)


def _session(header: Header) -> str:
    return layout.session_key(_name(header))


def _episode(header: Header) -> str:
    return layout.episode_key(header.episode_id)


def _on(header: Header) -> Transaction:
    return Transaction(layout.episode_shard(header.episode_id))


def _begin_session(change: Transaction, header: Header) -> Transaction:
    return _point_at(change.expect(0, "EXISTS", _session(header)), header)


def _point_at(change: Transaction, header: Header) -> Transaction:
    change.do("HSET", _session(header), "format", FORMAT, "episode", header.episode_id)
    change.do("ZADD", layout.sessions_key(change.shard), int(header.created_at * 1000), _name(header))
    return change.do("ZADD", layout.episodes_key(change.shard), 0, header.episode_id)


def _leave(old: Position, status: Literal["abandoned", "lost"], reason: str) -> Transaction:
    header = old.header
    change = _on(header).expect(header.episode_id, "HGET", _session(header), "episode")
    if old.over:
        return change
    change.expect(old.step + 2, "LLEN", _episode(header))
    seal = Seal(FORMAT, header.env_version, time.time(), status, reason)
    change.do("RPUSH", _episode(header), _stored(seal))
    return change.do("ZADD", layout.outbox_key(change.shard), seal.at, header.episode_id)


def _keep_last_step(episode: Episode) -> Transaction:
    header, session = episode.header, _session(episode.header)
    fields = ("header", _stored(header), "step", episode.last, "last", _stored(episode.steps[-1]))
    seal = ("seal", _stored(episode.seal)) if episode.seal else ()
    return _on(header).expect(header.episode_id, "HGET", session, "episode").do("HSET", session, *fields, *seal)


def _with_receipt(change: Transaction, header: Header, request: tuple[str, Receipt] | None) -> Transaction:
    if request:
        field = f"receipt:{request[0]}"
        change.expect(0, "HEXISTS", _session(header), field).do("RECEIPT", _session(header), field, _stored(request[1]))
    return change
