"""Stores, reads, lists and deletes archived episodes."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from functools import partial
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Row, bindparam, delete, exists, func, or_, select, update

from envhost.wire import encode
from envhost_store.archive.chunks import Chunk, Packed, unpack
from envhost_store.archive.database import Database, storable
from envhost_store.archive.entries import Mismatch, Selection, Summary, summary_of
from envhost_store.archive.filters import HAS_MISMATCH, filtered, ordered
from envhost_store.archive.grades import FINAL, jobs_of_reset
from envhost_store.archive.replays import queue_replays
from envhost_store.archive.tables import CHUNKS, EPISODE_BLOBS, EPISODES, GRADES, LABELS, MISMATCHES, REPLAYS, TRACES
from envhost_store.decoding import NewerFormat
from envhost_store.journal.layout import id_prefix_at
from envhost_store.queries.pagination import Order
from envhost_store.queries.totals import Totals, group_of
from envhost_store.records import Episode, Parent

_read_labels = msgspec.json.Decoder(dict[str, str]).decode
_read_mismatch = msgspec.json.Decoder(Mismatch).decode
_SHOWN = [each for each in EPISODES.c if each.name in (*Summary.__struct_fields__, "parent_id", "parent_step")]
_SUMMARIES = select(*_SHOWN, MISMATCHES.c.mismatch).outerjoin_from(EPISODES, MISMATCHES, HAS_MISMATCH)


class Episodes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def store(self, episodes: Sequence[Packed], to_replay: Collection[str] = ()) -> None:
        """Store episodes in one transaction, and queue their requested grades and replays. This is idempotent."""
        by_id = {each.tail.header.episode_id: each for each in episodes}
        rows = [_row_of(by_id[each]) for each in sorted(by_id)]  # A fixed order prevents deadlocks.
        insert = self._database.insert
        with self._database.writing() as connection:
            adding = insert(EPISODES).on_conflict_do_nothing().returning(EPISODES.c.episode_id)
            chunks, labels, jobs = [], [], []
            added = connection.execute(adding, rows).scalars().all()
            for episode_id in added:
                packed = by_id[episode_id]
                header = packed.tail.header
                chunks += [{"episode_id": episode_id, **chunk._asdict()} for chunk in packed.chunks]
                labels += _label_rows(episode_id, header.labels)
                jobs += jobs_of_reset(header)
            for table, more in ((CHUNKS, chunks), (LABELS, labels), (GRADES, jobs)):
                if more:
                    connection.execute(insert(table).on_conflict_do_nothing(), more)
            if sample := [each for each in added if each in to_replay]:
                queue_replays(connection, sample)

    def read(self, episode_id: str, first: int = 0, last: int | None = None) -> Episode | None:
        """Like `Journal.read`, for an archived episode."""
        wanted = CHUNKS.c.stop > first + 1
        if last is not None:
            wanted &= CHUNKS.c.start <= last + 1
        chunks = self._chunks(CHUNKS.c.episode_id == episode_id, or_(CHUNKS.c.start == 0, wanted))
        return self._unpack(episode_id, chunks[episode_id], first, last) if chunks else None

    def read_some(self, episode_ids: Sequence[str], max_bytes: int) -> dict[str, Episode | None]:
        """Read whole episodes in list order until they exceed `max_bytes`. Missing or unreadable episodes are None."""
        found: dict[str, Episode | None] = {}
        start, count = 0, 1
        while start < len(episode_ids) and max_bytes > 0:
            some = episode_ids[start : start + count]
            chunks = self._chunks(CHUNKS.c.episode_id.in_(some))
            for episode_id in some:
                if max_bytes > 0:
                    episode = None
                    with contextlib.suppress(NewerFormat):
                        episode = self._unpack(episode_id, chunks[episode_id], 0, None) if chunks[episode_id] else None
                    found[episode_id] = episode
                    max_bytes -= episode.size if episode else 0
            start, count = start + count, min(4 * count, 64)
        return found

    def records(self, episode_id: str) -> dict[int, bytes]:
        """Return an episode's undecoded records by position. The result is empty if the episode is not archived."""
        chunks = self._chunks(CHUNKS.c.episode_id == episode_id)[episode_id]
        return {position: record for chunk in chunks for position, record in chunk.records().items()}

    def known(self, episode_ids: Sequence[str]) -> list[str]:
        """Return the ids in `episode_ids` that are archived."""
        query = select(EPISODES.c.episode_id).where(EPISODES.c.episode_id.in_(episode_ids))
        return [row.episode_id for row in self._database.rows(query)]

    def summary(self, episode_id: str) -> Summary | None:
        rows = self._database.rows(_SUMMARIES.where(EPISODES.c.episode_id == episode_id))
        return _summary_of(rows[0]) if rows else None

    def page(self, selection: Selection, cursor: str | None, limit: int, order: Order = "newest") -> list[Summary]:
        """Return the selected episodes after the cursor. `selection.text` is ignored."""
        query = ordered(_SUMMARIES, selection, order, cursor).limit(limit)
        if order != "newest":  # No index has this order, and sorting ids is much faster than sorting whole rows.
            ids = ordered(select(EPISODES.c.episode_id), selection, order, cursor).limit(limit).correlate(None)
            query = ordered(_SUMMARIES.where(EPISODES.c.episode_id.in_(ids)), Selection(), order, None)
        return [_summary_of(row) for row in self._database.rows(query)]

    def count(self, selection: Selection, apart_from: Collection[str] = ()) -> int:
        query, _ = filtered(select(func.count()).select_from(EPISODES), selection)
        return int(self._database.rows(query.where(EPISODES.c.episode_id.not_in(apart_from)))[0][0])

    def rewards(self, episode_ids: Sequence[str]) -> dict[str, float | None]:
        query = select(EPISODES.c.episode_id, EPISODES.c.reward).where(EPISODES.c.episode_id.in_(episode_ids))
        return {row.episode_id: row.reward for row in self._database.rows(query)}

    def without_totals(self, limit: int) -> list[Summary]:
        """Return the newest episodes whose rewards have not been summed yet."""
        query = _SUMMARIES.where(EPISODES.c.reward_components.is_(None)).order_by(EPISODES.c.episode_id.desc())
        return [_summary_of(row) for row in self._database.rows(query.limit(limit))]

    def set_totals(self, by_episode: Mapping[str, tuple[str, Totals]]) -> None:
        """Store each episode's group and totals."""
        rows = [{"which": each, **_totals_row(*by_episode[each])} for each in sorted(by_episode)]
        with self._database.writing() as connection:
            connection.execute(update(EPISODES).where(EPISODES.c.episode_id == bindparam("which")), rows)

    def delete_ended_before(self, moment: float, limit: int, keep: Set[str] = frozenset()) -> int:
        """Delete up to `limit` old episodes with their grades and traces, and return how many were deleted.

        An episode is kept for now if it is in `keep`, has an unfinished job, or holds steps that a fork inherits.
        """
        fork = EPISODES.alias()
        has_heir = exists().where(fork.c.parent_id == EPISODES.c.episode_id, fork.c.inherited.is_not(None))
        busy = exists().where(GRADES.c.episode_id == EPISODES.c.episode_id, GRADES.c.status.not_in(FINAL))
        query = select(EPISODES.c.episode_id, EPISODES.c.labels).where(
            EPISODES.c.episode_id < id_prefix_at(moment),
            EPISODES.c.updated_at < moment,
            ~busy,
            ~has_heir,
        )
        with self._database.writing() as connection:
            found = connection.execute(query.order_by(EPISODES.c.episode_id).limit(limit + len(keep))).all()
            old = [row for row in found if row.episode_id not in keep][:limit]
            for table in (EPISODES, CHUNKS, GRADES, REPLAYS, MISMATCHES, EPISODE_BLOBS, TRACES):
                connection.execute(delete(table).where(table.c.episode_id.in_([row.episode_id for row in old])))
            if labels := [each for row in old for each in _label_rows(row.episode_id, _read_labels(row.labels))]:
                connection.execute(delete(LABELS).where(*(each == bindparam(each.name) for each in LABELS.c)), labels)
        return len(old)

    def mark_lost(self, episode_id: str, reason: str) -> bool:
        """Record that an episode is damaged. Return False if it was already marked as lost."""
        marking = update(EPISODES).where(EPISODES.c.episode_id == episode_id, EPISODES.c.status != "lost")
        with self._database.writing() as connection:
            return bool(connection.execute(marking.values(status="lost", reason=reason)).rowcount)

    def chunks_at(self, episode_id: str, position: int) -> list[Chunk]:
        """Return the chunk that contains the record at `position`, as a list that is empty if there is none."""
        holds_it = (CHUNKS.c.episode_id == episode_id, CHUNKS.c.start <= position, CHUNKS.c.stop > position)
        return self._chunks(*holds_it)[episode_id]

    def _unpack(self, episode_id: str, chunks: list[Chunk], first: int, last: int | None) -> Episode:
        return unpack(episode_id, chunks, first, last, partial(self.chunks_at, episode_id))

    def _chunks(self, *conditions: ColumnElement[bool]) -> dict[str, list[Chunk]]:
        found = defaultdict(list)
        for row in self._database.rows(select(CHUNKS).where(*conditions).order_by(*CHUNKS.primary_key)):
            found[row.episode_id].append(Chunk(row.start, row.stop, row.data))
        return found


def _label_rows(episode_id: str, labels: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value, "episode_id": episode_id} for name, value in labels.items()]


def _totals_row(group: str, totals: Totals | None) -> dict[str, Any]:
    components = totals and encode(totals.components).decode()
    return {"group_id": group, "reward": totals and totals.reward, "reward_components": components}


def _row_of(packed: Packed) -> dict[str, Any]:
    tail = packed.tail
    summary = summary_of(tail)
    row: dict[str, Any] = msgspec.structs.asdict(summary) | {"inherited": tail.header.inherited or None}
    del row["mismatch"]
    parent = row.pop("parent")
    row["parent_id"], row["parent_step"] = (parent.episode_id, parent.step) if parent else (None, None)
    row["labels"] = encode(summary.labels).decode()
    # These values come from an environment, so they may contain any character.
    for name in ("env_version", "task", "reason"):
        row[name] = row[name] and storable(row[name])
    return row | _totals_row(group_of(tail.header), packed.totals)


def _summary_of(row: Row[Any]) -> Summary:
    fields = row._asdict()
    parent_id, parent_step = fields.pop("parent_id"), fields.pop("parent_step")
    fields["labels"] = _read_labels(row.labels)
    fields["mismatch"] = row.mismatch and _read_mismatch(row.mismatch)
    return Summary(**fields, parent=parent_id and Parent(parent_id, parent_step))
