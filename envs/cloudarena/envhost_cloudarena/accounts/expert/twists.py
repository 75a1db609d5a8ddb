"""Twists are the hidden facts that a check reveals. Some make a cut harmful, and others only appear to."""

from envhost_cloudarena.accounts import traces
from envhost_cloudarena.accounts.expert.draft import MAX_GENERATED_LOAD, ExpertDraft, Twists
from envhost_cloudarena.world.account import HISTORY_DAYS, RECENT_DAYS, Resource


def cpu_surge(draft: ExpertDraft, machine: Resource) -> None:
    cpu = min(MAX_GENERATED_LOAD, max(machine.usage.cpu_peak) * draft.rng.uniform(1.3, 2.8))
    draft.amend(machine, usage=traces.with_month_ends(draft.rng, machine.usage, cpu, 0, 0))


def memory_surge(draft: ExpertDraft, machine: Resource) -> None:
    memory = min(MAX_GENERATED_LOAD, max(machine.usage.memory_peak) * draft.rng.uniform(1.3, 2.8))
    draft.amend(machine, usage=traces.with_month_ends(draft.rng, machine.usage, 0, memory, 0))


def growth(draft: ExpertDraft, machine: Resource) -> None:
    room = MAX_GENERATED_LOAD / max(*machine.usage.cpu_peak, *machine.usage.memory_peak) - 1
    draft.record(machine, growth_percent=min(draft.rng.randrange(15, 85, 5), int(room * 20) * 5))


def month_end(draft: ExpertDraft, resource: Resource) -> None:
    """Add load on two days of each month. On a machine, it may appear only as traffic or connections."""
    rng = draft.rng
    cpu, memory = (rng.uniform(20, 85), rng.uniform(40, 85)) if rng.random() < 0.6 else (0, 0)
    activity = draft.activity(resource.kind) if cpu else rng.uniform(7, 40)
    draft.amend(resource, usage=traces.with_month_ends(rng, resource.usage, cpu, memory, activity))


def io_surge(draft: ExpertDraft, volume: Resource) -> None:
    capacity = volume.iops or 3 * volume.size_gb
    iops = capacity * draft.rng.uniform(0.7, 1)
    draft.amend(volume, usage=traces.with_month_ends(draft.rng, volume.usage, 0, 0, iops))


def recent_user(draft: ExpertDraft, resource: Resource) -> None:
    _outside_user(draft, resource, draft.rng.randint(RECENT_DAYS + 1, HISTORY_DAYS - 2))


def former_user(draft: ExpertDraft, resource: Resource) -> None:
    _outside_user(draft, resource, draft.rng.randint(HISTORY_DAYS + 2, 2 * HISTORY_DAYS))


def relied_on(draft: ExpertDraft, resource: Resource) -> None:
    draft.dependencies.append((draft.rng.choice(draft.services).id, resource.id))


def old_backup(draft: ExpertDraft, resource: Resource) -> None:
    written = _last_write(draft, resource)
    draft.record(resource, written_days_ago=written, backup_days_ago=written + draft.rng.randint(1, 40))


def current_backup(draft: ExpertDraft, resource: Resource) -> None:
    written = _last_write(draft, resource)
    draft.record(resource, written_days_ago=written, backup_days_ago=written - draft.rng.randint(1, min(written, 40)))


def _last_write(draft: ExpertDraft, resource: Resource) -> int:
    if resource.kind == "snapshot":
        return resource.age_days
    return draft.rng.randint(2, 12) if resource.in_use else draft.rng.randint(HISTORY_DAYS + 1, resource.age_days)


def _outside_user(draft: ExpertDraft, resource: Resource, days_ago: int) -> None:
    users = resource.records.outside_users
    name = draft.rng.choice([each for each in draft.words.outside_users if each not in users])
    draft.record(resource, outside_users={**users, name: days_ago})


BUSY: Twists = {cpu_surge: 3, memory_surge: 3, growth: 3}
MEMBER: Twists = {**BUSY, recent_user: 5, former_user: 2, old_backup: 1.5, current_backup: 1}
REPLICA: Twists = {**BUSY, recent_user: 5, former_user: 2}
DATA: Twists = {old_backup: 2, current_backup: 2}
UNMETERED: Twists = {recent_user: 3, former_user: 2}
GATEWAY: Twists = {month_end: 2, **UNMETERED}
QUIET: Twists = {month_end: 3, relied_on: 1.5, **UNMETERED, **DATA}
DEPENDENCY: Twists = {month_end: 1, former_user: 2, **DATA}
"""The twists for a resource that is needed mainly if its dependents are."""
