"""A builder for `expert` accounts.

A resource's visible properties are sampled first: type, size, name and the last 14 days of usage. Then it receives
twists, which are hidden facts that only a check reveals. Twists depend only on the resource's kind and load, so the
visible properties do not reveal whether a cut is safe.
"""

from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any, Literal

from envhost_cloudarena.accounts import traces
from envhost_cloudarena.accounts.draft import RESERVED_SHARE, Draft, MachineKind
from envhost_cloudarena.accounts.expert.vocabulary import HELD_OUT, STANDARD
from envhost_cloudarena.world.account import Account, Cluster, Kind, Reservation, Resource, Usage, with_derived_fields
from envhost_cloudarena.world.families import family
from envhost_cloudarena.world.prices import by_name

Load = Literal["idle", "low", "high"]
Twists = dict[Callable[["ExpertDraft", Resource], None], float]
"""Functions that each add one hidden fact to a resource, with their sampling weights."""

MAX_GENERATED_LOAD = 88.0
"""The highest load of a generated machine, including growth. It ensures that an unchanged account is safe."""
_SIZES = {2: "large", 4: "xlarge", 8: "2xlarge", 16: "4xlarge", 32: "8xlarge", 48: "12xlarge", 64: "16xlarge"}
_PEAKS = {"low": (14, 44), "high": (48, 80)}
_TWIST_COUNTS = {False: (10, 90, 0), True: (10, 50, 40)}
"""The weights of zero, one and two twists on a resource, by whether the split is held out."""


class ExpertDraft(Draft):
    """Builds an `expert` account. `templates` and `twists` record which ones were used."""

    def __init__(self, rng: Random, held_out: bool) -> None:
        super().__init__(rng)
        self.held_out = held_out
        self.words = HELD_OUT if held_out else STANDARD
        self.engine = rng.choice(("mysql", "postgres"))
        ec2, rds = rng.choice(self.words.generations), rng.choice(self.words.database_generations)
        self.families = {
            "instance": [f"{each}{ec2}" for each in "cmr"],
            "database": [f"db.{each}{rds}" for each in "mr"],
        }
        machines = [each for name in self.families["instance"] for each in family(None, name)]
        machines += [each for name in self.families["database"] for each in family(self.engine, name)]
        offered = [each for each in machines if each.name.rpartition(".")[2] in _SIZES.values()]
        smallest = (replace(each, one_size_down=None) if each.vcpus == min(_SIZES) else each for each in offered)
        self.prices = sorted(smallest, key=lambda each: each.usd_per_hour)
        self.clusters: list[Cluster] = []
        self.templates: list[str] = []
        self.twists: dict[str, tuple[str, ...]] = {}

    def name(self) -> str:
        return f"{self.rng.choice(self.words.teams)}-{self.rng.choice(self.words.roles)}"

    def type(self, *vcpus: int, kind: MachineKind = "instance", families: str = "cmr") -> str:
        """Sample a type with one of these vCPU counts, from a family that starts with one of the letters `families`."""
        names = [each for each in self.families[kind] if each.removeprefix("db.")[0] in families]
        return f"{self.rng.choice(names)}.{_SIZES[self.rng.choice(vcpus)]}"

    def host(self, type: str, load: Load, **fields: Any) -> Resource:
        """Add an instance or database with the given load in its last 14 days."""
        rng = self.rng
        engine = self.engine if type.startswith("db.") else None
        kind: Kind = "database" if engine else "instance"
        return self.add(
            kind,
            type=type,
            engine=engine,
            size_gb=rng.randrange(50, 400, 10) if engine else rng.choice((20, 30, 50, 100, 200)),
            usage=self._load(kind, load),
            offered=by_name(self.prices, engine),
            **fields,
        )

    def reserve(self, type: str) -> None:
        engine = self.engine if type.startswith("db.") else None
        price = round(by_name(self.prices, engine)[type].usd_per_hour * RESERVED_SHARE, 4)
        self.reservations.append(Reservation(type=type, engine=engine, usd_per_hour=price))

    def cluster(self, members: list[Resource], min_running: int) -> None:
        name = f"{self.name()}-{len(self.clusters) + 1}"
        self.clusters.append(Cluster(name=name, members=tuple(each.id for each in members), min_running=min_running))

    def twist(self, resource: Resource, twists: Twists) -> Resource:
        """Apply up to two randomly chosen twists to the resource, in the order in which they are listed."""
        left = dict(twists)
        count = self.rng.choices((0, 1, 2), _TWIST_COUNTS[self.held_out])[0]
        for _ in range(min(count, len(left))):
            del left[self.rng.choices(list(left), list(left.values()))[0]]
        chosen = [each for each in twists if each not in left]
        for each in chosen:
            each(self, self.resources[resource.id])
        self.twists[resource.id] = tuple(each.__name__ for each in chosen)
        return self.resources[resource.id]

    def record(self, resource: Resource, **facts: Any) -> None:
        current = self.resources[resource.id]
        self.amend(current, records=current.records.model_copy(update=facts))

    def account(self) -> Account:
        """Return the finished account, shuffled. Its tags are random and carry no information."""
        resources = [
            replace(each, tags={key: self.rng.choice(values) for key, values in self.words.tags.items()})
            for each in with_derived_fields(self.resources.values())
        ]
        self.rng.shuffle(resources)
        order = [each.id for each in resources]
        clusters = [
            each.model_copy(update={"members": tuple(sorted(each.members, key=order.index))}) for each in self.clusters
        ]
        return Account(resources, self.dependencies, self.reservations, clusters, self.prices)

    def _load(self, kind: Kind, load: Load) -> Usage:
        between = self.rng.uniform
        if load == "idle":
            return traces.idle(self.rng, between(12, 40), between(0.5, 4) if kind == "instance" else 0)
        return traces.steady(self.rng, between(*_PEAKS[load]), between(*_PEAKS[load]), self.activity(kind))
