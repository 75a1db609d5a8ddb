"""Lists, counts and searches episodes across the journal and the archive.

The journal is read first. An episode is archived before it is trimmed from Redis, so this order never misses one. Redis
has no index for filters, so a request scans a bounded number of the episodes there.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envhost.errors import EnvhostError
from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import Match, Selection, Summary, summary_of
from envhost_store.archive.subprocess_queries import SearchQuery
from envhost_store.journal import Journal, layout
from envhost_store.journal.standalone_traces import STEP_SPAN, TracePage
from envhost_store.queries import pagination
from envhost_store.queries.pagination import Order, Page, cursor_of, rank
from envhost_store.queries.text_search import Search, first_own_step
from envhost_store.queries.totals import group_of

MAX_MATCHES = 20_000
"""The maximum number of a search's matches that can be counted or aggregated."""
_SCANNED_AT_ONCE = 250
_MAX_SCANNED = 5000
_STEPS_AT_ONCE = 64
_SEARCHED_AT_ONCE = 16
_PAGE_SEARCH_S = 4.0
_WHOLE_SEARCH_S = 60.0


class Count(NamedTuple):
    episodes: int
    is_exact: bool
    """If this is false, the episodes in Redis that were not scanned may contain more matches."""


class Listing:
    def __init__(self, journal: Journal, archive: AsyncArchive) -> None:
        self._journal = journal
        self._archive = archive

    async def page(self, selection: Selection, cursor: str | None, limit: int, order: Order = "newest") -> Page:
        """Return the selected episodes after the cursor. In score order, unscored episodes come last, newest first."""
        has_score = bool(cursor) and pagination.split(cursor or "")[0] is not None
        if order == "newest" and has_score:
            raise EnvhostError("invalid", "cursor: it belongs to a list that is ordered by score; give that order too")
        if order == "newest":
            return await self._page(selection, cursor, limit, order)
        scored = await self._page(selection, cursor, limit, order) if has_score or not cursor else Page([], None)
        if scored.cursor or selection.scored or (selection.min_score, selection.max_score) != (None, None):
            return scored
        room = limit - len(scored.episodes)
        rest = await self._page(replace(selection, scored=False), None if has_score else cursor, room or 1, "newest")
        if room:
            return Page(scored.episodes + rest.episodes, rest.cursor, scored.matches | rest.matches)
        return scored._replace(cursor=cursor_of(scored.episodes[-1], order)) if rest.episodes or rest.cursor else scored

    async def count(self, selection: Selection) -> Count:
        selection = await self.resolve_search(selection)
        recent = await self._newest_in_journal(selection, None, _MAX_SCANNED + 1)
        known, archived = {each.episode_id for each in recent.episodes}, 0
        if selection.statuses != ("live",):
            archived = await self._archive.run(lambda sql: sql.episodes.count(selection, known))
        return Count(len(known) + archived, recent.cursor is None)

    async def resolve_search(self, selection: Selection) -> Selection:
        """Run the selection's text search, if it has one, and return an equivalent selection by episode ids."""
        if not selection.text:
            return selection
        found, cursor, until = set[str](), None, time.monotonic() + _WHOLE_SEARCH_S
        while len(found) <= MAX_MATCHES and time.monotonic() < until:
            episodes, cursor, _ = await self.page(selection, cursor, MAX_MATCHES + 1)
            found.update(each.episode_id for each in episodes)
            if not cursor and len(found) <= MAX_MATCHES:
                return replace(selection, text=None, among=frozenset(found))
        limits = f"{MAX_MATCHES:,} matches or {_WHOLE_SEARCH_S:.0f} s"
        raise EnvhostError(
            "invalid", f"q: counting a search stops at {limits}; select fewer episodes, such as one run's"
        )

    async def unarchived(self, selection: Selection) -> tuple[list[Summary], int]:
        """Return the selected episodes that have ended but are still in Redis, and the number that were not scanned."""
        most = _MAX_SCANNED // len(layout.SHARDS)
        shards = await asyncio.gather(*(self._journal.outbox(shard, most) for shard in layout.SHARDS))
        ids = [each for shard in shards for each in shard]
        found = [each async for each in self._selected(selection, ids) if each.status != "live"]
        is_cut = any(len(shard) == most for shard in shards)
        skipped = max(0, await self._journal.count("outbox") - len(ids)) if is_cut else 0
        return found, skipped

    async def _page(self, selection: Selection, cursor: str | None, limit: int, order: Order) -> Page:
        if order == "newest":
            recent = await self._newest_in_journal(selection, cursor, _MAX_SCANNED if selection.text else limit + 1)
        else:
            recent = await self._scored_in_journal(selection, cursor, order)
        if selection.text:
            recent = await self._search_journal(Search(selection.text), recent, limit + 1, order)
        if selection.statuses == ("live",):
            archived = Page([], None)
        elif selection.text:
            archived = await self._archive.run_in_subprocess(
                SearchQuery(selection, cursor, limit + 1, order, _PAGE_SEARCH_S)
            )
        else:
            archived = Page(
                await self._archive.run(lambda sql: sql.episodes.page(selection, cursor, limit + 1, order)), None
            )
        return pagination.merge([recent, archived], order, limit)

    async def _selected(self, selection: Selection, ids: Sequence[str]) -> AsyncIterator[Summary]:
        for start in range(0, len(ids), _SCANNED_AT_ONCE):
            async for tail in self._journal.tails(ids[start : start + _SCANNED_AT_ONCE]):
                summary = summary_of(tail)
                if selection.admits(summary) and (not selection.group or selection.group == group_of(tail.header)):
                    yield summary

    async def _newest_in_journal(self, selection: Selection, before: str | None, limit: int) -> Page:
        found: list[Summary] = []
        scanned, count = 0, min(limit, _SCANNED_AT_ONCE)
        while len(found) < limit and scanned < _MAX_SCANNED:
            ids = await self._journal.episode_ids(before, count)
            found += [each async for each in self._selected(selection, ids)]
            if len(ids) < count:
                return Page(found, None)
            before, scanned, count = ids[-1], scanned + count, _SCANNED_AT_ONCE
        return Page(found, before)

    async def _scored_in_journal(self, selection: Selection, cursor: str | None, order: Order) -> Page:
        ended, skipped = await self.unarchived(selection)
        if skipped:
            raise EnvhostError(
                "unavailable",
                "too many episodes are waiting to be archived, so they cannot be sorted; is a worker running?",
                5,
            )
        scored = [each for each in ended if each.score is not None]
        return Page(
            [each for each in scored if not cursor or rank(cursor_of(each, order), order) > rank(cursor, order)], None
        )

    async def _search_journal(self, search: Search, selected: Page, limit: int, order: Order) -> Page:
        waiting = sorted(selected.episodes, key=lambda each: rank(cursor_of(each, order), order))
        found, matches, until = list[Summary](), dict[str, Match](), time.monotonic() + _PAGE_SEARCH_S
        while waiting:
            some, waiting = waiting[:_SEARCHED_AT_ONCE], waiting[_SEARCHED_AT_ONCE:]
            for each, match in zip(
                some, await asyncio.gather(*(self._first_match(search, each) for each in some)), strict=True
            ):
                if match:
                    found.append(each)
                    matches[each.episode_id] = match
            if waiting and (len(found) >= limit or time.monotonic() > until):
                return Page(found, cursor_of(some[-1], order), matches)
        return Page(found, selected.cursor, matches)

    async def _first_match(self, search: Search, episode: Summary) -> Match | None:
        """Search an episode in Redis.

        If it is archived meanwhile, the search of the archive, which runs later, finds it.
        """
        found = [await self._in_steps(search, episode), await self._in_standalone_traces(search, episode)]
        return min(filter(None, found), key=lambda match: match.step, default=None)

    async def _in_steps(self, search: Search, episode: Summary) -> Match | None:
        for first in range(first_own_step(episode), episode.last_step + 1, _STEPS_AT_ONCE):
            part = await self._journal.read(episode.episode_id, first, first + _STEPS_AT_ONCE - 1)
            for number, step in enumerate(part.steps, part.first) if part else ():
                if match := search.in_step(number, step):
                    return match
        return None

    async def _in_standalone_traces(self, search: Search, episode: Summary) -> Match | None:
        page, position = TracePage([], True), 0
        while page.has_more:
            page, _ = await self._journal.standalone_traces.page(episode.episode_id, position)
            for trace in page.traces:
                position = (trace.step + 1) * STEP_SPAN
                if match := search.in_standalone_trace(min(trace.step, episode.last_step), trace.record):
                    return match
        return None
