"""A builder for generated accounts.

This module samples everything that is visible without a check: type, size, name, age and the last 14 days of usage. It
samples them in the same way for resources that are safe to cut and for those that are not. `standard.situations` then
adds the facts that only a check reveals.
"""

from dataclasses import replace
from random import Random
from typing import Any, Literal

from envhost_cloudarena.accounts import traces
from envhost_cloudarena.world.account import Account, Engine, Kind, Reservation, Resource, Usage

MachineKind = Literal["instance", "database"]
LoadPattern = Literal["idle", "light", "busy", "short_of_memory", "spiky"]

RESERVED_SHARE = 0.63
"""A reservation's price as a share of on demand. It is an assumption, and no saving depends on it."""

_PREFIXES: dict[Kind, str] = {
    "instance": "i",
    "database": "db",
    "volume": "vol",
    "snapshot": "snap",
    "image": "ami",
    "load_balancer": "lb",
    "nat_gateway": "nat",
    "address": "eip",
}
_FAMILIES = {
    "instance": ("m6a", "m6a", "m7g", "c5", "c6i", "c7g", "r5", "r6i", "r6g"),
    "database": ("db.r5", "db.r6g"),
}
# Another family is cheaper than these at most loads, so a machine that should need no change never uses one.
_EXPENSIVE_FAMILIES = {"instance": ("m5", "m6i", "t3"), "database": ("db.m5", "db.m6g")}
_SIZES = {"instance": ("2xlarge", "4xlarge"), "database": ("xlarge", "2xlarge")}
_ENGINES: tuple[Engine, ...] = ("mysql", "postgres")
_TEAMS = ("billing", "search", "orders", "ledger", "media", "auth", "catalog", "reports", "mail", "risk", "geo", "crm")
_ROLES = ("api", "app", "worker", "store", "sync", "etl", "edge", "jobs", "core", "main", "legacy", "test", "batch")


class Draft:
    """Collects the resources, dependencies and reservations of an account while it is generated.

    `traps` maps a resource's id to the name of its trap. With `equal_savings`, every machine offers about the same
    saving, so that one lucky guess cannot win a small account.
    """

    def __init__(self, rng: Random, equal_savings: bool = False) -> None:
        self.rng = rng
        self.equal_savings = equal_savings
        self.resources: dict[str, Resource] = {}
        self.dependencies: list[tuple[str, str]] = []
        self.reservations: list[Reservation] = []
        self.services: list[Resource] = []
        self.traps: dict[str, str] = {}

    def name(self) -> str:
        return f"{self.rng.choice(_TEAMS)}-{self.rng.choice(_ROLES)}"

    def new_id(self, kind: Kind) -> str:
        while (found := f"{_PREFIXES[kind]}-{self.rng.getrandbits(32):08x}") in self.resources:
            pass
        return found

    def add(self, kind: Kind, **fields: Any) -> Resource:
        fields.setdefault("age_days", self.rng.randint(100, 1500))
        resource = Resource(self.new_id(kind), kind, self.name(), **fields)
        self.resources[resource.id] = resource
        return resource

    def amend(self, resource: Resource, trap: str | None = None, **fields: Any) -> Resource:
        resource = self.resources[resource.id] = replace(resource, **fields)
        if trap:
            self.traps[resource.id] = trap
        return resource

    def machine(self, pattern: LoadPattern, kind: MachineKind | None = None, twin: Resource | None = None) -> Resource:
        """Add an instance or database whose last 14 days follow `pattern`. If `twin` is given, use its type."""
        rng = self.rng
        kind = kind or ("database" if rng.random() < 0.25 else "instance")
        peers = [each for each in self.services if each.kind == kind]
        # A standby has its primary's type. Other idle machines often do too, so that the type does not reveal it.
        if twin is None and pattern == "idle" and peers and rng.random() < 0.3:
            twin = rng.choice(peers)
        type, engine = (twin.type, twin.engine) if twin else self._type(kind, pattern)
        size_gb = rng.randrange(50, 400, 10) if kind == "database" else rng.choice((8, 20, 30, 50, 100, 200))
        return self.add(kind, type=type, engine=engine, size_gb=size_gb, usage=self._usage(kind, pattern))

    def activity(self, kind: Kind) -> float:
        """Sample the activity of a busy day."""
        low, high = {"database": (10, 400), "volume": (100, 2500), "load_balancer": (1e4, 3e6)}.get(kind, (60, 40_000))
        return self.rng.uniform(low, high)

    def volume(self, iops: float = 0, attached_to: str | None = None) -> Resource:
        type = self.rng.choice(("gp2", "gp2", "gp3", "io1"))
        return self.add(
            "volume",
            type=type,
            size_gb=self.rng.randrange(500, 2500, 50),
            iops=self.rng.randrange(3000, 4500, 500) if type == "io1" else None,
            attached_to=attached_to,
            usage=traces.traffic(self.rng, iops),
        )

    def gateway(self, kind: Literal["load_balancer", "nat_gateway"], busy: bool) -> Resource:
        usage = traces.traffic(self.rng, self.activity(kind) if busy else 0)
        return self.add(kind, type="alb" if kind == "load_balancer" else None, usage=usage)

    def account(self) -> Account:
        """Return the finished account, shuffled and tagged. The tags correlate only weakly with what is needed."""
        needs = Account(self.resources.values(), self.dependencies).needs
        resources = [replace(each, tags=self._tags(each.id in needs)) for each in self.resources.values()]
        self.rng.shuffle(resources)
        return Account(resources, self.dependencies, self.reservations)

    def _type(self, kind: MachineKind, pattern: LoadPattern) -> tuple[str, Engine | None]:
        rng = self.rng
        expensive = pattern != "busy" and rng.random() < 0.2
        family = rng.choice((_EXPENSIVE_FAMILIES if expensive else _FAMILIES)[kind])
        small, large = _SIZES[kind]
        size = (large if pattern == "light" else small) if self.equal_savings else rng.choice((small, large))
        return f"{family}.{small if family == 't3' else size}", rng.choice(_ENGINES) if kind == "database" else None

    def _usage(self, kind: MachineKind, pattern: LoadPattern) -> Usage:
        rng, between = self.rng, self.rng.uniform
        match pattern:
            case "idle":
                return traces.idle(rng, between(12, 40), between(0.5, 4) if kind == "instance" else 0)
            case "light":
                return traces.steady(rng, between(24, 43), between(25, 43), self.activity(kind))
            case "short_of_memory":
                return traces.steady(rng, between(24, 43), between(70, 89), self.activity(kind))
            case "spiky":
                return traces.spiky(rng, between(50, 80), self.activity(kind))
        return traces.steady(rng, between(76, 99), between(55, 88), self.activity(kind))

    def _tags(self, needed: bool) -> dict[str, str]:
        rng = self.rng
        tags = {"env": rng.choice(("prod", "prod", "staging", "dev"))}
        status = rng.choices(("deprecated", "critical", None), (28, 32, 40) if needed else (32, 28, 40))[0]
        return {**tags, "status": status} if status else tags
