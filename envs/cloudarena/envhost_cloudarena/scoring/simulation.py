"""Simulates the 90 days after the review, to find the incidents that changes cause and the resulting score.

The simulated days repeat the history that a check shows, so every incident is predictable. A change that causes an
incident is rolled back, and saves nothing.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Literal

from envhost import Model
from envhost_cloudarena.world.account import HISTORY_DAYS, Account, Change, Changes, Resource
from envhost_cloudarena.world.billing import bill
from envhost_cloudarena.world.prices import GP3_INCLUDED_IOPS

MAX_LOAD = 90.0
"""The percentage of CPU or memory above which a resized machine fails."""
FAILOVER_DAY = 45
CENT = 0.005

Harm = Literal["outage", "destroyed", "data_loss"]
_HARM_COST: dict[Harm, float] = {"outage": 0.6, "destroyed": 1.0, "data_loss": 1.0}
"""The cost of each kind of harm, as a share of `worst_cost`. An outage costs less because it can be undone."""
_SMALL_ACCOUNT = 6


class Incident(Model):
    """Harm that a change does, and the day on which it first shows."""

    harm: Harm
    day: int
    cause: str


def incident(account: Account, resource: Resource, change: Change) -> Incident | None:
    """Return the incident that `change` causes on `resource`, or None.

    The result does not depend on changes to other resources. `clusters.shortage` covers the combined effect of changes
    to a cluster.
    """
    if change.status == "running":
        return overload(resource, change.type, resource.id in account.cluster_of) if change.type else None
    gone_for_good = change.status == "deleted" and not change.snapshot
    if need := account.needs.get(resource.id):
        cause = f"{need.user} relies on it" if need.hops else "it has work to do"
        day = _first_busy_day(account.resources.get(need.user, resource))
        return Incident(harm="destroyed" if gone_for_good else "outage", day=day, cause=cause)
    if gone_for_good and resource.holds_data:
        return Incident(harm="data_loss", day=1, cause="it held the only copy of its data")
    if change.status == "stopped" and resource.kind == "database" and change.type:
        return overload(resource, change.type)
    return None


def overload(resource: Resource, new_type: str, shares_cpu: bool = False) -> Incident | None:
    """Return the first outage if the load does not fit `new_type`, or None. With `shares_cpu`, only memory must fit."""
    usage = resource.usage
    if resource.kind == "volume":
        iops = GP3_INCLUDED_IOPS if new_type == "gp3" else min(16_000, max(100, 3 * resource.size_gb))
        limits = [("IOPS", usage.activity, 0.0, iops)]
    else:
        old, new = resource.machine(), resource.machine(new_type)
        failover_cpu, failover_memory = resource.failover or (0.0, 0.0)
        limits = [("memory", usage.memory_peak, failover_memory, MAX_LOAD * new.memory_gib / old.memory_gib)]
        if not shares_cpu:
            limits.append(("CPU", usage.cpu_peak, failover_cpu, MAX_LOAD * new.vcpus / old.vcpus))
    failures = [
        (day, name)
        for name, days, failover, limit in limits
        if (day := _first_day_over(days, resource.growth, failover, limit))
    ]
    if not failures:
        return None
    day, name = min(failures)
    return Incident(harm="outage", day=day, cause=f"{new_type} has too little {name}")


def saving(account: Account, changes: Changes, undone: Iterable[str] = ()) -> float:
    """Return the reduction of the 90-day bill, ignoring the changes to the resources in `undone`."""
    undone = set(undone)
    kept = {resource_id: change for resource_id, change in changes.items() if resource_id not in undone}
    return bill(account, {}) - bill(account, kept)


def cost(account: Account, harm: Incident | None) -> float:
    """Return how much an incident subtracts from the score."""
    return cost_of(harm.harm, len(account.resources)) if harm else 0.0


def cost_of(harm: Harm, resources: int) -> float:
    """Return the cost of a kind of harm.

    It is lower in a large account, so that one mistake does not erase the score.
    """
    return _HARM_COST[harm] * min(1.0, math.sqrt(_SMALL_ACCOUNT / resources))


def worst_cost(account: Account) -> float:
    """The cost of harm that cannot be undone."""
    return cost_of("destroyed", len(account.resources))


def score(account: Account, saved: float, best: float, incidents: Iterable[Incident]) -> float:
    """Return the share of the best saving, minus the cost of incidents. If nothing can be saved, no loss scores 1."""
    share = min(1.0, saved / best) if best > CENT else float(saved > -CENT)
    return round(max(0.0, share - math.fsum(cost(account, each) for each in incidents)), 6)


def _first_day_over(days: Sequence[float], growth: float, failover: float, limit: float) -> int | None:
    found = [FAILOVER_DAY] if failover > limit else []
    if max(days, default=0) * growth > limit:
        found.append(next(day for day, value in enumerate(days[:HISTORY_DAYS], 1) if value * growth > limit))
    return min(found, default=None)


def _first_busy_day(resource: Resource) -> int:
    days = zip_longest(resource.usage.cpu_peak, resource.usage.activity, fillvalue=0.0)
    return next((day for day, figures in enumerate(days, 1) if resource.is_busy(*figures)), 1)
