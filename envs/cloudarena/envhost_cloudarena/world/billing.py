"""Computes costs in dollars, over a number of hours that starts when the changes are made."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from statistics import fmean

from envhost_cloudarena.world import prices
from envhost_cloudarena.world.account import HISTORY_DAYS, UNCHANGED, Account, Change, Changes, Pool, Resource
from envhost_cloudarena.world.prices import HOURS_PER_MONTH

HORIZON_HOURS = HISTORY_DAYS * 24
DATABASE_RESTART_HOURS = 7 * 24


def bill(account: Account, changes: Changes, hours: float = HORIZON_HOURS) -> float:
    """The whole account's bill."""
    commitments = math.fsum(each.count * each.usd_per_hour for each in account.reservations) * hours
    return commitments + _charges(account, account.resources.values(), changes, hours)


def saving_from(account: Account, changes: Changes, resource: Resource, change: Change) -> float:
    """Return how much `change` reduces the 90-day bill. For speed, only the resources that it affects are priced."""
    pools = account.reserved.keys() & {
        resource.pool(changes.get(resource.id, UNCHANGED).type),
        resource.pool(change.type),
    }
    related = [resource]
    if resource.chain:
        related = [each for each in account.resources.values() if each.chain == resource.chain]
    elif pools:
        others = (each for each in account.resources.values() if each is not resource)
        related += [each for each in others if each.pool(changes.get(each.id, UNCHANGED).type) in pools]
    before = _charges(account, related, changes, HORIZON_HOURS)
    return before - _charges(account, related, {**changes, resource.id: change}, HORIZON_HOURS)


def list_price(resource: Resource, change: Change = UNCHANGED, hours: float = HORIZON_HOURS) -> float:
    """Return one resource's on-demand cost, ignoring reservations and blocks that other snapshots share."""
    months = hours / HOURS_PER_MONTH
    if change.status == "deleted":
        rate = prices.DATABASE_SNAPSHOT_GB_MONTH if resource.kind == "database" else prices.SNAPSHOT_GB_MONTH
        return resource.size_gb * rate * months if change.snapshot else 0.0
    hourly = _hourly(resource, change.type)
    return _monthly_storage(resource, change.type) * months + hourly * _running_hours(resource, change, hours)


def hourly_price(resource: Resource, type: str | None = None) -> float:
    """Return a machine's on-demand price, as `type` or as its original type. Multi-AZ doubles the price."""
    return resource.machine(type).usd_per_hour * (2 if resource.multi_az else 1)


def _charges(account: Account, resources: Collection[Resource], changes: Changes, hours: float) -> float:
    listed = math.fsum(list_price(each, changes.get(each.id, UNCHANGED), hours) for each in resources)
    inherited = _inherited_gb(resources, changes) * prices.SNAPSHOT_GB_MONTH * hours / HOURS_PER_MONTH
    return listed + inherited - _covered(account, resources, changes, hours)


def _running_hours(resource: Resource, change: Change, hours: float) -> float:
    if change.status == "running":
        return hours
    restarts = change.status == "stopped" and resource.kind == "database"
    return max(0.0, hours - DATABASE_RESTART_HOURS) if restarts else 0.0


def _monthly_storage(resource: Resource, new_type: str | None) -> float:
    match resource.kind:
        case "instance":
            return resource.size_gb * prices.VOLUME_GB_MONTH["gp3"]
        case "database":
            return resource.size_gb * prices.DATABASE_GB_MONTH * (2 if resource.multi_az else 1)
        case "snapshot":
            return resource.size_gb * prices.SNAPSHOT_GB_MONTH
        case "volume":
            type = new_type or resource.type or ""
            iops = 0 if new_type else resource.iops or 0
            storage = resource.size_gb * prices.VOLUME_GB_MONTH[type]
            if type == "gp3":
                return storage + max(0, iops - prices.GP3_INCLUDED_IOPS) * prices.GP3_IOPS_MONTH
            return storage + (iops * prices.PROVISIONED_IOPS_MONTH if type in ("io1", "io2") else 0)
    return 0.0


def _hourly(resource: Resource, new_type: str | None) -> float:
    match resource.kind:
        case "instance" | "database":
            return hourly_price(resource, new_type) + _surplus_vcpus(resource, new_type) * prices.SURPLUS_VCPU_HOUR
        case "load_balancer":
            type = resource.type or "alb"
            units = fmean(resource.usage.activity) / 86_400 / prices.BALANCER_UNIT_CONNECTIONS_PER_SECOND[type]
            return prices.BALANCER_HOUR + units * prices.BALANCER_UNIT_HOUR[type]
        case "nat_gateway":
            return prices.NAT_HOUR + fmean(resource.usage.activity) / 1024 / 24 * prices.NAT_GB
        case "address":
            return prices.ADDRESS_HOUR
    return 0.0


def _surplus_vcpus(resource: Resource, new_type: str | None) -> float:
    """Return the mean vCPUs that a burstable machine uses above its baseline. Credits even out within a day."""
    machine = resource.machine(new_type)
    if machine.sustained == 1:
        return 0.0
    vcpus_per_percent = resource.machine().vcpus / 100
    limit = machine.vcpus * machine.sustained / vcpus_per_percent
    days = resource.usage.cpu_mean
    return math.fsum([day - limit for day in days if day > limit]) / len(days) * vcpus_per_percent


def _inherited_gb(resources: Iterable[Resource], changes: Changes) -> float:
    """Return the size of the blocks in deleted snapshots that a later snapshot of the same chain still uses."""
    total = 0.0
    surviving: set[str | None] = set()
    for snapshot in sorted((each for each in resources if each.chain), key=lambda each: each.age_days):
        if changes.get(snapshot.id, UNCHANGED).status != "deleted":
            surviving.add(snapshot.chain)
        elif snapshot.chain in surviving:
            total += snapshot.shared_gb
    return total


def _covered(account: Account, resources: Iterable[Resource], changes: Changes, hours: float) -> float:
    """Return the on-demand charges that reservations replace. A reservation covers the machines that run longest."""
    if not account.reserved:
        return 0.0
    runs = []
    for resource in resources:
        change = changes.get(resource.id, UNCHANGED)
        if (pool := resource.pool(change.type)) in account.reserved:
            runs.append((_running_hours(resource, change, hours), pool, hourly_price(resource, change.type)))
    total = 0.0
    taken: Counter[Pool] = Counter()
    for running, pool, price in sorted(runs, key=lambda run: -run[0]):
        taken[pool] += 1
        if taken[pool] <= account.reserved[pool]:
            total += running * price
    return total
