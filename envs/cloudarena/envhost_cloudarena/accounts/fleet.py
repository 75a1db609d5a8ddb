"""`options.fleet`: a user's own account, its format, and the checks that turn it into an `Account`."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from difflib import get_close_matches
from typing import Annotated, Any, NoReturn, Self

from pydantic import Discriminator, Field, ModelWrapValidatorHandler, Tag, ValidationError, model_validator

from envhost import InvalidOptions, Model
from envhost_cloudarena.accounts.series import Days
from envhost_cloudarena.world import prices
from envhost_cloudarena.world.account import Account, Engine, Kind, Reservation, Resource, Usage, failover_load

MAX_RESOURCES = 500
_MAX_ACTIVITY = 1e15
_MB = 2**20

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^\S(.*\S)?$")]


def _form(series: Any) -> str:
    return "pairs" if isinstance(series, list | tuple) and series and isinstance(series[0], list | tuple) else "values"


Series = Annotated[
    Annotated[list[float | None], Tag("values")] | Annotated[list[tuple[datetime, float | None]], Tag("pairs")],
    Discriminator(_form),
]

# The fields that suit only some kinds, and the kinds to which each kind can be attached.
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


class FleetUsage(Model):
    """Each series is evenly spaced values, oldest first, or [timestamp, value] pairs. null is a gap."""

    interval_minutes: float = Field(default=5, ge=1 / 60, le=1440, description="Between values with no timestamps.")
    cpu: Series | None = Field(default=None, description="Percent.")
    memory: Series | None = Field(default=None, description="Percent.")
    activity: Series | None = Field(default=None, description="Network bytes, connections, IOPS or requests, by kind.")


class FleetResource(Model):
    """One of the user's resources."""

    id: Name
    kind: Kind
    name: str = Field(default="", max_length=200)
    type: Name | None = None
    engine: Engine | None = None
    multi_az: bool = False
    size_gb: float = Field(default=0, ge=0, le=1e6)
    iops: int | None = Field(default=None, ge=0, le=1_000_000)
    attached_to: Name | None = None
    replica_of: Name | None = None
    standby_for: Name | None = None
    autoscaling_group: Name | None = None
    chain: Name | None = None
    shared_gb: float = Field(default=0, ge=0)
    age_days: int = Field(default=0, ge=0, le=100_000)
    tags: dict[Name, Annotated[str, Field(max_length=256)]] = Field(default={}, max_length=50)
    used_by: list[Name] = Field(default=[], max_length=50)
    holds_data: bool = False
    usage: FleetUsage = FleetUsage()

    @model_validator(mode="wrap")
    @classmethod
    def _name_the_resource(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(data)
        except ValidationError as error:
            if not isinstance(data, dict) or "id" not in data:
                raise
            first = error.errors()[0]
            raise ValueError(f"resource {data['id']!r}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


class Fleet(Model):
    """An account. A dependency [a, b] says that a relies on b."""

    resources: list[FleetResource] = Field(min_length=1, max_length=MAX_RESOURCES)
    dependencies: list[tuple[Name, Name]] = Field(default=[], max_length=20 * MAX_RESOURCES)
    reservations: list[Reservation] = Field(default=[], max_length=100)


class Options(Model):
    """What a reset may ask for."""

    fleet: Fleet | None = Field(default=None, description="Your own account, in place of a generated one.")


def account_of(fleet: Fleet) -> Account:
    """Raises `InvalidOptions`, naming the resource, for a fleet that AWS could not have or that cannot be judged."""
    specs = {each.id: each for each in fleet.resources}
    ids = Counter(each.id for each in fleet.resources)
    ages = Counter((each.chain, each.age_days) for each in fleet.resources)
    for spec in fleet.resources:
        if ids[spec.id] > 1:
            _refuse(spec, "another resource has the same id")
        if spec.chain and ages[spec.chain, spec.age_days] > 1:
            _refuse(spec, f"each snapshot of chain {spec.chain!r} needs its own age_days, which orders them")
        _check_fields(spec)
        _check_links(spec, specs)
    for pair in fleet.dependencies:
        if missing := [each for each in pair if each not in specs]:
            message = f"{pair[0]!r} depends on {pair[1]!r}, but there is no resource {missing[0]!r}"
            raise InvalidOptions("fleet.dependencies", message)
        if pair[0] == pair[1]:
            raise InvalidOptions("fleet.dependencies", f"{pair[0]!r} depends on itself")
    for each in fleet.reservations:
        if each.type not in prices.MACHINES[each.engine] or (each.multi_az and not each.engine):
            message = f"{each.type!r} is not a known type; a database's needs its engine, and only that can be multi_az"
            raise InvalidOptions("fleet.reservations", message)
    resources = {spec.id: _resource(spec) for spec in fleet.resources}
    dependencies = list(fleet.dependencies)
    for spec in fleet.resources:
        if spec.standby_for:
            load = failover_load(resources[spec.id], resources[spec.standby_for])
            resources[spec.id] = replace(resources[spec.id], failover=load)
            dependencies.append((spec.standby_for, spec.id))
    return Account(resources.values(), dependencies, fleet.reservations)


def _refuse(spec: FleetResource, problem: str) -> NoReturn:
    raise InvalidOptions("fleet.resources", f"resource {spec.id!r}: {problem}")


def _check_fields(spec: FleetResource) -> None:
    for name, kinds in _FIELD_KINDS.items():
        if getattr(spec, name) and spec.kind not in kinds:
            _refuse(spec, f"{name} does not apply to kind {spec.kind}")
    if spec.kind == "database" and spec.engine is None:
        _refuse(spec, "a database needs its engine, mysql or postgres")
    if spec.kind in ("database", "volume", "snapshot") and "size_gb" not in spec.model_fields_set:
        _refuse(spec, f"a {spec.kind} needs size_gb")
    if spec.shared_gb > spec.size_gb:
        _refuse(spec, "shared_gb cannot be more than size_gb")
    machines = [*prices.MACHINES[spec.engine]]
    types = {"instance": machines, "database": machines, "volume": [*prices.VOLUME_GB_MONTH]}
    known = [*prices.BALANCER_UNIT_HOUR] if spec.kind == "load_balancer" and spec.type else types.get(spec.kind)
    if known and spec.type not in known:
        nearest = ", ".join(get_close_matches((spec.type or "").lower(), known, cutoff=0))
        problem = f"unknown {spec.kind} type {spec.type!r}" if spec.type else "type is missing"
        _refuse(spec, f"{problem}; known types include {nearest}")
    if spec.type in ("io1", "io2") and not spec.iops:
        _refuse(spec, f"an {spec.type} volume needs iops, which it is billed for")


def _check_links(spec: FleetResource, specs: dict[str, FleetResource]) -> None:
    links = {"attached_to": _HOLDERS.get(spec.kind, ()), "replica_of": (spec.kind,), "standby_for": (spec.kind,)}
    for name, kinds in links.items():
        other = getattr(spec, name)
        if other and (other == spec.id or other not in specs or specs[other].kind not in kinds):
            _refuse(spec, f"{name} is {other!r}, but the fleet has no other {' or '.join(kinds)} with that id")


def _resource(spec: FleetResource) -> Resource:
    fields = spec.model_dump(exclude={"usage", "standby_for", "used_by"})
    return Resource(**fields, used_by=tuple(spec.used_by), usage=_usage(spec))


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
