"""The journal's keys. All keys of a session have the hash tag of its shard, so the layout works on Redis Cluster.

| Key | Type | Contents |
|---|---|---|
| `eh:{S}:s:OWNER/SESSION` | hash | the current episode's id, receipts, and its last step once it is trimmed |
| `eh:{S}:e:EPISODE` | list | the header, then step 0, 1, ..., then possibly a seal |
| `eh:{S}:t:EPISODE` | sorted set | the standalone traces, scored by the step that they precede |
| `eh:{S}:c:OWNER/SESSION:ATTEMPT` | hash | the call results of a reset or step that is not committed yet |
| `eh:{S}:sessions` | sorted set | every session, scored by a time at or before its last use |
| `eh:{S}:episodes` | sorted set | every episode in Redis, ordered by id |
| `eh:{S}:outbox` | sorted set | ended episodes whose records or traces wait to be archived, scored by end time |
| `eh:{S}:forks` | hash | the parent's id for each episode in Redis that inherits steps |
| `eh:{S}:horizon` | sorted set | one member, scored by the time before which retention is deleting episodes |
| `eh:{S}:claim` | sorted set | this deployment's id in the blob store, scored by its collector's passes |
| `eh:{0}:damaged` | sorted set | the latest episodes that were found damaged, scored by the time of discovery |
| `eh:{S}:failures:ENV` | list | an environment's latest failed steps and resets, newest first |
| `eh:{S}:n:OWNER/ENV/ADDRESS` | string | the session that this caller last reset without a session id |
| `eh:{S}:o:OWNER:...` | | an owner's usage, for its quotas |
"""

import re
import secrets
import time
import zlib

SHARDS = range(16)
"""The number of shards is part of the stored format, and can never change."""

LOCAL_OWNER = "local"
"""The owner of everything in `local` mode. It has no quota, so its usage is not counted."""

DAMAGED_KEY = "eh:{0}:damaged"

_EPISODE_ID = re.compile(r"[0-9a-f]{32}")


def session_name(owner: str, session_id: str) -> str:
    return f"{owner}/{session_id}"


def shard_of(name: str) -> int:
    return zlib.crc32(name.encode()) % len(SHARDS)


def new_session_id(owner: str = "", shard: int | None = None) -> str:
    """Return an unguessable id. A fork passes its parent's `shard`, so that it commits together with the receipt."""
    while True:
        session_id = secrets.token_hex(16)
        if shard is None or shard_of(session_name(owner, session_id)) == shard:
            return session_id


def new_episode_id(shard: int) -> str:
    """Return an id made of the time in milliseconds, the shard and 80 random bits. Ids therefore sort by age."""
    return f"{time.time_ns() // 1_000_000:011x}{shard:x}{secrets.token_hex(10)}"


def id_prefix_at(moment: float) -> str:
    """Return a string that sorts after the ids of episodes that began before `moment`, and before all other ids."""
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
    """Return the glob pattern for the keys of pending calls in one shard, or in all shards."""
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
