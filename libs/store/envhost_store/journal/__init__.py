"""The journal: live sessions and episodes in Redis, and ended ones until they are archived.

`Journal` defines what each operation writes. It builds on these modules:

- `layout` names the keys, and `connection` runs scripts and retries them during outages.
- `appends` commits steps, `compaction` turns large steps into deltas, and `transactions` commits everything else.
- `reading` reads episodes, `sessions` lists sessions, and `outbox` packs ended episodes for the archive.
"""

from envhost_store.journal.journal import Head, Journal, Position

__all__ = ["Head", "Journal", "Position"]
