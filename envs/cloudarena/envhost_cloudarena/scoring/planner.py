"""Finds the best safe plan: the changes that cut the 90-day bill the most without causing an incident.

Whether a change is safe does not depend on other resources, and deleting one never makes another more expensive. So
each resource takes its cheapest safe change, with two exceptions. Machines compete for reservations, which are assigned
by maximum-weight matching. Clusters are planned as a whole, once for each set of reservation slots that they could take
from the other machines.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from envhost_cloudarena.scoring.clusters import cheapest_plans
from envhost_cloudarena.scoring.simulation import incident, overload
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import UNCHANGED, Account, Change, Changes, Pool, Resource, Usage
from envhost_cloudarena.world.billing import HORIZON_HOURS, bill, hourly_price, list_price

_ROUNDING = 1e-9
_Moves = tuple[tuple[str, Pool | None], ...]


def best_plan(account: Account) -> dict[str, Change]:
    """Return the best safe plan, as a change for each resource that needs one."""
    plan: dict[str, Change] = {}
    gains: dict[str, dict[Pool, float]] = {}
    for resource in account.resources.values():
        if resource.id in account.cluster_of:
            continue
        change = min(_safe_changes(account, plan, resource), key=lambda change: list_price(resource, change))
        plan[resource.id] = change
        if change.status == "running" and resource.is_machine and account.reserved:
            gains[resource.id] = _reservation_gains(account, resource, list_price(resource, change))
    plans = []
    for taken, members in cheapest_plans(account).items():
        slots = _assign_reservations(
            gains, {pool: count - taken.count(pool) for pool, count in account.reserved.items()}
        )
        assigned = {each: _as_type(account.resources[each], type) for each, (type, _, _) in slots.items()}
        plans.append(plan | assigned | members)
    best = min(plans, key=lambda each: bill(account, each)) if account.clusters else plans[0]
    return {resource_id: change for resource_id, change in best.items() if change != UNCHANGED}


def _safe_changes(account: Account, plan: Changes, resource: Resource) -> Iterator[Change]:
    """Yield the safe changes that could be cheapest. Deletion wins ties, because a free image blocks its snapshot."""
    if resource.id not in account.needs:
        with suppress(rules.Refused):
            change = rules.delete(plan, resource, snapshot=resource.holds_data)
            yield change
        with suppress(rules.Refused):
            change = rules.stop(account, plan, resource)
            yield change
    yield UNCHANGED
    at_peak = _at_peak(resource)
    for type in rules.other_types(resource):
        if resource.is_machine and resource.machine(type).usd_per_hour >= _price_ceiling(resource):
            return
        if overload(at_peak, type) is None:
            yield Change(type=type)
            if resource.is_machine and resource.machine(type).sustained == 1:
                return


def _at_peak(resource: Resource) -> Resource:
    """Return the resource with each series reduced to its peak. It fits the same types, and is faster to test."""
    usage = resource.usage
    cpu, memory, activity = ([max(days, default=0)] for days in (usage.cpu_peak, usage.memory_peak, usage.activity))
    return replace(resource, usage=Usage(cpu_peak=cpu, memory_peak=memory, activity=activity))


def _price_ceiling(resource: Resource) -> float:
    """Return the hourly price above which no type can be cheaper. Surplus credits remove this limit for burstables."""
    machine = resource.machine()
    return machine.usd_per_hour if machine.sustained == 1 else math.inf


def _as_type(resource: Resource, type: str) -> Change:
    return UNCHANGED if type == resource.type else Change(type=type)


def _reservation_gains(account: Account, resource: Resource, otherwise: float) -> dict[Pool, float]:
    """Return what a slot in each reservation would save, compared with `otherwise`, the lowest on-demand cost."""
    allowed = {resource.type, *rules.other_types(resource)}
    gains = {}
    for pool in account.reserved:
        change = _as_type(resource, pool[0])
        if pool[0] in allowed and pool == resource.pool(pool[0]) and incident(account, resource, change) is None:
            gains[pool] = otherwise - list_price(resource, change) + hourly_price(resource, pool[0]) * HORIZON_HOURS
    return gains


def _assign_reservations(gains: Mapping[str, Mapping[Pool, float]], room: Mapping[Pool, int]) -> dict[str, Pool]:
    """Assign machines to reservations by maximum-weight matching, adding one machine at a time."""
    slots: dict[str, Pool] = {}
    members: dict[Pool, list[str]] = {pool: [] for pool in room}
    for newcomer in gains:
        for mover, pool in _best_moves(newcomer, gains, room, members):
            if mover in slots:
                members[slots.pop(mover)].remove(mover)
            if pool:
                slots[mover] = pool
                members[pool].append(mover)
    return slots


def _best_moves(
    newcomer: str,
    gains: Mapping[str, Mapping[Pool, float]],
    room: Mapping[Pool, int],
    members: Mapping[Pool, list[str]],
) -> _Moves:
    """Find the best augmenting path by Bellman-Ford. It ends at a free slot, or moves a machine to on-demand."""
    into: dict[Pool, tuple[float, _Moves]] = {
        pool: (gain, ((newcomer, pool),)) for pool, gain in gains[newcomer].items()
    }
    best: tuple[float, _Moves] = (0.0, ())
    queue = deque(into)
    while queue:
        pool = queue.popleft()
        gain, moves = into[pool]
        if len(members[pool]) < room[pool]:
            if gain > best[0] + _ROUNDING:
                best = (gain, moves)
            continue
        for member in members[pool]:
            rest = gain - gains[member][pool]
            if rest > best[0] + _ROUNDING:
                best = (rest, (*moves, (member, None)))
            for other, worth in gains[member].items():
                if other not in into or rest + worth > into[other][0] + _ROUNDING:
                    into[other] = (rest + worth, (*moves, (member, other)))
                    if other not in queue:
                        queue.append(other)
    return best[1]
