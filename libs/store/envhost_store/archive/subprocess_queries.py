"""CPU-heavy queries, which run in a subprocess so that they cannot delay a gateway's steps.

The gateway imports this module to construct the queries, so SQLAlchemy is imported only when a query runs.
"""

import functools
import gc
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from msgspec import Raw, Struct

from envhost.errors import EnvhostError
from envhost.wire import encode
from envhost_store.archive.entries import Selection
from envhost_store.queries.pagination import Order, Page
from envhost_store.queries.statistics import By, Ended, Ranking

if TYPE_CHECKING:
    from envhost_store.archive.archive import Archive

T = TypeVar("T")


class SearchQuery(Struct):
    selection: Selection
    cursor: str | None
    limit: int
    order: Order
    within_s: float

    def __call__(self, sql: "Archive") -> Page:
        return sql.search.page(self.selection, self.cursor, self.limit, self.order, self.within_s)


class StatisticsQuery(Struct):
    """Computes statistics as JSON.

    `recent_options` has the `recent` episodes' options, or is None if rows need none.
    """

    selection: Selection
    by: By
    ranking: Ranking
    max_rows: int
    recent: Sequence[Ended]
    recent_options: Mapping[str, Raw] | None
    skipped: int

    def __call__(self, sql: "Archive") -> bytes:
        statistics = sql.statistics.of(self.selection, self.recent, self.by, self.ranking, self.max_rows)
        statistics.uncounted += self.skipped
        if self.recent_options is not None:
            sql.statistics.add_options(statistics.rows)
            for row in statistics.rows:
                row.options = self.recent_options.get(row.episode_id, row.options)
        return encode(statistics)


def run_query(url: str, query: "Callable[[Archive], T]") -> T:
    try:
        return query(_opened(url))
    # A subclass with its own constructor could not be unpickled, so raise the base class.
    except EnvhostError as error:
        raise EnvhostError(error.code, error.message, error.retry_after) from None


@functools.cache
def _opened(url: str) -> "Archive":
    gc.set_threshold(20_000, 20, 100)  # Imports and queries create many objects but almost no cycles.
    from envhost_store.archive.archive import Archive

    return Archive(url)
