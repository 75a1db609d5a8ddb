"""Combines the resources, dependencies, usage and reservations into a valid fleet."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from envhost import InvalidOptions
from envhost_cloudarena.accounts.fleet.format import MAX_RESERVATIONS, MAX_RESOURCES, MAX_USERS, Fleet
from envhost_cloudarena.accounts.fleet.offers import is_known, offers
from envhost_cloudarena.accounts.fleet.validation import account_of
from envhost_cloudarena.aws import outputs
from envhost_cloudarena.aws.export import Export, ExportError
from envhost_cloudarena.aws.metrics import Metrics, words
from envhost_cloudarena.aws.report import Report
from envhost_cloudarena.aws.resources import Entry, Resources
from envhost_cloudarena.world.prices import MACHINES, by_name

MAX_FLEET_BYTES = 7 << 20
"""The size limit for a fleet, which stays below the gateway's limit of 8 MiB for options."""
_INTERVAL_MINUTES = (60, 360, 1440)
_KINDS_TO_KEEP = ("database", "instance", "nat_gateway", "load_balancer", "volume", "snapshot", "image", "address")
"""In an account that is too large, the kinds that usually cost the least are left out first."""


def convert(paths: Iterable[Path], report: Report) -> dict[str, Any]:
    """Return the fleet that these files and folders describe. Raises `ExportError` if they describe no valid one."""
    export = Export(paths, report)
    metrics = Metrics(export, report)
    found = Resources(export, metrics, report)
    ranked = sorted(found.entries.values(), key=lambda e: (_KINDS_TO_KEEP.index(e["kind"]), -e.get("size_gb", 0)))
    for each in ranked[MAX_RESOURCES:]:
        report.leave_out(each["id"], f"a fleet has at most {MAX_RESOURCES} resources")
    entries = {each["id"]: each for each in ranked[:MAX_RESOURCES]}
    if not entries:
        raise ExportError("the files describe no resource that a fleet can have")
    links = [*found.links, *_targets(export, report), *_own_links(export, report)]
    fleet: dict[str, Any] = {
        "resources": list(entries.values()),
        "dependencies": _link(entries, links),
        "reservations": _reservations(export, report),
        "prices": [each.model_dump(exclude_none=True) for each in export.prices],
    }
    try:
        for minutes in _INTERVAL_MINUTES:
            for each in entries.values():
                if usage := metrics.usage(each["id"], minutes, _memory_gib(export, each)):
                    each["usage"] = usage
            if len(as_json(fleet)) <= MAX_FLEET_BYTES:
                break
        account_of(Fleet.model_validate(fleet))
    except ValidationError as error:
        fault = error.errors()[0]
        raise ExportError(f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}") from None
    except InvalidOptions as error:
        raise ExportError(str(error)) from None
    return fleet


def as_json(fleet: dict[str, Any]) -> str:
    """Serialize a fleet with one entry on each line, so that the file is easy to edit."""
    lists = (
        f'"{name}": [' + ",".join(f"\n{json.dumps(each, separators=(',', ':'))}" for each in entries) + "\n]"
        for name, entries in fleet.items()
        if entries
    )
    return "{" + ",\n".join(lists) + "}"


def _link(entries: dict[str, Entry], links: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return the dependencies. An omitted resource becomes an outside user, so that what it needs stays in use."""
    implied = set()
    for id, each in entries.items():
        for name in ("attached_to", "replica_of"):
            if each.get(name) not in entries:
                each.pop(name, None)
        implied |= {(each.get("attached_to"), id), (id, each.get("replica_of"))}
    dependencies = []
    for user, used in sorted(set(links) - implied):
        if user in entries and used in entries:
            dependencies.append((user, used))
        elif used in entries:
            entries[used]["used_by"] = [*entries[used].get("used_by", ()), user][:MAX_USERS]
    return dependencies


def _targets(export: Export, report: Report) -> Iterator[tuple[str, str]]:
    """Yield each load balancer with its targets.

    The output of describe-target-health does not include the target group, so the group's name is taken from the file
    name, such as `health.NAME.json`.
    """
    groups = {each.TargetGroupName.lower(): each for each in export.all(outputs.TargetGroup)}
    instances = export.all(outputs.Instance)
    ids = {each.PrivateIpAddress: each.id for each in instances if each.PrivateIpAddress}
    known = set()
    for path, document in export.documents:
        if "TargetHealthDescriptions" not in document.model_fields_set:
            continue
        names = sorted(words(path.stem.removeprefix("health.")) & groups.keys())
        users = [outputs.balancer_id(arn) for name in names for arn in groups[name].LoadBalancerArns]
        known |= set(users)
        if not names:
            report.warn(str(path), "its name has no target group that was described, so its targets count as in use")
            users = ["a load balancer"]
        # A target is an instance's id or address, or the ARN of another load balancer.
        targets = (outputs.balancer_id(each.Target.Id) for each in document.TargetHealthDescriptions)
        yield from ((user, ids.get(target, target)) for target in targets for user in users)
    for each in export.all(outputs.Balancer):
        if each.id not in known:
            report.warn(each.id, "its targets are not known; add describe-target-groups and describe-target-health")


def _own_links(export: Export, report: Report) -> Iterator[tuple[str, str]]:
    described = {each.id for each in export.all(outputs.Described)}
    for user, used in export.dependencies:
        if used not in described:
            raise ExportError(f"dependencies: {user!r} relies on {used!r}, which no file describes")
        if user not in described:
            report.warn(user, "no file describes it, so it counts as an outside user")
        yield user, used


def _reservations(export: Export, report: Report) -> list[Entry]:
    """Return the active reservations. An upfront payment is spread over the term."""
    counts: Counter[tuple[str, str | None, bool, float]] = Counter()
    for each in export.all(outputs.Reserved):
        product = each.ProductDescription
        engine = {"postgresql": "postgres"}.get(product, product) if each.Type.startswith("db.") else None
        hourly = each.FixedPrice * 3600 / each.Duration + each.UsagePrice + sum(c.Hourly for c in each.RecurringCharges)
        key = (each.Type, engine, each.MultiAZ, round(hourly, 5))
        if each.State != "active":
            report.leave_out(each.id, f"the reservation is {each.State}")
        elif not engine and not product.startswith("Linux/UNIX"):
            report.leave_out(each.id, f"the reservation is for {product}, and would be taken to cover Linux")
        elif not is_known(engine, each.Type, export.prices):
            report.leave_out(each.id, f'no price is known for {each.Type}; add a file with your own "prices"')
        elif key not in counts and len(counts) == MAX_RESERVATIONS:
            report.leave_out(each.id, f"a fleet has at most {MAX_RESERVATIONS} reservations")
        else:
            counts[key] += each.Count
    return [
        {"type": type, "engine": engine, "multi_az": multi_az, "count": count, "usd_per_hour": hourly}
        for (type, engine, multi_az, hourly), count in counts.items()
    ]


def _memory_gib(export: Export, entry: Entry) -> float | None:
    """Return a database's memory size, which is needed to convert its free bytes to a percentage."""
    if entry["kind"] != "database":
        return None
    engine, type = entry["engine"], entry["type"]
    return (by_name(offers([(engine, type)], export.prices), engine) or MACHINES[engine])[type].memory_gib
