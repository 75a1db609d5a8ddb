"""The phrases that every task's text and the dashboard's view share."""

from collections.abc import Iterable

from envhost_cloudarena.models import Figures, Finding, Listing, Result
from envhost_cloudarena.world.account import ACTIVITY_UNITS, Change


def outcome(result: Result) -> str:
    lines = [f"Saved ${result.saving_usd:,.2f} in 90 days; the best safe plan saves ${result.best_saving_usd:,.2f}."]
    for resource_id, incident in result.incidents.items():
        lines.append(f"Day {incident.day}, {resource_id}, {incident.harm.replace('_', ' ')}: {incident.cause}.")
    return "\n".join(lines)


def facts(listing: Listing) -> str:
    """What the resource is and what it is tied to."""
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
    return " ".join(f"{key}={value}" for key, value in listing.tags.items()) or "none"


def status(change: Change | None) -> str:
    if change is None:
        return ""
    return join(" ", [change.status, change.type and f"as {change.type}", change.snapshot and "with snapshot"])


def peaks(listing: Listing, source: Listing | Finding | Figures, exact: bool = False) -> str:
    """`exact` keeps every digit, for a reader who must work out what fits."""
    percent, amount = ("{:g}".format, "{:,.10g}".format) if exact else ("{:.0f}".format, _amount)
    parts = [
        source.cpu_peak is not None and f"CPU {percent(source.cpu_peak)}%",
        source.memory_peak is not None and f"memory {percent(source.memory_peak)}%",
        source.activity_peak is not None and f"{amount(source.activity_peak)} {ACTIVITY_UNITS[listing.kind]}",
    ]
    return join(", ", parts) or "no metrics"


def join(separator: str, parts: Iterable[object]) -> str:
    """Join the parts that apply."""
    return separator.join(str(part) for part in parts if part)


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
