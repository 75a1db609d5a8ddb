"""Builds the response of `GET /v1/episodes` from a page of episode summaries."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType, structs

from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import Match, Summary
from envhost_store.queries.pagination import Page


class ListedEpisode(Summary):
    """An episode in a list. It has the fields of `Summary`, and those that the request asked for."""

    reward: Annotated[
        float | UnsetType | None,
        Meta(
            description="The total reward, present with `rewards=true`. It is null while the episode is live, and "
            "briefly after it has ended."
        ),
    ] = UNSET
    match: Annotated[
        Match | UnsetType, Meta(description="Where the text of `q` was found. It is present only in a search.")
    ] = UNSET


class EpisodePage(Struct):
    """One page of a list of episodes."""

    episodes: Annotated[list[ListedEpisode], Meta(description="The episodes on this page.")]
    next_cursor: Annotated[str | None, Meta(description="The `cursor` for the next page, or null on the last page.")]
    count: Annotated[
        int | UnsetType, Meta(description="The number of matches on all pages, present with `count=true`.")
    ] = UNSET
    count_is_exact: Annotated[
        bool | UnsetType, Meta(description="False if Redis holds more episodes than were examined for `count`.")
    ] = UNSET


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
