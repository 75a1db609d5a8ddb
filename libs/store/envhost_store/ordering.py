"""The orders of a list of episodes, and their cursors.

A cursor names the last episode of a page: `SCORE_ID` among those that are sorted by score, and otherwise `ID`.
"""

from typing import Literal, NamedTuple

from envhost_store.archive.entries import Match, Summary

Order = Literal["newest", "score", "-score"]
CURSOR_PATTERN = r"^((-?[0-9]{1,20}(\.[0-9]{1,24})?(e[+-][0-9]{1,3})?_)?[0-9a-f]{32})?$"


class Page(NamedTuple):
    episodes: list[Summary]
    cursor: str | None
    """Where the next page begins, if there may be one. A page that is short, or empty, can have one too."""
    matches: dict[str, Match] = {}
    """Where a search found its text, by episode."""


def cursor_of(episode: Summary, order: Order) -> str:
    return join(None if order == "newest" else episode.score, episode.episode_id)


def join(score: float | None, episode_id: str) -> str:
    return episode_id if score is None else f"{score!r}_{episode_id}"


def split(cursor: str) -> tuple[float | None, str]:
    score, _, episode_id = cursor.rpartition("_")
    return float(score) if score else None, episode_id


def rank(cursor: str, order: Order) -> tuple[float, int]:
    """The key that sorts cursors as their episodes are listed. Those with a score and those without do not compare."""
    score, episode_id = split(cursor)
    direction = 1 if order == "score" else -1
    return direction * (score or 0.0), direction * int(episode_id, 16)


def merge(pages: list[Page], order: Order, limit: int) -> Page:
    """One page from those of several stores. It goes no further than the store that has looked the least far."""
    end = min((page.cursor for page in pages if page.cursor), key=lambda cursor: rank(cursor, order), default=None)
    by_id = {each.episode_id: each for page in pages for each in page.episodes}
    ranked = sorted((rank(cursor_of(each, order), order), each.episode_id) for each in by_id.values())
    found = [by_id[episode_id] for place, episode_id in ranked if end is None or place <= rank(end, order)]
    matches = {episode_id: match for page in pages for episode_id, match in page.matches.items()}
    return Page(found[:limit], cursor_of(found[limit - 1], order) if len(found) > limit else end, matches)
