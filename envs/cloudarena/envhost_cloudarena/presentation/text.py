"""Renders an observation as text for a model."""

from envhost_cloudarena.episode.observed import as_listed
from envhost_cloudarena.models import Dependent, Finding, Listing, Observation
from envhost_cloudarena.presentation import expert
from envhost_cloudarena.presentation.phrases import facts, join, join_lines, one_line, outcome, peaks, tags
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import UNCHANGED, Change, Resource
from envhost_cloudarena.world.billing import hourly_price, list_price
from envhost_cloudarena.world.prices import GP3_INCLUDED_IOPS, HOURS_PER_MONTH, SURPLUS_VCPU_HOUR

INSTRUCTIONS = (
    "Cut this AWS bill without an outage or lost data, one resource at a time. "
    "14 days of usage and tags can mislead; CHECK_DEPENDENCIES shows 90 days and who needs a resource. "
    "DELETE what is idle and not needed. If it holds data, STOP an instance, or DELETE a database or volume with "
    "snapshot. RESIZE what is light or idle but needed, keeping CPU and memory under 90%. "
    "RESIZE what is heavy only if a cheaper type fits it. A reservation is billed even if unused, so keep it filled. "
    "NOOP the rest."
)
_DEPENDENTS_SHOWN = 8


def text(observation: Observation, previous: Observation | None = None) -> str:
    """Render the resource under review, omitting what `previous` showed. The first text lists the whole account."""
    if observation.result:
        return f"{one_line(observation.feedback)}\n{outcome(observation.result)}"
    if observation.task == "expert":
        return expert.text(observation, previous)
    listings = {each.id: each for each in observation.resources}
    listing = listings[observation.under_review or ""]
    finding = observation.findings.get(listing.id)
    if observation.task == "triage" and finding:
        return _triage(listing, finding)
    lines = [observation.feedback] if observation.feedback else _overview(observation)
    if observation.history and observation.history.id != listing.id:
        lines += _details(listings[observation.history.id], observation)
    lines.append(
        f"Left: {observation.resources_left} resources, {observation.checks_left} checks, "
        f"{observation.steps_left} steps. Under review:"
    )
    details = _details(listing, observation)
    if previous and previous.under_review == listing.id:
        known = _details(listing, previous)
        details = [f"{listing.id}, as above.", *(line for line in details if line not in known)]
    return join_lines(lines + details)


def verdict(listing: Listing, finding: Finding) -> str:
    """All that a check found, in one line."""
    shown = sorted(finding.dependents, key=lambda each: not each.in_use)[:_DEPENDENTS_SHOWN]
    more = len(finding.dependents) - len(shown)
    dependents = "; ".join([*map(_dependent, shown), *([f"{more} more"] if more else [])]) or "none"
    data = " Holds the only copy of its data." if finding.holds_data else ""
    load = f"90-day peak: {peaks(listing, finding)}.{_failover(finding)} Load: {finding.load}."
    return f"{load} Dependents: {dependents}.{data}"


def _triage(listing: Listing, finding: Finding) -> str:
    """Render a short text for `triage`. Its last line determines the best action."""
    hidden = {"activity_peak": None} if listing.cpu_peak is not None else {}
    recent, whole = (peaks(listing, each.model_copy(update=hidden)) for each in (listing, finding))
    remarks = [
        f"{finding.load} load",
        finding.load == "idle" and ("but needed" if any(each.in_use for each in finding.dependents) else "unused"),
        finding.holds_data and "holds data",
        listing.reserved and "reserved",
        listing.autoscaling_group and "replaced by Auto Scaling",
    ]
    return (
        f"{listing.kind} {one_line(listing.type or listing.id)}, tags {tags(listing)}\n"
        f"14-day peak: {recent}\n"
        f"90-day peak: {whole}.{_failover(finding)}\n"
        f"Check: {join(', ', remarks)}"
    )


def _failover(finding: Finding) -> str:
    if finding.failover is None:
        return ""
    return f" On failover: CPU {finding.failover[0]:.0f}%, memory {finding.failover[1]:.0f}%."


def _dependent(dependent: Dependent) -> str:
    route = f", {dependent.hops} hops away through {dependent.via}" if dependent.via else ""
    return f"{dependent.id} ({'in use' if dependent.in_use else 'idle'}{route})"


def _overview(observation: Observation) -> list[str]:
    lines = [f"The bill is ${observation.monthly_bill_usd:,.0f} a month. Resources, with their 14-day peaks:"]
    lines += [
        f"{each.id}: {facts(each)}, ${each.monthly_usd:,.0f}; {peaks(each, each)}" for each in observation.resources
    ]
    for each in observation.reservations:
        lines.append(
            f"Reserved, and billed whether used or not: {each.count} x {each.type} {each.engine or ''}".strip()
        )
    return lines


def _details(listing: Listing, observation: Observation) -> list[str]:
    finding, title = observation.findings.get(listing.id), join(" ", [listing.id, listing.name])
    median = (
        "" if listing.cpu_median is None else f" Median CPU {listing.cpu_median:.0f}%, mean {listing.cpu_mean:.0f}%."
    )
    lines = [
        f"{title}: {facts(listing)}, ${listing.monthly_usd:,.0f} a month. Tags: {tags(listing)}.",
        f"14-day peak: {peaks(listing, listing)}.{median}",
    ]
    if listing.attached_to and observation.changes.get(listing.attached_to, UNCHANGED).status == "deleted":
        lines.append(f"{listing.attached_to} has been deleted, and no longer holds it.")
    if finding is None:
        return [*lines, "Not checked."]
    return [*lines, verdict(listing, finding), *cheaper_types(as_listed(observation, listing))]


def cheaper_types(resource: Resource) -> list[str]:
    """The price list for a checked machine: the cheapest type of each shape that costs less than it does."""
    if not resource.is_machine:
        return _as_gp3(resource) if resource.kind == "volume" else []
    now = resource.machine()
    offers: dict[tuple[float, ...], str] = {}
    for machine in map(resource.machine, rules.other_types(resource)):
        if machine.usd_per_hour < now.usd_per_hour:
            monthly = hourly_price(resource, machine.name) * HOURS_PER_MONTH
            credits = f" (sustains {machine.sustained:.0%})" if machine.sustained < 1 else ""
            offer = f"{machine.name} {machine.vcpus}/{machine.memory_gib:g} ${monthly:.0f}{credits}"
            offers.setdefault((machine.vcpus, machine.memory_gib, machine.sustained), offer)
    return [
        f"vCPUs/GiB now {now.vcpus}/{now.memory_gib:g}. Cheaper: {', '.join(offers.values()) or 'none'}. "
        f"Mean CPU above what a type sustains costs ${SURPLUS_VCPU_HOUR} a vCPU-hour."
    ]


def _as_gp3(volume: Resource) -> list[str]:
    """Offer gp3 if it is cheaper. Without this line, a busy volume's `heavy` load would suggest leaving it alone."""
    now, then = (list_price(volume, change, HOURS_PER_MONTH) for change in (UNCHANGED, Change(type="gp3")))
    if volume.type == "gp3" or then >= now:
        return []
    return [f"Cheaper: gp3 ${then:,.0f}. RESIZE to it is safe at any load of up to {GP3_INCLUDED_IOPS:,} IOPS."]
