"""Detects when a cluster lacks capacity, and finds its cheapest safe plans.

A cluster's members share their CPU load.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from envhost_cloudarena.scoring.simulation import MAX_LOAD, Incident, incident
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import UNCHANGED, Account, Change, Changes, Cluster, Pool, Resource
from envhost_cloudarena.world.billing import HORIZON_HOURS, hourly_price, list_price

Slots = tuple[Pool, ...]
"""The reservation slots that cluster members use, sorted. A reservation has one slot for each machine it covers."""


class _Option(NamedTuple):
    """A safe change for one member. `slot` is the reservation slot that the member would use, if any."""

    change: Change
    vcpus: int
    usd: float
    slot: Slots = ()


class _Plan(NamedTuple):
    usd: float
    changes: dict[str, Change]


def running_vcpus(resource: Resource, change: Change) -> int:
    return resource.machine(change.type).vcpus if change.status == "running" else 0


def needed_vcpus(account: Account, cluster: Cluster) -> int:
    """Return the number of vCPUs needed to carry all members' peak loads at once."""
    members = [account.resources[each] for each in cluster.members]
    load = math.fsum(max(each.usage.cpu_peak) * each.growth * each.machine().vcpus for each in members)
    return math.ceil(round(load / MAX_LOAD, 9))


def shortage(account: Account, changes: Changes, cluster: Cluster) -> Incident | None:
    """Return an outage if the cluster has too few running members or too few vCPUs, and otherwise None."""
    members = [account.resources[each] for each in cluster.members]
    vcpus = [running_vcpus(each, changes.get(each.id, UNCHANGED)) for each in members]
    if sum(map(bool, vcpus)) < cluster.min_running:
        return Incident(harm="outage", day=1, cause=f"it left {cluster.name} with too few members running")
    if sum(vcpus) < (needed := needed_vcpus(account, cluster)):
        return Incident(
            harm="outage", day=1, cause=f"it left {cluster.name} {sum(vcpus)} vCPUs, and {needed} are needed"
        )
    return None


def cheapest_plans(account: Account) -> dict[Slots, dict[str, Change]]:
    """Return the cheapest safe changes to all clusters, for each set of reservation slots that they could use."""
    plans: dict[Slots, _Plan] = {(): _Plan(0.0, {})}
    for cluster in account.clusters:
        plans = _extend(account, cluster, plans)
    return {slots: plan.changes for slots, plan in plans.items()}


def _extend(account: Account, cluster: Cluster, plans: dict[Slots, _Plan]) -> dict[Slots, _Plan]:
    """Add a cluster to the plans by dynamic programming, one member at a time.

    Only the cheapest plan is kept for each combination of reservation slots, vCPUs and running members.
    """
    enough = (needed_vcpus(account, cluster), cluster.min_running)
    partial = {(slots, 0, 0): plan for slots, plan in plans.items()}
    for member in cluster.members:
        options = _options(account, account.resources[member])
        earlier, partial = partial, {}
        for (slots, vcpus, running), plan in earlier.items():
            for option in options:
                if any(slots.count(pool) >= account.reserved[pool] for pool in option.slot):
                    continue
                taken = tuple(sorted(slots + option.slot)) if option.slot else slots
                key = (taken, min(enough[0], vcpus + option.vcpus), min(enough[1], running + bool(option.vcpus)))
                if key not in partial or plan.usd + option.usd < partial[key].usd:
                    partial[key] = _Plan(plan.usd + option.usd, {**plan.changes, member: option.change})
    return {key[0]: plan for key, plan in partial.items() if key[1:] == enough}


def _options(account: Account, member: Resource) -> list[_Option]:
    """Return a member's options: the cheapest safe one for each vCPU count, and each reserved type that fits."""
    on_demand: dict[int, _Option] = {}
    reserved = []
    for change in _possible_changes(account, member):
        if incident(account, member, change):
            continue
        option = _Option(change, running_vcpus(member, change), list_price(member, change))
        if option.vcpus not in on_demand or option.usd < on_demand[option.vcpus].usd:
            on_demand[option.vcpus] = option
        if option.vcpus and (pool := member.pool(change.type)) in account.reserved:
            covered = hourly_price(member, change.type) * HORIZON_HOURS
            reserved.append(option._replace(usd=option.usd - covered, slot=(pool,)))
    return [*on_demand.values(), *reserved]


def _possible_changes(account: Account, member: Resource) -> Iterator[Change]:
    yield UNCHANGED
    yield from (Change(type=type) for type in rules.other_types(member))
    with suppress(rules.Refused):
        yield rules.delete({}, member, snapshot=member.holds_data)
    with suppress(rules.Refused):
        yield rules.stop(account, {}, member)
