"""AWS's on-demand prices in US dollars for us-east-1, and its standard machines. Not checked against live AWS.

Sources, all public: EC2 from aws/karpenter-provider-aws (20 July 2026), RDS instances from bytebase/dbcost
(10 March 2023), the rest from infracost/infracost (21 August 2026). Billing rules follow AWS's user guides (June 2023).
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

HOURS_PER_MONTH = 730

VOLUME_GB_MONTH = {"gp2": 0.10, "gp3": 0.08, "io1": 0.125, "io2": 0.125, "st1": 0.045, "sc1": 0.015, "standard": 0.05}
GP3_INCLUDED_IOPS = 3000
GP3_IOPS_MONTH = 0.005
PROVISIONED_IOPS_MONTH = 0.065
SNAPSHOT_GB_MONTH = 0.05
DATABASE_GB_MONTH = 0.115
DATABASE_SNAPSHOT_GB_MONTH = 0.095
ADDRESS_HOUR = 0.005
NAT_HOUR = 0.045
NAT_GB = 0.045
BALANCER_HOUR = 0.0225
BALANCER_UNIT_HOUR = {"alb": 0.008, "nlb": 0.006}
BALANCER_UNIT_CONNECTIONS_PER_SECOND = {"alb": 25, "nlb": 800}
SURPLUS_VCPU_HOUR = 0.05

_SIZES = ("nano", "micro", "small", "medium", "large", "xlarge", "2xlarge", "4xlarge", "8xlarge", "16xlarge")
_VCPUS = dict(zip(_SIZES, (2, 2, 2, 2, 2, 4, 8, 16, 32, 64), strict=True))
_SUSTAINED = {"nano": 0.05, "micro": 0.10, "small": 0.20, "medium": 0.20, "large": 0.30}
_SUSTAINED_FROM_XLARGE = 0.40

# A family's smallest size, that size's memory in GiB, and the hourly price of each size from the smallest up.
# The memory doubles with each size.
_Family = tuple[str, float, tuple[float | None, ...]]
_EC2: dict[str, _Family] = {
    "c5": ("large", 4, (0.085, 0.17, 0.34, 0.68)),
    "c6i": ("large", 4, (0.085, 0.17, 0.34, 0.68)),
    "c7g": ("large", 4, (0.0725, 0.145, 0.29, 0.58)),
    "g4dn": ("xlarge", 16, (0.526,)),
    "g5": ("4xlarge", 64, (1.624,)),
    "i3": ("large", 15.25, (0.156,)),
    "m4": ("large", 8, (0.1, 0.2)),
    "m5": ("large", 8, (0.096, 0.192, 0.384, 0.768, 1.536, 3.072)),
    "m6a": ("large", 8, (0.0864, 0.1728, 0.3456, 0.6912)),
    "m6i": ("large", 8, (0.096, 0.192, 0.384, 0.768)),
    "m7g": ("large", 8, (0.0816, 0.1632, 0.3264, 0.6528)),
    "r5": ("large", 16, (0.126, 0.252, 0.504, 1.008)),
    "r6g": ("large", 16, (0.1008, 0.2016, 0.4032, 0.8064)),
    "r6i": ("large", 16, (0.126, 0.252, 0.504, 1.008)),
    "t2": ("micro", 1, (0.0116, None, 0.0464)),
    "t3": ("nano", 0.5, (0.0052, 0.0104, 0.0208, 0.0416, 0.0832, 0.1664, 0.3328)),
    "t4g": ("micro", 1, (0.0084, 0.0168, 0.0336, 0.0672, 0.1344, 0.2688)),
}
_MYSQL: dict[str, _Family] = {
    "db.m5": ("large", 8, (0.171, 0.342, 0.684, 1.368)),
    "db.m6g": ("large", 8, (0.152, 0.304, 0.608, 1.216)),
    "db.r5": ("large", 16, (0.24, 0.48, 0.96, 1.92)),
    "db.r6g": ("large", 16, (0.215, 0.43, 0.859, 1.718)),
    "db.t3": ("micro", 1, (0.017, 0.034, 0.068, 0.136, 0.272)),
    "db.t4g": ("micro", 1, (0.016, 0.032, 0.065, 0.129, 0.258)),
}
_POSTGRES: dict[str, _Family] = {
    "db.m5": ("large", 8, (0.178, 0.356, 0.712, 1.424)),
    "db.m6g": ("large", 8, (0.159, 0.318, 0.636, 1.272)),
    "db.r5": ("large", 16, (0.25, 0.5, 1.0, 2.0)),
    "db.r6g": ("large", 16, (0.225, 0.45, 0.899, 1.798)),
    "db.t3": ("micro", 1, (0.018, 0.036, 0.072, 0.145, 0.29)),
    "db.t4g": ("micro", 1, (0.016, 0.032, 0.065, 0.129, 0.258)),
}


@dataclass(frozen=True, slots=True)
class Machine:
    """An EC2 instance type or an RDS class. `sustained` is the share of its vCPUs that runs without surplus credits."""

    name: str
    vcpus: int
    memory_gib: float
    architecture: str
    usd_per_hour: float
    sustained: float
    one_size_down: str | None
    engine: str | None = None


def sustained_share(family: str, size: str) -> float:
    """Return the share of its vCPUs that a type sustains. All burstable families use t3's values."""
    return _SUSTAINED.get(size, _SUSTAINED_FROM_XLARGE) if re.match(r"(db\.)?t\d", family) else 1.0


def by_name(machines: Iterable[Machine], engine: str | None) -> dict[str, Machine]:
    """Return the machines of one engine by name, keeping their order."""
    return {each.name: each for each in machines if each.engine == engine}


def _catalogue(engine: str | None, families: dict[str, _Family]) -> dict[str, Machine]:
    machines = []
    for family, (first, memory_gib, prices) in families.items():
        architecture = "arm64" if family.endswith("g") else "amd64"
        smaller = None
        for step, (size, price) in enumerate(zip(_SIZES[_SIZES.index(first) :], prices, strict=False)):
            if price is None:
                continue
            name = f"{family}.{size}"
            vcpus = 1 if name == "t2.micro" else _VCPUS[size]
            sustained = sustained_share(family, size)
            machines.append(Machine(name, vcpus, memory_gib * 2**step, architecture, price, sustained, smaller, engine))
            smaller = name
    return by_name(sorted(machines, key=lambda machine: machine.usd_per_hour), engine)


MACHINES = {
    engine: _catalogue(engine, families)
    for engine, families in ((None, _EC2), ("mysql", _MYSQL), ("postgres", _POSTGRES))
}
"""The standard list, by database engine (None for EC2) and name, cheapest first. Editing it changes the best plans."""
