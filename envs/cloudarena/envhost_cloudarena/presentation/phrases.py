"""The phrases that every task's text and the dashboard's view share."""

import re
from collections.abc import Iterable

from envhost_cloudarena.models import Figures, Finding, Listing, Result
from envhost_cloudarena.world.account import ACTIVITY_UNITS, Change

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def outcome(result: Result) -> str:
    lines = [f"Saved ${result.saving_usd:,.2f} in 90 days; the best safe plan saves ${result.best_saving_usd:,.2f}."]
    for resource_id, incident in result.incidents.items():
        lines.append(f"Day {incident.day}, {resource_id}, {incident.harm.replace('_', ' ')}: {incident.cause}.")
    return join_lines(lines)


def facts(listing: Listing) -> str:
    """Describe a resource's kind, size and links to other resources."""
    tie = "behind image" if listing.kind == "snapshot" else "attached to"
    parts = [
        join(" ", [listing.kind, listing.type, listing.engine, listing.multi_az and "Multi-AZ"]),
        listing.size_gb and f"{listing.size_gb:g} GB",
        listing.iops and f"{listing.iops} IOPS",
        listing.attached_to and f"{tie} {listing.attached_to}",
        listing.replica_of and f"replica of {listing.replica_of}",
        listing.autoscaling_group and f"in Auto Scaling group {listing.autoscaling_group}",
        listing.chain and f"of {listing.chain}, {listing.age_days} days old",
        listing.shared_gb and f"{listing.shared_gb:g} GB shared with later snapshots",
        listing.reserved and "reserved",
    ]
    return join(", ", parts)


def tags(listing: Listing) -> str:
    return one_line(" ".join(f"{key}={value}" for key, value in listing.tags.items())) or "none"


def one_line(text: str) -> str:
    """Escape line breaks and other control characters, so that a user's text cannot pass for a line of ours."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def status(change: Change | None) -> str:
    if change is None:
        return ""
    return join(" ", [change.status, change.type and f"as {change.type}", change.snapshot and "with snapshot"])


def peaks(listing: Listing, source: Listing | Finding | Figures, exact: bool = False) -> str:
    """Describe the peaks in `source`. With `exact`, do not round, because the agent must compute what fits."""
    percent, amount = ("{:g}".format, "{:,.10g}".format) if exact else ("{:.0f}".format, _amount)
    parts = [
        source.cpu_peak is not None and f"CPU {percent(source.cpu_peak)}%",
        source.memory_peak is not None and f"memory {percent(source.memory_peak)}%",
        source.activity_peak is not None and f"{amount(source.activity_peak)} {ACTIVITY_UNITS[listing.kind]}",
    ]
    return join(", ", parts) or "no metrics"


def join(separator: str, parts: Iterable[object]) -> str:
    """Join the parts that are truthy."""
    return separator.join(str(part) for part in parts if part)


def join_lines(lines: Iterable[str]) -> str:
    """Join the non-empty lines. Each stays one line, whatever ids, names or tags of a user's fleet it contains."""
    return join("\n", map(one_line, lines))


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
