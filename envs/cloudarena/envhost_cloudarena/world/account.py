"""An AWS account: its resources, their usage, who needs them, and the changes that can be made to them."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import Field

from envhost import Model
from envhost_cloudarena.world.prices import MACHINES, Machine

Kind = Literal["instance", "database", "volume", "snapshot", "image", "load_balancer", "nat_gateway", "address"]
Engine = str

HISTORY_DAYS = 90
RECENT_DAYS = 14
IDLE_CPU = 5.0
IDLE_NETWORK_MB = 5.0
ACTIVITY_UNITS: dict[Kind, str] = {
    "instance": "MB a day",
    "database": "connections",
    "volume": "IOPS",
    "load_balancer": "requests a day",
    "nat_gateway": "MB a day",
}


class Change(Model):
    """What has been done to a resource. `type` is None while it has the type it started with."""

    status: Literal["running", "stopped", "deleted"] = "running"
    type: str | None = None
    snapshot: bool = False


UNCHANGED = Change()
STOPPED = Change(status="stopped")
DELETED = Change(status="deleted")
ARCHIVED = Change(status="deleted", snapshot=True)
Changes = Mapping[str, Change]


class Reservation(Model):
    """`count` machines of one type that are paid for at `usd_per_hour` each, whether they run or not."""

    type: str
    engine: Engine | None = None
    multi_az: bool = False
    count: int = Field(default=1, ge=1, le=10_000)
    usd_per_hour: float = Field(ge=0, le=1000)


Pool = tuple[str, Engine | None, bool]
"""What a reservation must match: type, engine and Multi-AZ."""


class Cluster(Model):
    """Machines that share their CPU load, so that some can go if the others have the vCPUs for it."""

    name: str
    members: tuple[str, ...]
    min_running: int


class Records(Model):
    """The facts from which `with_conclusions` works out a resource's users, its failover load and its data."""

    growth_percent: int = Field(default=0, description="How far its CPU and memory load is planned to grow.")
    standby_for: tuple[str, ...] = Field(default=(), description="The machines whose load it takes if they fail.")
    outside_users: dict[str, int] = Field(default={}, description="For each, the days since it last used the resource.")
    written_days_ago: int | None = Field(default=None, description="Null if it has no data of its own.")
    backup_days_ago: int | None = Field(default=None, description="Null if it has never been backed up.")


NO_RECORDS = Records()


@dataclass(frozen=True, slots=True)
class Usage:
    """Daily values, oldest first. A series is empty if it was not measured.

    CPU and memory are percentages of the resource's original type. The median and the 99.5th percentile are computed
    from the five-minute samples of the last 14 days.
    """

    cpu_mean: Sequence[float] = ()
    cpu_peak: Sequence[float] = ()
    memory_peak: Sequence[float] = ()
    activity: Sequence[float] = ()
    cpu_median: float | None = None
    cpu_p995: float | None = None


@dataclass(frozen=True, slots=True)
class Resource:
    """A resource before any change. The README's table of fleet fields explains most of the fields.

    Attributes:
        failover: The CPU and memory percentages that a standby carries when its primary fails.
        offered: The types that a machine can be resized to, if they differ from the standard list.
    """

    id: str
    kind: Kind
    name: str = ""
    type: str | None = None
    engine: Engine | None = None
    multi_az: bool = False
    size_gb: float = 0
    iops: int | None = None
    attached_to: str | None = None
    replica_of: str | None = None
    autoscaling_group: str | None = None
    chain: str | None = None
    shared_gb: float = 0
    age_days: int = 0
    tags: Mapping[str, str] = field(default_factory=dict)
    usage: Usage = Usage()
    used_by: tuple[str, ...] = ()
    holds_data: bool = False
    failover: tuple[float, float] | None = None
    records: Records = NO_RECORDS
    offered: Mapping[str, Machine] | None = None

    @property
    def is_machine(self) -> bool:
        return self.kind in ("instance", "database")

    @property
    def types(self) -> Mapping[str, Machine]:
        """The machines for this resource's engine, cheapest first."""
        return self.offered or MACHINES[self.engine]

    @property
    def growth(self) -> float:
        """The future load, as a multiple of the past load."""
        return 1 + self.records.growth_percent / 100

    def machine(self, type: str | None = None) -> Machine:
        """Return the specification of `type` for this resource's engine.

        The default is the resource's original type.
        """
        return self.types[type or self.type or ""]

    def pool(self, type: str | None = None) -> Pool:
        return (type or self.type or "", self.engine, self.multi_az)

    def is_busy(self, cpu_peak: float, activity: float) -> bool:
        """Whether a day with these figures shows that something uses the resource."""
        return cpu_peak >= IDLE_CPU or (activity >= IDLE_NETWORK_MB if self.kind == "instance" else activity > 0)

    @property
    def in_use(self) -> bool:
        """Whether it was busy on any day of its history."""
        return self.is_busy(max(self.usage.cpu_peak, default=0), max(self.usage.activity, default=0))


@dataclass(frozen=True, slots=True)
class Need:
    """Why a resource is needed: the nearest busy `user` that relies on it, `hops` away.

    At 0 hops, it is busy itself.
    """

    user: str
    hops: int


class Account:
    """An account's resources, in review order. A dependency `(a, b)` means that a relies on b.

    `prices` lists the available types, cheapest first, if they differ from the standard list.
    """

    def __init__(
        self,
        resources: Iterable[Resource],
        dependencies: Iterable[tuple[str, str]] = (),
        reservations: Iterable[Reservation] = (),
        clusters: Iterable[Cluster] = (),
        prices: Iterable[Machine] = (),
    ) -> None:
        # Attached resources come last, because they can be deleted only after their holders.
        ordered = sorted(resources, key=lambda resource: resource.attached_to is not None)
        self.resources = {resource.id: resource for resource in ordered}
        self.reservations = tuple(reservations)
        self.clusters = tuple(clusters)
        self.cluster_of = {member: cluster for cluster in self.clusters for member in cluster.members}
        self.prices = tuple(prices)
        implied = [(each.attached_to, each.id) for each in ordered if each.attached_to]
        implied += [(each.id, each.replica_of) for each in ordered if each.replica_of]
        self.dependencies = tuple(dict.fromkeys([*dependencies, *implied]))
        self.reserved: dict[Pool, int] = {}
        for each in self.reservations:
            pool = (each.type, each.engine, each.multi_az)
            self.reserved[pool] = self.reserved.get(pool, 0) + each.count
        self.needs = self._find_needs()

    def _find_needs(self) -> dict[str, Need]:
        relies_on: dict[str, list[str]] = {}
        for dependent, dependency in self.dependencies:
            relies_on.setdefault(dependent, []).append(dependency)
        needs = {each.id: Need(each.id, 0) for each in self.resources.values() if each.in_use}
        for each in self.resources.values():
            if each.used_by:
                needs.setdefault(each.id, Need(each.used_by[0], 1))
        queue = deque(needs)
        while queue:
            dependent = queue.popleft()
            for dependency in relies_on.get(dependent, ()):
                if dependency not in needs:
                    needs[dependency] = Need(needs[dependent].user, needs[dependent].hops + 1)
                    queue.append(dependency)
        # A cluster can take over a member's load, so a member is needed only if something relies on it directly.
        alone = {each: need for each, need in needs.items() if each not in self.cluster_of}
        for member in self.cluster_of:
            users = [each for each in needs if member in relies_on.get(each, ())]
            if user := next(iter((*self.resources[member].used_by, *users)), None):
                alone[member] = Need(user, 1)
        return alone


def failover_load(standby: Resource, primary: Resource) -> tuple[float, float]:
    """The primary's highest CPU and memory, as percentages of the standby."""
    theirs, ours = primary.machine(), standby.machine()
    cpu = max(primary.usage.cpu_peak) * theirs.vcpus / ours.vcpus
    memory = max(primary.usage.memory_peak, default=0) * theirs.memory_gib / ours.memory_gib
    return cpu * primary.growth, memory * primary.growth


def with_derived_fields(resources: Iterable[Resource]) -> list[Resource]:
    """Return the resources with `used_by`, `holds_data` and `failover` computed from their `records`."""
    by_id = {each.id: each for each in resources}

    def derived(resource: Resource) -> Resource:
        records = resource.records
        written, backup = records.written_days_ago, records.backup_days_ago
        loads = [failover_load(resource, by_id[each]) for each in records.standby_for]
        return replace(
            resource,
            used_by=tuple(name for name, days in records.outside_users.items() if days <= HISTORY_DAYS),
            holds_data=written is not None and (backup is None or backup > written),
            failover=(math.fsum(cpu for cpu, _ in loads), math.fsum(memory for _, memory in loads)) if loads else None,
        )

    return [derived(each) for each in by_id.values()]
