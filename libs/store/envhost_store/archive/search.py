"""Searches the actions and traces of archived episodes. There is no text index, so it reads every selected episode."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from sqlalchemy import select

from envhost_store import decoding, deltas
from envhost_store.archive.chunks import Chunk, bases_of
from envhost_store.archive.database import Database
from envhost_store.archive.entries import Match, Selection, Summary
from envhost_store.archive.episodes import Episodes
from envhost_store.archive.standalone_traces import record_of
from envhost_store.archive.tables import CHUNKS, TRACES
from envhost_store.queries.pagination import Order, Page, cursor_of
from envhost_store.queries.text_search import Search, first_own_step
from envhost_store.records import StepRecord

_LISTED_AT_ONCE = 4096
_MAX_READ_AT_ONCE = 256
_ROWS_HELD = 64


class ArchiveSearch:
    def __init__(self, database: Database, episodes: Episodes) -> None:
        self._database = database
        self._episodes = episodes

    def page(self, selection: Selection, cursor: str | None, limit: int, order: Order, within_s: float) -> Page:
        """Return at least `limit` episodes that contain `selection.text`, unless the episodes or the time run out."""
        search, start, until = Search(selection.text or ""), cursor, time.monotonic() + within_s
        found, matches = list[Summary](), dict[str, Match]()
        for batch in self._batches(selection, cursor, order):
            if len(found) >= limit or (cursor != start and time.monotonic() > until):
                return Page(found, cursor, matches)
            matches |= self._matches(search, batch)
            found += (each for each in batch if each.episode_id in matches)
            cursor = cursor_of(batch[-1], order)
        return Page(found, None, matches)

    def _batches(self, selection: Selection, cursor: str | None, order: Order) -> Iterator[Sequence[Summary]]:
        """Yield the selected episodes in batches. The batches start small, because an episode may be huge."""
        size = 1
        while listed := self._episodes.page(selection, cursor, _LISTED_AT_ONCE, order):
            cursor, is_last = cursor_of(listed[-1], order), len(listed) < _LISTED_AT_ONCE
            while listed:
                yield listed[:size]
                listed, size = listed[size:], min(2 * size, _MAX_READ_AT_ONCE)
            if is_last:
                return

    def _matches(self, search: Search, episodes: Sequence[Summary]) -> dict[str, Match]:
        """Return each episode's first match."""
        by_id, found = {each.episode_id: each for each in episodes}, dict[str, Match]()
        chunks = select(CHUNKS).where(CHUNKS.c.episode_id.in_(by_id)).order_by(*CHUNKS.primary_key)
        trace = TRACES.c
        traces = select(trace.episode_id, trace.step, trace.data).where(trace.episode_id.in_(by_id))
        with self._database.reading() as connection:
            streaming = connection.execution_options(yield_per=_ROWS_HELD)
            for episode_id, *chunk in streaming.execute(chunks):
                if episode_id not in found and (match := self._in_chunk(search, by_id[episode_id], Chunk(*chunk))):
                    found[episode_id] = match
            for episode_id, step, data in streaming.execute(traces):
                step = min(step, by_id[episode_id].last_step)
                is_earlier = episode_id not in found or step < found[episode_id].step
                if is_earlier and (match := search.in_standalone_trace(step, record_of(data))):
                    found[episode_id] = match
        return found

    def _in_chunk(self, search: Search, episode: Summary, chunk: Chunk) -> Match | None:
        json = chunk.json()
        has_deltas = deltas.may_be_in(json)
        if not (has_deltas or search.may_be_in(json)):
            return None
        first, records = max(first_own_step(episode), chunk.start - 1), chunk.records(json)
        steps = {number: records[number + 1] for number in range(first, chunk.stop - 1)}
        latest_first: Iterator[tuple[int, bytes]] = reversed(steps.items())
        if has_deltas:
            chunks_at = partial(self._episodes.chunks_at, episode.episode_id)
            latest_first = deltas.expand(steps | bases_of(list(steps.values()), first, records, chunks_at))
        earliest = None
        for number, stored in latest_first:
            step = decoding.read_entry(stored) if number in steps else None
            if isinstance(step, StepRecord):
                earliest = search.in_step(number, step) or earliest
        return earliest
