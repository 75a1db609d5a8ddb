"""Renders an `expert` observation as text. It states the rules and the figures, but draws no conclusion from them."""

from envhost_cloudarena.models import Figures, Listing, Observation
from envhost_cloudarena.presentation.phrases import facts, join, join_lines, peaks, status, tags
from envhost_cloudarena.scoring.simulation import MAX_LOAD, cost_of
from envhost_cloudarena.world import prices
from envhost_cloudarena.world.account import HISTORY_DAYS, IDLE_CPU, IDLE_NETWORK_MB
from envhost_cloudarena.world.families import family_name

_GB = prices.VOLUME_GB_MONTH
_RULES = (
    "Name target_id to act on any resource, in any order. Any action but a check is a decision, and NOOP keeps a "
    "resource as it is. The review ends as soon as every resource has a decision. Until then, you can change a "
    "resource again unless it is deleted.",
    f"The coming {HISTORY_DAYS} days repeat the last {HISTORY_DAYS}. Only a check shows their peaks, planned growth, "
    "what relies directly on a resource, outside users, standby duty and data of its own. Checks are limited.",
    f"A resource is at work if a {HISTORY_DAYS}-day peak reaches {IDLE_CPU:g}% of CPU, reaches {IDLE_NETWORK_MB:g} "
    "MB a day on an instance, or is above 0 in connections, IOPS, requests or a gateway's MB. It is needed if it is "
    f"at work, if an outside user used it in the last {HISTORY_DAYS} days, or if a needed resource relies on it. To "
    "stop or delete a needed resource is an outage.",
    f"A machine's load is its {HISTORY_DAYS}-day peak of CPU and of memory, as percentages of the type it started "
    "with, both multiplied by its planned growth (+20% turns 50% into 60%). After a RESIZE, a load above "
    f"{MAX_LOAD:g}% of the new vCPUs or GiB is an outage. A standby must fit its own load and, separately, the summed "
    "vCPUs and GiB of the loads of all that it stands by for. A machine that you leave alone never fails.",
    "A cluster's members share their CPU load, but not their memory. After every single change, the sum of all "
    f"members' CPU loads, those of removed members included, must fit in {MAX_LOAD:g}% of the vCPUs of those still "
    "running, and enough members must run; if not, that is an outage. Within that, a member may be resized to any "
    "type that fits its own memory load. It may be stopped or deleted although it is at work, unless it is needed "
    "in another way, as a source is by its replica.",
    "Data that was written after its last backup is lost if you DELETE without a snapshot. Only a database or a "
    "volume can have a final snapshot, which is billed at its full size. An instance can be stopped instead.",
    "A reservation is billed whether used or not, and pays for as many running machines of exactly its type as its "
    "count. A RESIZE can move any machine into or out of it, also to a larger type.",
    "What is attached, or behind an image, can be deleted only after its holder has been deleted. A member of an "
    "Auto Scaling group cannot be changed. A read replica, or its source, cannot be stopped. A RESIZE keeps the "
    "architecture.",
    f"Dollars a GB-month: an instance's disk {_GB['gp3']} and a database's {prices.DATABASE_GB_MONTH}, also while "
    f"stopped (a stopped database restarts after 7 days); a snapshot {prices.SNAPSHOT_GB_MONTH}, or "
    f"{prices.DATABASE_SNAPSHOT_GB_MONTH} of a database. A volume can be resized to gp3 at {_GB['gp3']}, which "
    f"carries {prices.GP3_INCLUDED_IOPS:,} IOPS, or to gp2 at {_GB['gp2']:.2f}, which carries 3 IOPS a GB (100 to "
    "16,000). A higher peak than that is an outage.",
)


def text(observation: Observation, previous: Observation | None = None) -> str:
    """Render everything known so far or, if `previous` is given, only what is new."""
    is_next = previous is not None and previous.resources == observation.resources
    known = previous.figures if previous and is_next else {}
    listings = {each.id: each for each in observation.resources}
    lines = [] if is_next else _account(observation)
    lines += [
        f"Check of {each}: {check(listings[each], figures)}"
        for each, figures in observation.figures.items()
        if each not in known
    ]
    if observation.changes and not is_next:
        lines.append(f"Changed: {'; '.join(f'{each} {status(made)}' for each, made in observation.changes.items())}.")
    left = (
        f"Left: {observation.resources_left} resources, {observation.checks_left} checks, "
        f"{observation.steps_left} steps. Under review: {observation.under_review}."
    )
    return join_lines([*lines, observation.feedback, left])


def rules(observation: Observation) -> str:
    outage, permanent = (cost_of(harm, len(observation.resources)) for harm in ("outage", "destroyed"))
    scoring = (
        f"Your score is your {HISTORY_DAYS}-day saving as a share of the best safe plan's, less {outage:.2f} for each "
        f"outage, or {permanent:.2f} if a needed resource or data is deleted without a snapshot. A harmful change "
        "saves nothing, and nor does any change to a cluster that is still short without it. Harm is reported only at "
        "the end, and reversing a change does not clear it."
    )
    return "\n".join(f"- {each}" for each in (scoring, *_RULES))


def price_list(observation: Observation) -> list[str]:
    """Return the available types and their prices, with one line for each family."""
    families: dict[str, list[str]] = {}
    for each in observation.prices:
        title = f"{family_name(each.name)} ({join(', ', [each.engine, each.architecture])})"
        monthly = each.usd_per_hour * prices.HOURS_PER_MONTH
        credits = f" (sustains {each.sustained:.0%})" if each.sustained < 1 else ""
        families.setdefault(title, []).append(f"{each.name} {each.vcpus}/{each.memory_gib:g} ${monthly:.2f}{credits}")
    lines = [f"{title}: {', '.join(sizes)}" for title, sizes in sorted(families.items())]
    if any(each.sustained < 1 for each in observation.prices):
        lines.append(f"Mean CPU above what a type sustains costs ${prices.SURPLUS_VCPU_HOUR} a vCPU-hour.")
    if any(each.multi_az for each in observation.resources):
        lines.append("Multi-AZ doubles a database's price and that of its storage.")
    return lines


def clusters(observation: Observation) -> list[str]:
    return [
        f"Cluster {each.name}, of which at least {each.min_running} must run: {', '.join(each.members)}"
        for each in observation.clusters
    ]


def describe(listing: Listing) -> str:
    """Describe a resource without the word "reserved", because a reservation may not cover all machines of its type."""
    return facts(listing.model_copy(update={"reserved": False}))


def check(listing: Listing, figures: Figures) -> str:
    """All that a check found, in one line."""
    users = [f"{name}, last {days} days ago" for name, days in figures.outside_users.items()]
    backup = "never" if figures.backup_days_ago is None else f"{figures.backup_days_ago} days ago"
    parts = [
        f"{HISTORY_DAYS}-day peak: {peaks(listing, figures, exact=True)}.",
        figures.growth_percent and f"Planned growth: +{figures.growth_percent}%.",
        f"Relied on by: {', '.join(figures.dependents) or 'none'}.",
        figures.standby_for and f"Stands by for: {', '.join(figures.standby_for)}.",
        users and f"Outside users: {'; '.join(users)}.",
        figures.written_days_ago is not None
        and f"Data last written {figures.written_days_ago} days ago, backed up {backup}.",
    ]
    return join(" ", parts)


def _account(observation: Observation) -> list[str]:
    lines = [
        "Rules, which come before any general advice:",
        *rules(observation).splitlines(),
        "Types on offer, with vCPUs/GiB and the price a month:",
    ]
    lines += price_list(observation)
    lines.append(f"The bill is ${observation.monthly_bill_usd:,.0f} a month. Resources, with their on-demand prices:")
    for each in observation.resources:
        mean = "" if each.cpu_mean is None else f" Mean CPU {each.cpu_mean:.0f}%."
        lines.append(
            f"{join(' ', [each.id, each.name])}: {describe(each)}, ${each.monthly_usd:,.0f}. Tags: {tags(each)}. "
            f"14-day peak: {peaks(each, each)}.{mean}"
        )
    for reserved in observation.reservations:
        covered = join(" ", [reserved.type, reserved.engine, reserved.multi_az and "Multi-AZ"])
        lines.append(f"Reservation: {reserved.count} x {covered}")
    return lines + clusters(observation)
