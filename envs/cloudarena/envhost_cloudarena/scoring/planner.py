"""The best safe plan: the changes that cut the 90-day bill furthest and cause no incident.

Safety is decided resource by resource, and deleting one never makes another dearer, so each takes its cheapest safe
state. Only reservations make machines compete, and those are shared out as a maximum-weight matching.
Clusters are planned as wholes, once for each set of reserved places that they could take from the other machines.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress

from envhost_cloudarena.scoring.clusters import cheapest_plans
from envhost_cloudarena.scoring.simulation import incident, overload
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import UNCHANGED, Account, Change, Changes, Pool, Resource
from envhost_cloudarena.world.billing import HORIZON_HOURS, bill, hourly_price, list_price

_ROUNDING = 1e-9
_Moves = tuple[tuple[str, Pool | None], ...]


def best_plan(account: Account) -> dict[str, Change]:
    """The change for each resource that should get one."""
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
    """Deletion comes first so that it wins a tie: an image is free, but holds on to its snapshot."""
    if resource.id not in account.needs:
        with suppress(rules.Refused):
            change = rules.delete(plan, resource, snapshot=resource.holds_data)
            yield change
        with suppress(rules.Refused):
            change = rules.stop(account, plan, resource)
            yield change
    yield UNCHANGED
    for type in rules.other_types(resource):
        if resource.is_machine and resource.machine(type).usd_per_hour >= _price_ceiling(resource):
            return
        if overload(resource, type) is None:
            yield Change(type=type)
            if resource.is_machine and resource.machine(type).sustained == 1:
                return


def _price_ceiling(resource: Resource) -> float:
    """The hourly price from which no other type can be cheaper. Surplus credits can make a dearer one pay."""
    machine = resource.machine()
    return machine.usd_per_hour if machine.sustained == 1 else math.inf


def _as_type(resource: Resource, type: str) -> Change:
    return UNCHANGED if type == resource.type else Change(type=type)


def _reservation_gains(account: Account, resource: Resource, otherwise: float) -> dict[Pool, float]:
    """What a place in each pool would save on `otherwise`, the resource's lowest cost on demand."""
    allowed = {resource.type, *rules.other_types(resource)}
    gains = {}
    for pool in account.reserved:
        change = _as_type(resource, pool[0])
        if pool[0] in allowed and pool == resource.pool(pool[0]) and incident(account, resource, change) is None:
            gains[pool] = otherwise - list_price(resource, change) + hourly_price(resource, pool[0]) * HORIZON_HOURS
    return gains


def _assign_reservations(gains: Mapping[str, Mapping[Pool, float]], room: Mapping[Pool, int]) -> dict[str, Pool]:
    """Seat machines one by one, each along the most gainful chain of displacements."""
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
    """Bellman-Ford over pools. A chain ends at a free seat, or with a machine that goes back to on demand."""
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
