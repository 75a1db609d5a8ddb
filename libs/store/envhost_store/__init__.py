"""envhost's storage. All modules are internal.

- `journal` holds live episodes in Redis, `archive` holds ended episodes in SQL, and `blobs` holds workspace files.
- `records`, `decoding` and `deltas` define the stored form of an episode, and `history` reads one from either store.
- `queries` lists, searches and aggregates episodes, and `traces` stores and merges their standalone traces.
- `health` checks that the stores are usable.
- `graders`, `keys`, `replays`, `settings` and `workers` hold definitions that several services share.
"""
