"""Pages of episodes with what a caller asked for beside their summaries, and statistics of episodes."""

import asyncio

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType, structs

from envhost_store.archive import AsyncArchive
from envhost_store.archive.apart import StatisticsQuery
from envhost_store.archive.entries import Match, Selection, Summary
from envhost_store.history import History
from envhost_store.listing import Listing
from envhost_store.ordering import Page
from envhost_store.records import FORFEITED
from envhost_store.statistics import By, Ended, Ranking
from envhost_store.totals import group_of

_READ_AT_ONCE = 16
_MOST_WITHOUT_TOTALS = 200


class ListedEpisode(Summary):
    reward: float | UnsetType | None = UNSET
    """Its total. It is null while the episode is live, and for a moment after a long one has ended."""
    match: Match | UnsetType = UNSET


class EpisodePage(Struct):
    episodes: list[ListedEpisode]
    next_cursor: str | None
    count: int | UnsetType = UNSET
    """Of all pages together."""
    count_is_exact: bool | UnsetType = UNSET


def listed(page: Page) -> EpisodePage:
    episodes = [
        ListedEpisode(**structs.asdict(each), match=page.matches.get(each.episode_id, UNSET)) for each in page.episodes
    ]
    return EpisodePage(episodes, page.cursor)


async def add_rewards(archive: AsyncArchive, episodes: list[ListedEpisode]) -> None:
    ended = [each.episode_id for each in episodes if each.status != "live"]
    rewards = await archive.run(lambda sql: sql.episodes.rewards(ended)) if ended else {}
    for each in episodes:
        each.reward = rewards.get(each.episode_id)


class Statistician:
    """Counts every episode that has ended by the time it is asked, also one that the archive does not have yet."""

    def __init__(self, listing: Listing, history: History, archive: AsyncArchive) -> None:
        self._listing = listing
        self._history = history
        self._archive = archive

    async def json(self, selection: Selection, by: By, ranking: Ranking, most_rows: int, with_options: bool) -> bytes:
        selection = await self._listing.after_search(selection)
        unarchived, passed_over = await self._listing.unarchived(selection)
        bare = await self._archive.run(lambda sql: sql.episodes.without_totals(_MOST_WITHOUT_TOTALS))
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
        return await self._archive.run_apart(query)

    async def _read(self, summary: Summary) -> tuple[Ended, Raw] | None:
        if (found := await self._history.totals(summary)) is None:
            return None
        header, totals = found
        ending = "forfeited" if (summary.reason or "").startswith(FORFEITED) else summary.status
        fields = structs.asdict(summary) | {"group_id": group_of(header), "ending": ending, **totals._asdict()}
        return msgspec.convert(fields, Ended), header.options
