"""Validates a user's fleet and converts it to an `Account`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import NoReturn

from envhost import InvalidOptions
from envhost_cloudarena.accounts.fleet.format import Fleet, FleetResource, Price
from envhost_cloudarena.accounts.fleet.offers import is_known, nearest_types, offers
from envhost_cloudarena.accounts.fleet.series import Days
from envhost_cloudarena.world import prices
from envhost_cloudarena.world.account import Account, Kind, Records, Reservation, Resource, Usage, failover_load

_MAX_ACTIVITY = 1e15
_MB = 2**20

# The fields that apply to only some kinds of resource.
_FIELD_KINDS: dict[str, tuple[Kind, ...]] = {
    "type": ("instance", "database", "volume", "load_balancer"),
    "engine": ("database",),
    "multi_az": ("database",),
    "replica_of": ("database",),
    "size_gb": ("instance", "database", "volume", "snapshot"),
    "iops": ("volume",),
    "attached_to": ("volume", "address", "snapshot"),
    "autoscaling_group": ("instance",),
    "standby_for": ("instance", "database"),
    "chain": ("snapshot",),
    "shared_gb": ("snapshot",),
    "holds_data": ("instance", "database", "volume", "snapshot"),
}
# For each kind that can be attached, the kinds that it can be attached to.
_HOLDERS: dict[Kind, tuple[Kind, ...]] = {
    "volume": ("instance",),
    "address": ("instance", "nat_gateway", "load_balancer"),
    "snapshot": ("image",),
}
# The series that a kind must have, and those that it may have.
_SERIES: dict[Kind, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "instance": (("cpu",), ("memory", "activity")),
    "database": (("cpu",), ("memory", "activity")),
    "volume": ((), ("activity",)),
    "load_balancer": (("activity",), ()),
    "nat_gateway": (("activity",), ()),
}


def account_of(fleet: Fleet) -> Account:
    """Convert a fleet. Raises `InvalidOptions`, with the resource's id, if it is impossible or lacks required data."""
    specs = {each.id: each for each in fleet.resources}
    ids = Counter(each.id for each in fleet.resources)
    ages = Counter((each.chain, each.age_days) for each in fleet.resources)
    for spec in fleet.resources:
        if ids[spec.id] > 1:
            _refuse(spec, "another resource has the same id")
        if spec.chain and ages[spec.chain, spec.age_days] > 1:
            _refuse(spec, f"each snapshot of chain {spec.chain!r} needs its own age_days, which orders them")
        _check_fields(spec)
        _check_type(spec, fleet.prices)
        _check_links(spec, specs)
    for pair in fleet.dependencies:
        if missing := [each for each in pair if each not in specs]:
            message = f"{pair[0]!r} depends on {pair[1]!r}, but there is no resource {missing[0]!r}"
            raise InvalidOptions("fleet.dependencies", message)
        if pair[0] == pair[1]:
            raise InvalidOptions("fleet.dependencies", f"{pair[0]!r} depends on itself")
    for each in fleet.reservations:
        if not is_known(each.engine, each.type, fleet.prices) or (each.multi_az and not each.engine):
            message = (
                f"{each.type!r} is not a known type, and has no price in fleet.prices; "
                "a database's needs its engine, and only that can be multi_az"
            )
            raise InvalidOptions("fleet.reservations", message)
    reservations = [Reservation(**each.model_dump()) for each in fleet.reservations]
    machines = [each for each in fleet.resources if each.kind in ("instance", "database")]
    named = [(each.engine, each.type or "") for each in machines] + [(each.engine, each.type) for each in reservations]
    on_offer = offers(named, fleet.prices)
    resources = {spec.id: _resource(spec, on_offer) for spec in fleet.resources}
    dependencies = list(fleet.dependencies)
    for spec in fleet.resources:
        if spec.standby_for:
            load = failover_load(resources[spec.id], resources[spec.standby_for])
            resources[spec.id] = replace(resources[spec.id], failover=load)
            dependencies.append((spec.standby_for, spec.id))
    return Account(resources.values(), dependencies, reservations, prices=on_offer)


def _refuse(spec: FleetResource, problem: str) -> NoReturn:
    raise InvalidOptions("fleet.resources", f"resource {spec.id!r}: {problem}")


def _check_fields(spec: FleetResource) -> None:
    for name, kinds in _FIELD_KINDS.items():
        if getattr(spec, name) and spec.kind not in kinds:
            _refuse(spec, f"{name} does not apply to kind {spec.kind}")
    if spec.kind == "database" and spec.engine is None:
        _refuse(spec, "a database needs its engine, such as mysql or postgres")
    if spec.kind in ("database", "volume", "snapshot") and "size_gb" not in spec.model_fields_set:
        _refuse(spec, f"a {spec.kind} needs size_gb")
    if spec.shared_gb > spec.size_gb:
        _refuse(spec, "shared_gb cannot be more than size_gb")
    if spec.type in ("io1", "io2") and not spec.iops:
        _refuse(spec, f"an {spec.type} volume needs iops, which it is billed for")


def _check_type(spec: FleetResource, own_prices: Sequence[Price]) -> None:
    type, remedy = spec.type or "", ""
    if spec.kind in ("instance", "database"):
        if is_known(spec.engine, type, own_prices):
            return
        nearest = nearest_types(spec.engine, type)
        remedy = "; for any other, give its price in fleet.prices"
        if not nearest:
            _refuse(spec, f"no prices are known for the engine {spec.engine!r}; give that of {type!r} in fleet.prices")
    else:
        known = [*(prices.VOLUME_GB_MONTH if spec.kind == "volume" else prices.BALANCER_UNIT_HOUR)]
        if type in known or (spec.kind != "volume" and not type):
            return
        nearest = get_close_matches(type.lower(), known, cutoff=0)
    problem = f"unknown {spec.kind} type {type!r}" if type else "type is missing"
    _refuse(spec, f"{problem}; known types include {', '.join(nearest)}{remedy}")


def _check_links(spec: FleetResource, specs: dict[str, FleetResource]) -> None:
    links = {"attached_to": _HOLDERS.get(spec.kind, ()), "replica_of": (spec.kind,), "standby_for": (spec.kind,)}
    for name, kinds in links.items():
        other = getattr(spec, name)
        if other and (other == spec.id or other not in specs or specs[other].kind not in kinds):
            _refuse(spec, f"{name} is {other!r}, but the fleet has no other {' or '.join(kinds)} with that id")


def _resource(spec: FleetResource, on_offer: Sequence[prices.Machine]) -> Resource:
    fields = spec.model_dump(exclude={"usage", "standby_for", "used_by"})
    records = Records(
        standby_for=(spec.standby_for,) if spec.standby_for else (),
        outside_users=dict.fromkeys(spec.used_by, 0),
        written_days_ago=0 if spec.holds_data else None,
    )
    offered = prices.by_name(on_offer, spec.engine)
    return Resource(**fields, used_by=tuple(spec.used_by), usage=_usage(spec), records=records, offered=offered)


def _usage(spec: FleetResource) -> Usage:
    required, optional = _SERIES.get(spec.kind, ((), ()))
    days = {}
    for name in ("cpu", "memory", "activity"):
        samples = getattr(spec.usage, name)
        if samples is None:
            if name in required:
                _refuse(spec, f"usage.{name} is missing, and without it the {spec.kind} would pass for idle")
        elif name not in required + optional:
            _refuse(spec, f"usage.{name} does not apply to kind {spec.kind}")
        else:
            try:
                days[name] = Days(samples, spec.usage.interval_minutes, _MAX_ACTIVITY if name == "activity" else 100)
            except ValueError as problem:
                _refuse(spec, f"usage.{name} {problem}")
    cpu, memory, activity = days.get("cpu"), days.get("memory"), days.get("activity")
    return Usage(
        cpu_mean=cpu.means() if cpu else (),
        cpu_peak=cpu.peaks() if cpu else (),
        memory_peak=memory.peaks() if memory else (),
        activity=_activity(spec.kind, activity) if activity else (),
        cpu_median=cpu.percentile(50) if cpu else None,
        cpu_p995=cpu.percentile(99.5) if cpu else None,
    )


def _activity(kind: Kind, days: Days) -> list[float]:
    if kind in ("database", "volume"):
        return days.peaks()
    return days.totals() if kind == "load_balancer" else days.totals(_MB)
