"""The mix of situations in each task's accounts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from envhost_cloudarena.accounts.draft import Draft
from envhost_cloudarena.accounts.standard import situations as s

Mix = dict[Callable[[Draft], object], float]
"""Functions that each add one situation to an account, with their sampling weights."""

_light_month_end = partial(s.month_end, pattern="light")

_SERVICES: Mix = {s.service: 6, s.busy_gateway: 3, s.scaling_member: 1}
_VISIBLE_TRAPS: Mix = {s.short_of_memory: 1, s.spiky: 1, s.reserved: 1}
_MACHINE_TRAPS: Mix = {s.month_end: 3, _light_month_end: 4, s.standby: 2}
_OTHER_TRAPS: Mix = {
    s.two_hops: 4,
    s.image_in_use: 3,
    s.month_end_only: 2,
    s.month_end_volume: 1,
    s.month_end_with_attachment: 1,
    s.standby_replica: 1,
    s.allow_listed_address: 1,
}
_MACHINE_WASTE: Mix = {s.abandoned: 4, s.oversized: 4, s.abandoned_with_data: 1}
_OTHER_WASTE: Mix = {
    s.abandoned_stack: 2,
    s.abandoned_with_attachment: 1.5,
    s.unread_replica: 1,
    s.orphan_volume: 2,
    s.attached_volume: 2,
    s.old_snapshots: 2,
    s.unused_image: 2,
    s.unused_gateway: 2,
    s.unused_address: 1,
}
# Whatever the last 14 days look like, leaving the machine alone is right more often than any one change.
_TRIAGE: Mix = {
    s.abandoned: 19,
    partial(s.abandoned_with_data, kind="instance"): 6,
    partial(s.month_end, heavy=False): 14,
    s.quietly_needed: 3,
    s.month_end: 14,
    s.standby: 8,
    s.oversized: 14,
    _light_month_end: 15,
    s.short_of_memory: 2,
    s.reserved: 2,
    s.spiky: 2,
    s.service: 1,
}


@dataclass(frozen=True)
class Recipe:
    """How to build a task's accounts.

    `parts` pairs each mix with the approximate number of resources that it adds. If `checks` is None, every resource
    can be checked.
    """

    parts: tuple[tuple[Mix, int], ...]
    checks: int | None = None
    equal_savings: bool = False


_FIRST_SERVICE: Mix = {partial(s.service, kind="instance"): 1}
RECIPES = {
    "triage": Recipe(((_TRIAGE, 1),)),
    "easy": Recipe(((_FIRST_SERVICE, 1), (_MACHINE_TRAPS, 3), (_MACHINE_WASTE, 2)), equal_savings=True),
    "medium": Recipe(
        (
            (_FIRST_SERVICE, 1),
            (_SERVICES, 2),
            (_OTHER_TRAPS, 1),
            (_OTHER_WASTE, 3),
            (_VISIBLE_TRAPS, 1),
            (_MACHINE_TRAPS, 3),
            (_MACHINE_WASTE, 4),
        )
    ),
    "hard": Recipe(
        (
            (_FIRST_SERVICE, 1),
            (_SERVICES, 10),
            (_OTHER_TRAPS, 5),
            (_OTHER_WASTE, 10),
            (_VISIBLE_TRAPS, 3),
            (_MACHINE_TRAPS, 4),
            (_MACHINE_WASTE, 7),
        ),
        checks=32,
    ),
}


def generate(task: str, rng: Random) -> Draft:
    """Sample situations from each mix in turn. The last mix adds single resources until the account is full."""
    draft = Draft(rng, RECIPES[task].equal_savings)
    *parts, (filler, _) = RECIPES[task].parts
    for mix, count in parts:
        _fill(draft, mix, len(draft.resources) + count)
    _fill(draft, filler, sum(count for _, count in RECIPES[task].parts))
    return draft


def _fill(draft: Draft, mix: Mix, size: int) -> None:
    while len(draft.resources) < size:
        draft.rng.choices(list(mix), list(mix.values()))[0](draft)
