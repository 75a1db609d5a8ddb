"""Feeds the selected archived episodes to `envhost_store.queries.statistics`."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw
from sqlalchemy import case, select

from envhost.errors import too_large
from envhost_store import decoding
from envhost_store.archive.chunks import Chunk
from envhost_store.archive.database import Database
from envhost_store.archive.entries import Selection
from envhost_store.archive.episodes import Episodes
from envhost_store.archive.filters import filtered
from envhost_store.archive.tables import CHUNKS, EPISODES
from envhost_store.queries.statistics import By, Ended, Ranking, Row, Statistics, Tally
from envhost_store.records import FORFEITED

MAX_OPTIONS_BYTES = 256 << 20
_ROWS_HELD = 2000
_HEADERS_AT_ONCE = 200

_read_components = msgspec.json.Decoder(dict[str, float | None]).decode
_ENDING = case((EPISODES.c.reason.startswith(FORFEITED), "forfeited"), else_=EPISODES.c.status)
_COLUMNS = [_ENDING if name == "ending" else EPISODES.c[name] for name in Ended.__struct_fields__[:-1]]


def _ended(*columns: Any) -> Ended:
    *fields, components = columns
    fields.append(_read_components(components))
    return Ended(*fields)


class ArchiveStatistics:
    def __init__(self, database: Database, episodes: Episodes) -> None:
        self._database = database
        self._episodes = episodes

    def of(self, selection: Selection, recent: Sequence[Ended], by: By, ranking: Ranking, max_rows: int) -> Statistics:
        """Compute statistics. `recent` are the selected episodes that may not be archived, or summed there, yet."""
        known, uncounted = {each.episode_id for each in recent}, 0
        tally = Tally(self._episodes.count(selection, known) + len(recent))
        columns = select(*_COLUMNS, EPISODES.c.reward_components).execution_options(yield_per=_ROWS_HELD)
        query, ids = filtered(columns, selection)

        def archived() -> Iterator[Ended]:
            nonlocal uncounted
            with self._database.reading() as connection:
                for rows in connection.execute(query.order_by(ids)).partitions():
                    fresh = [row for row in rows if row[0] not in known]
                    counted = [_ended(*row) for row in fresh if row[-1] is not None]
                    uncounted += len(fresh) - len(counted)
                    yield from counted

        for episode in heapq.merge(archived(), sorted(recent)):
            tally.add(episode)
        statistics = tally.finish(by, ranking, max_rows)
        statistics.uncounted = uncounted
        return statistics

    def add_options(self, rows: Sequence[Row]) -> None:
        """Fill in each scenario's options, if its first episode is in the archive."""
        size = 0
        for start in range(0, len(rows), _HEADERS_AT_ONCE):
            by_id = {row.episode_id: row for row in rows[start : start + _HEADERS_AT_ONCE]}
            query = select(CHUNKS).where(CHUNKS.c.episode_id.in_(by_id), CHUNKS.c.start == 0)
            for row in self._database.rows(query):
                episode = decoding.read_episode(row.episode_id, Chunk(row.start, row.stop, row.data).records()[0], [])
                options = (
                    Raw(b"null") if decoding.has_damaged_header(episode.header.options) else episode.header.options
                )
                by_id[row.episode_id].options = options.copy()
                size += len(options)
            if size > MAX_OPTIONS_BYTES:
                raise too_large("the size of these scenarios' options", MAX_OPTIONS_BYTES)
