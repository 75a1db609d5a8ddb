"""The sort orders and cursors of episode lists.

A cursor identifies the last episode of a page. It is `SCORE_ID` among episodes that are sorted by score, and otherwise
`ID`.
"""

from typing import Literal, NamedTuple

from envhost_store.archive.entries import Match, Summary

Order = Literal["newest", "score", "-score"]
CURSOR_PATTERN = r"^((-?[0-9]{1,20}(\.[0-9]{1,24})?(e[+-][0-9]{1,3})?_)?[0-9a-f]{32})?$"


class Page(NamedTuple):
    episodes: list[Summary]
    cursor: str | None
    """Where the next page begins, if there may be one. Even a short or empty page can have a cursor."""
    matches: dict[str, Match] = {}
    """Where a search found its text, by episode id."""


def cursor_of(episode: Summary, order: Order) -> str:
    return join(None if order == "newest" else episode.score, episode.episode_id)


def join(score: float | None, episode_id: str) -> str:
    return episode_id if score is None else f"{score!r}_{episode_id}"


def split(cursor: str) -> tuple[float | None, str]:
    score, _, episode_id = cursor.rpartition("_")
    return float(score) if score else None, episode_id


def rank(cursor: str, order: Order) -> tuple[float, int]:
    """Return the sort key of a cursor. Cursors with a score are not comparable with cursors without one."""
    score, episode_id = split(cursor)
    direction = 1 if order == "score" else -1
    return direction * (score or 0.0), direction * int(episode_id, 16)


def merge(pages: list[Page], order: Order, limit: int) -> Page:
    """Merge the pages of several stores. The result stops at the earliest of their cursors, so it has no gaps."""
    end = min((page.cursor for page in pages if page.cursor), key=lambda cursor: rank(cursor, order), default=None)
    by_id = {each.episode_id: each for page in pages for each in page.episodes}
    ranked = sorted((rank(cursor_of(each, order), order), each.episode_id) for each in by_id.values())
    found = [by_id[episode_id] for place, episode_id in ranked if end is None or place <= rank(end, order)]
    matches = {episode_id: match for page in pages for episode_id, match in page.matches.items()}
    return Page(found[:limit], cursor_of(found[limit - 1], order) if len(found) > limit else end, matches)
