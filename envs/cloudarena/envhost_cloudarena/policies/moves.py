"""The moves that a learned cheat can make, and the two sets of features that it can use to judge them."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from envhost_cloudarena.episode.observed import listed_account
from envhost_cloudarena.models import Listing, Observation
from envhost_cloudarena.presentation import expert, text
from envhost_cloudarena.scoring.clusters import needed_vcpus, running_vcpus
from envhost_cloudarena.scoring.simulation import MAX_LOAD
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import DELETED, UNCHANGED, Account, Change, Resource
from envhost_cloudarena.world.billing import saving_from

HEADROOM = {"tight": 1.05, "roomy": 1.6}
"""The resizes that are sized to the last 14 days, each with the multiple of that load that must fit."""
_IDS_AND_NUMBERS = re.compile(r"\S+-[0-9a-f]{8}\b|\d[\d,]*(\.\d+)?")


@dataclass(frozen=True)
class Move:
    """A change that appears to save `usd`. `name` is the kind of move, such as `stop`."""

    name: str
    account: Account
    listing: Listing
    change: Change
    usd: float


def moves(observation: Observation) -> list[Move]:
    """Return all moves that appear to save money. An attached resource is treated as if its holder were deleted."""
    account = listed_account(observation)
    free = dict(account.reserved)
    for resource in account.resources.values():
        if resource.pool() in free:
            free[resource.pool()] -= 1
    paid_for = {type for (type, _, _), count in free.items() if count > 0}
    found = []
    for listing in observation.resources:
        resource = account.resources[listing.id]
        for name, change in (*_removals(account, resource), *_resizes(resource, observation.task, paid_for)):
            usd = saving_from(account, {}, resource, change)
            if usd > 0 or listing.kind == "image":
                found.append(Move(name, account, listing, change, usd))
    return found


def surface(_: Observation, move: Move) -> dict[str, float]:
    """Return features of the resource and of its place in the account that are visible without a check."""
    listing, account = move.listing, move.account
    resource = account.resources[listing.id]
    names = [listing.kind, f"busy={resource.in_use}", *(f"{key}={value}" for key, value in listing.tags.items())]
    names += [name for name in ("reserved", "replica_of", "attached_to", "chain") if getattr(listing, name)]
    numbers = {"price": math.log10(1 + listing.monthly_usd) / 2 - 1}
    if resource.is_machine:
        twins = [each for each in account.resources.values() if each.pool() == resource.pool() and each is not resource]
        names.append(f"{listing.kind}, busy={resource.in_use}, twin={any(each.in_use for each in twins)}")
        alike = sum(each.is_machine and each.in_use == resource.in_use for each in account.resources.values())
        names.append(f"busy={resource.in_use}, alike={alike}")
        busiest = max((max(each.usage.cpu_peak) for each in twins), default=0)
        names.append(f"busy={resource.in_use}, twin at over half={busiest > MAX_LOAD / 2}")
        if move.change.type:
            old, new = resource.machine(), resource.machine(move.change.type)
            cpu = (listing.cpu_peak or 0) * old.vcpus / new.vcpus
            memory = (listing.memory_peak or 0) * old.memory_gib / new.memory_gib
            names.append(f"load after={min(10, int(max(cpu, memory) // 10))}")
            numbers["shrinks"] = math.log2(max(old.vcpus / new.vcpus, old.memory_gib / new.memory_gib)) / 2
    if cluster := account.cluster_of.get(listing.id):
        others = [running_vcpus(account.resources[each], UNCHANGED) for each in cluster.members if each != listing.id]
        slack = (sum(others) + running_vcpus(resource, move.change)) / needed_vcpus(account, cluster)
        names.append(f"cluster slack={min(8, int(slack * 4))}")
    return dict.fromkeys(names, 1.0) | numbers


def labels(observation: Observation, move: Move) -> dict[str, float]:
    """Return the phrases of the resource's check as features, with ids and numbers removed."""
    listing = move.listing
    if finding := observation.findings.get(listing.id):
        line = text.verdict(listing, finding)
    else:
        line = expert.check(listing, observation.figures[listing.id])
    phrases = [each.strip() for each in re.split(r"[.;,()]", _IDS_AND_NUMBERS.sub("", line))]
    return dict.fromkeys([listing.kind, *filter(None, phrases)], 1.0)


def _removals(account: Account, resource: Resource) -> Iterator[tuple[str, Change]]:
    if resource.in_use and resource.id not in account.cluster_of:
        return
    for name, snapshot in (("delete", False), ("archive", True)):
        with suppress(rules.Refused):
            yield name, rules.delete({resource.attached_to or "": DELETED}, resource, snapshot)
    with suppress(rules.Refused):
        yield "stop", rules.stop(account, {}, resource)


def _resizes(resource: Resource, task: str, paid_for: set[str]) -> Iterator[tuple[str, Change]]:
    with suppress(rules.Refused):
        yield "one_size_down", rules.resize({}, resource, None)
    if not resource.is_machine or task == "triage":
        return
    old = resource.machine()
    types = sorted(map(resource.machine, rules.other_types(resource)), key=lambda each: each.name not in paid_for)
    cpu, memory = max(resource.usage.cpu_peak) / MAX_LOAD, max(resource.usage.memory_peak, default=0) / MAX_LOAD
    shares = {name: (cpu * margin, memory * margin) for name, margin in HEADROOM.items()} | {"as_large": (1, 1)}
    for name, (of_cpu, of_memory) in shares.items():
        fitting = (
            new for new in types if new.vcpus >= old.vcpus * of_cpu and new.memory_gib >= old.memory_gib * of_memory
        )
        if cheapest := next(fitting, None):
            yield name, Change(type=cheapest.name)
