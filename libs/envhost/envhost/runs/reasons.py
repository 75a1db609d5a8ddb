"""Counts why an evaluation's episodes did not finish."""

import re
from collections.abc import Iterable

from pydantic import BaseModel

from envhost.runs.played import Ending, Played

MAX_REASONS = 10
MAX_EXAMPLES = 5
MAX_REASON_CHARS = 500
_VARYING = re.compile(r"(?<!answered )\b\w*\d\w*")
"""Matches a number or an id, such as a step's or a request's, but not an HTTP status."""


class Reason(BaseModel):
    """A cause of an `ending`, with the `count` of its episodes. Texts that differ only in numbers count as one."""

    ending: Ending
    text: str
    count: int
    examples: list[str] = []
    """The ids of the first few episodes."""


def count_reasons(episodes: Iterable[Played], earlier: Iterable[Reason] = ()) -> list[Reason]:
    """Return the most common reasons for each ending.

    `earlier` contains the counts for episodes that were restored from the gateway, whose own reasons are not stored.
    """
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
