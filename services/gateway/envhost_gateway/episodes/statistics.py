"""Computes statistics of the episodes that have ended."""

import asyncio

import msgspec
from msgspec import Raw, structs

from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import Selection, Summary
from envhost_store.archive.subprocess_queries import StatisticsQuery
from envhost_store.history import History
from envhost_store.queries.listing import Listing
from envhost_store.queries.statistics import By, Ended, Ranking
from envhost_store.queries.totals import group_of
from envhost_store.records import FORFEITED

_READ_AT_ONCE = 16
_MAX_WITHOUT_TOTALS = 200


class StatisticsReader:
    """Computes statistics that include every ended episode, even those that have not been archived yet."""

    def __init__(self, listing: Listing, history: History, archive: AsyncArchive) -> None:
        self._listing = listing
        self._history = history
        self._archive = archive

    async def read_json(
        self, selection: Selection, by: By, ranking: Ranking, most_rows: int, with_options: bool
    ) -> bytes:
        """Return the encoded statistics.

        Episodes whose totals are not in the archive yet are read here, and are passed along with the query.
        """
        selection = await self._listing.resolve_search(selection)
        unarchived, passed_over = await self._listing.unarchived(selection)
        bare = await self._archive.run(lambda sql: sql.episodes.without_totals(_MAX_WITHOUT_TOTALS))
        summaries = list({each.episode_id: each for each in (*unarchived, *filter(selection.admits, bare))}.values())
        recent, options = list[Ended](), dict[str, Raw]() if with_options else None
        for start in range(0, len(summaries), _READ_AT_ONCE):
            found = await asyncio.gather(*map(self._read, summaries[start : start + _READ_AT_ONCE]))
            for episode, its_options in filter(None, found):
                if selection.group in (None, episode.group_id):
                    recent.append(episode)
                    if options is not None:
                        options[episode.episode_id] = its_options.copy()
        query = StatisticsQuery(selection, by, ranking, most_rows, recent, options, passed_over)
        return await self._archive.run_in_subprocess(query)

    async def _read(self, summary: Summary) -> tuple[Ended, Raw] | None:
        if (found := await self._history.totals(summary)) is None:
            return None
        header, totals = found
        ending = "forfeited" if (summary.reason or "").startswith(FORFEITED) else summary.status
        fields = structs.asdict(summary) | {"group_id": group_of(header), "ending": ending, **totals._asdict()}
        return msgspec.convert(fields, Ended), header.options
