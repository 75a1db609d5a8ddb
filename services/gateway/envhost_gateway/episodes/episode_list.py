"""Builds the response of `GET /v1/episodes` from a page of episode summaries."""

from msgspec import UNSET, Struct, UnsetType, structs

from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import Match, Summary
from envhost_store.queries.pagination import Page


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


def page_of(page: Page) -> EpisodePage:
    episodes = [
        ListedEpisode(**structs.asdict(each), match=page.matches.get(each.episode_id, UNSET)) for each in page.episodes
    ]
    return EpisodePage(episodes, page.cursor)


async def add_rewards(archive: AsyncArchive, episodes: list[ListedEpisode]) -> None:
    """Set each episode's total reward from the archive, or to None if the archive does not have it yet."""
    ended = [each.episode_id for each in episodes if each.status != "live"]
    rewards = await archive.run(lambda sql: sql.episodes.rewards(ended)) if ended else {}
    for each in episodes:
        each.reward = rewards.get(each.episode_id)
