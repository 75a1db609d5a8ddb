"""The machine types available to a user's fleet: the standard list, other families it uses, and its own prices."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches

from envhost import InvalidOptions
from envhost_cloudarena.accounts.fleet.format import Price
from envhost_cloudarena.world.families import family, family_name, known_types, priced_as
from envhost_cloudarena.world.prices import MACHINES, Machine, sustained_share

Named = Iterable[tuple[str | None, str]]
"""Pairs of a database engine (None for EC2) and a machine type."""


def offers(named: Named, prices: Iterable[Price]) -> tuple[Machine, ...]:
    """Return all types available for the named engines, cheapest first, or nothing if the standard list suffices.

    Types are never added to the standard list itself, because that would change the best plan of stored episodes.
    """
    named, prices = list(dict.fromkeys(named)), list(prices)
    others = [(engine, type) for engine, type in named if type not in MACHINES.get(engine, ())]
    if not others and not prices:
        return ()
    found: dict[tuple[str | None, str], Machine] = {}
    for engine in dict.fromkeys(engine for engine, _ in named):
        standard = MACHINES.get(priced_as(engine), {}).values()
        found |= {(engine, each.name): replace(each, engine=engine) for each in standard}
    for engine, type in others:
        found |= {(engine, each.name): each for each in family(engine, family_name(type))}
    for price in prices:
        if any(each != price and (each.engine, each.type) == (price.engine, price.type) for each in prices):
            raise InvalidOptions("fleet.prices", f"{price.type!r} has two different prices")
        listed = found.get((price.engine, price.type)) or _listed(price.engine, price.type)
        machine = _priced(price, listed)
        on_offer = (price.engine, machine.one_size_down) in found
        found[price.engine, price.type] = machine if on_offer else replace(machine, one_size_down=None)
    return tuple(sorted(found.values(), key=lambda machine: machine.usd_per_hour))


def is_known(engine: str | None, type: str, prices: Iterable[Price]) -> bool:
    return any((each.engine, each.type) == (engine, type) for each in prices) or _listed(engine, type) is not None


def nearest_types(engine: str | None, type: str) -> list[str]:
    return get_close_matches(type.lower(), known_types(engine), cutoff=0)


def _listed(engine: str | None, type: str) -> Machine | None:
    return next((each for each in family(engine, family_name(type)) if each.name == type), None)


def _priced(price: Price, listed: Machine | None) -> Machine:
    given = price.model_dump(exclude_none=True, exclude={"type"})
    if listed:
        return replace(listed, **given)
    if missing := [name for name in ("vcpus", "memory_gib", "architecture") if name not in given]:
        engine = f" for the engine {price.engine!r}" if price.engine else ""
        message = f"{price.type!r} is not a known type{engine}, so it needs {', '.join(missing)}"
        raise InvalidOptions("fleet.prices", message)
    name, _, size = price.type.rpartition(".")
    return Machine(name=price.type, sustained=sustained_share(name, size), one_size_down=None, **given)
