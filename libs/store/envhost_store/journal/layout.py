"""The journal's keys. All those of one session carry the hash tag of its shard, so the layout runs on Redis Cluster.

| Key | Type | Holds |
|---|---|---|
| `eh:{S}:s:OWNER/SESSION` | hash | the current episode's id, receipts, and its last step once it is trimmed |
| `eh:{S}:e:EPISODE` | list | the header, then step 0, 1, ..., then perhaps a seal |
| `eh:{S}:t:EPISODE` | sorted set | the traces that no step carries, by the step that they precede |
| `eh:{S}:c:OWNER/SESSION:ATTEMPT` | hash | the results of the calls of a reset or step that is not committed yet |
| `eh:{S}:sessions` | sorted set | every session, by a time at or before its last use |
| `eh:{S}:episodes` | sorted set | every episode held here, in the order of their ids |
| `eh:{S}:outbox` | sorted set | ended episodes that wait for the archive, or whose traces do, by the time they ended |
| `eh:{S}:forks` | hash | for each episode held here that inherits steps, its parent's id |
| `eh:{S}:horizon` | sorted set | one member, scored by the time before which retention is deleting episodes |
| `eh:{S}:claim` | sorted set | this deployment's name in the blob store, scored by its collector's passes |
| `eh:{0}:damaged` | sorted set | the latest episodes that were found damaged, by the time they were found |
| `eh:{S}:failures:ENV` | list | an environment's latest failed steps and resets, the newest first |
| `eh:{S}:n:OWNER/ENV/ADDRESS` | string | the session that this caller last reset without naming one |
| `eh:{S}:o:OWNER:...` | | what an owner is using, for its quotas |
"""

import re
import secrets
import time
import zlib

SHARDS = range(16)
"""Part of the stored format: it can never change."""

LOCAL_OWNER = "local"
"""Owns everything in `local` mode. It has no quota, so its use is not counted."""

DAMAGED_KEY = "eh:{0}:damaged"

_EPISODE_ID = re.compile(r"[0-9a-f]{32}")


def session_name(owner: str, session_id: str) -> str:
    return f"{owner}/{session_id}"


def shard_of(name: str) -> int:
    return zlib.crc32(name.encode()) % len(SHARDS)


def new_session_id(owner: str = "", shard: int | None = None) -> str:
    """An id that cannot be guessed. A fork's must be in its parent's `shard`, to be committed with the receipt."""
    while True:
        session_id = secrets.token_hex(16)
        if shard is None or shard_of(session_name(owner, session_id)) == shard:
            return session_id


def new_episode_id(shard: int) -> str:
    """The time in milliseconds, the shard and 80 random bits: ids sort by age and cannot be guessed."""
    return f"{time.time_ns() // 1_000_000:011x}{shard:x}{secrets.token_hex(10)}"


def id_prefix_at(moment: float) -> str:
    """It sorts after the ids of the episodes that began earlier, and before all others."""
    return f"{max(0, int(moment * 1000)):011x}"


def is_episode_id(text: str) -> bool:
    return _EPISODE_ID.fullmatch(text) is not None


def episode_shard(episode_id: str) -> int:
    return int(episode_id[11], 16)


def session_key(name: str) -> str:
    return f"eh:{{{shard_of(name):x}}}:s:{name}"


def episode_key(episode_id: str) -> str:
    return f"eh:{{{episode_id[11]}}}:e:{episode_id}"


def traces_key(episode_id: str) -> str:
    return f"eh:{{{episode_id[11]}}}:t:{episode_id}"


def pending_calls_key(name: str, attempt: str) -> str:
    return f"eh:{{{shard_of(name):x}}}:c:{name}:{attempt}"


def pending_calls_pattern(shard: int | None) -> str:
    """It matches those keys in one shard, or in all."""
    return "eh:{?}:c:*" if shard is None else f"eh:{{{shard:x}}}:c:*"


def nameless_key(caller: str) -> str:
    return f"eh:{{{shard_of(caller):x}}}:n:{caller}"


def failures_key(env: str) -> str:
    return f"eh:{{{shard_of(env):x}}}:failures:{env}"


def owner_key(owner: str, what: str) -> str:
    return f"eh:{{{shard_of(owner):x}}}:o:{owner}:{what}"


def sessions_key(shard: int) -> str:
    return f"eh:{{{shard:x}}}:sessions"


def episodes_key(shard: int) -> str:
    return f"eh:{{{shard:x}}}:episodes"


def forks_key(shard: int) -> str:
    return f"eh:{{{shard:x}}}:forks"


def horizon_key(shard: int) -> str:
    return f"eh:{{{shard:x}}}:horizon"


def claim_key(shard: int) -> str:
    return f"eh:{{{shard:x}}}:claim"


def outbox_key(shard: int) -> str:
    return f"eh:{{{shard:x}}}:outbox"
