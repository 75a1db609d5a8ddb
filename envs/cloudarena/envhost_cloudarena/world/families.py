"""All known machine families, including those outside the standard list. Prices are on demand, in us-east-1.

`families.csv` lists each size as `size:vCPUs:GiB:dollars per hour`. A family with accelerators counts as a separate
architecture, so that a resize never removes its GPUs. The README gives the sources and their dates.
"""

import csv
import functools
from importlib.resources import files

from envhost_cloudarena.world.prices import Machine, sustained_share

_PRICED_AS = {"mariadb": "mysql"}


def family_name(type: str) -> str:
    """`m7i` for `m7i.large`."""
    return type.rpartition(".")[0]


def family(engine: str | None, name: str) -> list[Machine]:
    """Return a family's sizes, smallest first, or an empty list if it is unknown. `engine` is None for EC2."""
    row = _rows().get((priced_as(engine), name))
    if row is None:
        return []
    machines: list[Machine] = []
    for entry in row["sizes"].split():
        size, vcpus, memory_gib, price = entry.split(":")
        smaller = [each.name for each in machines if each.usd_per_hour < float(price) and "metal" not in each.name]
        machine = Machine(
            name=f"{name}.{size}",
            vcpus=int(vcpus),
            memory_gib=float(memory_gib),
            architecture=row["architecture"],
            usd_per_hour=float(price),
            sustained=sustained_share(name, size),
            one_size_down=smaller[-1] if smaller else None,
            engine=engine,
        )
        machines.append(machine)
    return machines


def known_types(engine: str | None) -> list[str]:
    return [each.name for of, name in _rows() if of == priced_as(engine) for each in family(engine, name)]


def priced_as(engine: str | None) -> str | None:
    """The engine whose prices apply."""
    return _PRICED_AS.get(engine or "", engine)


@functools.cache
def _rows() -> dict[tuple[str | None, str], dict[str, str]]:
    lines = files(__package__).joinpath("families.csv").read_text(encoding="utf-8").splitlines()
    return {(row["engine"] or None, row["family"]): row for row in csv.DictReader(lines)}
