"""The journal: live sessions and episodes in Redis, and ended ones until they are archived.

`layout` names the keys, `connection` runs scripts through outages, `appends` commits steps, `compaction` turns large
ones into deltas, `transactions` commits everything else, `reading` reads episodes, `sessions` lists sessions, and
`Journal` says what each operation writes.
"""

from envhost_store.journal.journal import Head, Journal, Position

__all__ = ["Head", "Journal", "Position"]
