"""Stores, reads, lists and deletes archived episodes."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Sequence, Set
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Row, bindparam, delete, exists, or_, select, update

from envhost.wire import encode
from envhost_store.archive.chunks import Chunk, Packed, unpack
from envhost_store.archive.database import Database, storable
from envhost_store.archive.entries import Mismatch, Selection, Summary, summary_of
from envhost_store.archive.grades import FINAL, jobs_of_reset
from envhost_store.archive.replays import queue_replays
from envhost_store.archive.tables import CHUNKS, EPISODE_BLOBS, EPISODES, GRADES, LABELS, MISMATCHES, REPLAYS, TRACES
from envhost_store.decoding import NewerFormat
from envhost_store.journal.layout import id_prefix_at
from envhost_store.records import Episode, Parent

_read_labels = msgspec.json.Decoder(dict[str, str]).decode
_read_mismatch = msgspec.json.Decoder(Mismatch).decode
_SUMMARIES = select(EPISODES, MISMATCHES.c.mismatch)
_ITS_MARK = MISMATCHES.c.episode_id == EPISODES.c.episode_id


class Episodes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def store(self, episodes: Sequence[Packed], to_replay: Collection[str] = ()) -> None:
        """Store episodes with their resets' jobs and their replays, all or none. Storing one again changes nothing."""
        by_id = {each.tail.header.episode_id: each for each in episodes}
        rows = [_row_of(by_id[each].tail) for each in sorted(by_id)]  # In one order, so never a deadlock.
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
        """As `Journal.read`."""
        wanted = CHUNKS.c.stop > first + 1
        if last is not None:
            wanted &= CHUNKS.c.start <= last + 1
        chunks = self._chunks(CHUNKS.c.episode_id == episode_id, or_(CHUNKS.c.start == 0, wanted))
        return self._unpack(episode_id, chunks[episode_id], first, last) if chunks else None

    def read_some(self, episode_ids: Sequence[str], most_bytes: int) -> dict[str, Episode | None]:
        """Whole episodes from the front of the list, until they pass `most_bytes`. None is one that cannot be had."""
        found: dict[str, Episode | None] = {}
        start, count = 0, 1
        while start < len(episode_ids) and most_bytes > 0:
            some = episode_ids[start : start + count]
            chunks = self._chunks(CHUNKS.c.episode_id.in_(some))
            for episode_id in some:
                if most_bytes > 0:
                    episode = None
                    with contextlib.suppress(NewerFormat):
                        episode = self._unpack(episode_id, chunks[episode_id], 0, None) if chunks[episode_id] else None
                    found[episode_id] = episode
                    most_bytes -= episode.size if episode else 0
            start, count = start + count, min(4 * count, 64)
        return found

    def records(self, episode_id: str) -> dict[int, bytes]:
        """As they are stored, by position. An episode that is not stored has none."""
        chunks = self._chunks(CHUNKS.c.episode_id == episode_id)[episode_id]
        return {position: record for chunk in chunks for position, record in chunk.records().items()}

    def known(self, episode_ids: Sequence[str]) -> list[str]:
        """Those of these episodes that are stored."""
        query = select(EPISODES.c.episode_id).where(EPISODES.c.episode_id.in_(episode_ids))
        return [row.episode_id for row in self._database.rows(query)]

    def summary(self, episode_id: str) -> Summary | None:
        rows = self._database.rows(
            _SUMMARIES.outerjoin(MISMATCHES, _ITS_MARK).where(EPISODES.c.episode_id == episode_id)
        )
        return _summary_of(rows[0]) if rows else None

    def page(self, selection: Selection, before: str | None, limit: int) -> list[Summary]:
        """The newest episodes that match, of those whose ids are less than `before`."""
        query = _SUMMARIES.join(MISMATCHES, _ITS_MARK, isouter=not selection.mismatch).where(*_conditions(selection))
        order = (MISMATCHES if selection.mismatch else EPISODES).c.episode_id
        for number, (name, value) in enumerate(selection.labels):
            label = LABELS.alias()
            has_it = (label.c.name == name, label.c.value == value, label.c.episode_id == EPISODES.c.episode_id)
            if number == 0:  # A label's index is in the order of ids too, so a rare one is found without a scan.
                query, order = query.where(*has_it), label.c.episode_id
            else:
                query = query.where(exists().where(*has_it))
        if before:
            query = query.where(order < before)
        return [_summary_of(row) for row in self._database.rows(query.order_by(order.desc()).limit(limit))]

    def delete_ended_before(self, moment: float, limit: int, keep: Set[str] = frozenset()) -> int:
        """Delete some old episodes with their grades and traces, and say how many.

        One is left for now if it is in `keep`, has a job under way, or holds steps that a fork inherits.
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
        """Record that an episode is damaged. False if it was lost already."""
        marking = update(EPISODES).where(EPISODES.c.episode_id == episode_id, EPISODES.c.status != "lost")
        with self._database.writing() as connection:
            return bool(connection.execute(marking.values(status="lost", reason=reason)).rowcount)

    def _unpack(self, episode_id: str, chunks: list[Chunk], first: int, last: int | None) -> Episode:
        def chunks_at(position: int) -> list[Chunk]:
            holds_it = (CHUNKS.c.episode_id == episode_id, CHUNKS.c.start <= position, CHUNKS.c.stop > position)
            return self._chunks(*holds_it)[episode_id]

        return unpack(episode_id, chunks, first, last, chunks_at)

    def _chunks(self, *conditions: ColumnElement[bool]) -> dict[str, list[Chunk]]:
        found = defaultdict(list)
        for row in self._database.rows(select(CHUNKS).where(*conditions).order_by(*CHUNKS.primary_key)):
            found[row.episode_id].append(Chunk(row.start, row.stop, row.data))
        return found


def _conditions(selection: Selection) -> list[ColumnElement[bool]]:
    column = EPISODES.c
    equal = {name: getattr(selection, name) for name in ("owner", "env", "env_version", "task", "split", "seed")}
    equal["parent_id"] = selection.parent
    conditions = [column[name] == value for name, value in equal.items() if value is not None]
    if selection.statuses:
        # For several statuses their index would need a sort of every match, so the expression keeps it out of use.
        status = column.status if len(selection.statuses) == 1 else column.status.concat("")
        conditions.append(status.in_(selection.statuses))
    if selection.min_score is not None:
        conditions.append(column.score >= selection.min_score)
    if selection.max_score is not None:
        conditions.append(column.score <= selection.max_score)
    if not selection.forks:
        conditions.append(column.parent_step.is_(None))
    if selection.mismatch is False:
        conditions.append(MISMATCHES.c.episode_id.is_(None))
    return conditions


def _label_rows(episode_id: str, labels: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value, "episode_id": episode_id} for name, value in labels.items()]


def _row_of(tail: Episode) -> dict[str, Any]:
    summary = summary_of(tail)
    row: dict[str, Any] = msgspec.structs.asdict(summary) | {"inherited": tail.header.inherited or None}
    del row["mismatch"]
    parent = row.pop("parent")
    row["parent_id"], row["parent_step"] = (parent.episode_id, parent.step) if parent else (None, None)
    row["labels"] = encode(summary.labels).decode()
    for name in ("env_version", "task", "reason"):  # These come from an environment.
        row[name] = row[name] and storable(row[name])
    return row


def _summary_of(row: Row[Any]) -> Summary:
    fields = row._asdict()
    del fields["inherited"]
    parent_id, parent_step = fields.pop("parent_id"), fields.pop("parent_step")
    fields["labels"] = _read_labels(row.labels)
    fields["mismatch"] = row.mismatch and _read_mismatch(row.mismatch)
    return Summary(**fields, parent=parent_id and Parent(parent_id, parent_step))
