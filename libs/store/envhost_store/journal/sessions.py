"""Lists the journal's open sessions. This works even while Redis is at its memory limit.

A shard's index is ordered by time of last use, which keeps changing, so a listing reads all of the shard's names and
sorts them. A session that stays open is then listed exactly once, whatever happens to other sessions or to Redis
between two pages.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envhost_store.archive.entries import Summary, summary_of
from envhost_store.decoding import NewerFormat
from envhost_store.journal import layout
from envhost_store.journal.connection import Script
from envhost_store.journal.journal import Head, Journal
from envhost_store.records import NULL, Episode, Header

_HEADS_AT_ONCE = 32
"""This is small, because each head may contain an observation of several megabytes."""

# ARGV is the prefix of the names to return. Names never contain a space.
_NAMES = Script("""#!lua flags=no-writes
local names, prefix = {}, ARGV[1]
for _, name in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
    if string.sub(name, 1, #prefix) == prefix then names[#names + 1] = name end
end
return table.concat(names, ' ')
""")

# KEYS has the sessions of one shard. Returns each session's episode id, unless that episode has been trimmed.
_EPISODES = Script("""#!lua flags=no-writes
local episodes = {}
for i, key in ipairs(KEYS) do
    episodes[i] = redis.call('HEXISTS', key, 'header') == 0 and redis.call('HGET', key, 'episode')
end
return episodes
""")


class OpenSession(NamedTuple):
    """A session's current episode, as a `Position`. The header's options are dropped to keep it small."""

    header: Header
    summary: Summary

    @classmethod
    def of(cls, tail: Episode) -> "OpenSession":
        return cls(replace(tail.header, options=NULL), summary_of(tail))

    @property
    def name(self) -> str:
        return layout.session_name(self.header.owner, self.header.session_id)

    @property
    def step(self) -> int:
        return self.summary.last_step

    @property
    def over(self) -> bool:
        return self.summary.status != "live"


async def open_sessions(
    journal: Journal, owner: str | None, after: str | None, at_once: int
) -> AsyncIterator[list[OpenSession]]:
    """Yield one owner's sessions, or all sessions, ordered by shard and then by name.

    Each list has up to `at_once` sessions. The listing starts after the session named `after`, which need not be open
    any more.
    """
    prefix = "" if owner is None else layout.session_name(owner, "")
    for shard in layout.SHARDS[layout.shard_of(after) if after else 0 :]:
        listed = await journal.connection.run(_NAMES, [layout.sessions_key(shard)], [prefix])
        names = sorted(name for name in listed.decode().split() if name > (after or ""))
        after = None
        for start in range(0, len(names), at_once):
            yield await _read(journal, names[start : start + at_once])


async def owners_with(journal: Journal, session_id: str, owners: Sequence[str]) -> list[str]:
    """Return the given owners that have an open session with this id."""
    keys = (layout.session_key(layout.session_name(owner, session_id)) for owner in owners)
    found = await asyncio.gather(*(journal.ask(key, "EXISTS") for key in keys))
    return [owner for owner, exists in zip(owners, found, strict=True) if exists]


async def _read(journal: Journal, names: Sequence[str]) -> list[OpenSession]:
    """Read sessions of one shard, omitting any that have been closed in the meantime."""
    current = await journal.connection.run(_EPISODES, list(map(layout.session_key, names)), [])
    episode_ids = (each.decode(errors="replace") for each in current if each)
    tails = journal.tails(list(filter(layout.is_episode_id, episode_ids)))
    # An abandoned episode's session has just been reset or closed, so it is read again below, with the trimmed ones.
    untrimmed = [OpenSession.of(tail) async for tail in tails if tail.status != "abandoned"]
    found = {each.name: each for each in untrimmed}
    others = [name for name in names if name not in found]
    for start in range(0, len(others), _HEADS_AT_ONCE):
        some = others[start : start + _HEADS_AT_ONCE]
        heads = await asyncio.gather(*(_head_if_readable(journal, name) for name in some))
        found |= {name: OpenSession.of(head.episode) for name, head in zip(some, heads, strict=True) if head}
    return [found[name] for name in names if name in found]


async def _head_if_readable(journal: Journal, name: str) -> Head | None:
    with contextlib.suppress(NewerFormat):
        return await journal.head(name)
    return None
