"""Counts why an evaluation's episodes did not finish."""

import re
from collections.abc import Iterable

from pydantic import BaseModel

from envhost.runs.played import Ending, Played

MAX_REASONS = 10
MAX_EXAMPLES = 5
MAX_REASON_CHARS = 500
_VARYING = re.compile(r"(?<!answered )\b\w*\d\w*")
"""A number or an id, such as a step's or a request's, unless it is an HTTP status."""


class Reason(BaseModel):
    """`count` episodes had this `ending`, for `text` or for a reason that differs from it only in numbers and ids."""

    ending: Ending
    text: str
    count: int
    examples: list[str] = []
    """The ids of the first few."""


def count_reasons(episodes: Iterable[Played], earlier: Iterable[Reason] = ()) -> list[Reason]:
    """The commonest reasons of each ending. `earlier` are those of episodes that no longer have their own."""
    own = (
        Reason(
            ending=each.status,
            text=each.reason[:MAX_REASON_CHARS],
            count=1,
            examples=[each.episode_id] if each.episode_id else [],
        )
        for each in episodes
        if each.reason
    )
    endings: dict[Ending, dict[str, Reason]] = {}
    for reason in (*earlier, *own):
        alike, key = endings.setdefault(reason.ending, {}), _VARYING.sub("#", reason.text)
        total = alike.setdefault(key, Reason(ending=reason.ending, text=reason.text, count=0))
        total.count += reason.count
        total.examples = [*total.examples, *reason.examples][:MAX_EXAMPLES]
    commonest = (sorted(alike.values(), key=lambda reason: -reason.count)[:MAX_REASONS] for alike in endings.values())
    return [reason for reasons in commonest for reason in reasons]
