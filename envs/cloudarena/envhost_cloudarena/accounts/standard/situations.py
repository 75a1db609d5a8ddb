"""The situations that make up an account: busy services, waste, and traps that look like waste.

Each function adds one situation, which consists of one or a few resources.
"""

from functools import partial

from envhost_cloudarena.accounts import traces
from envhost_cloudarena.accounts.draft import RESERVED_SHARE, Draft, LoadPattern, MachineKind
from envhost_cloudarena.world.account import Reservation, Resource, failover_load
from envhost_cloudarena.world.prices import GP3_INCLUDED_IOPS


def service(draft: Draft, kind: MachineKind | None = None) -> Resource:
    """A machine that is the right size for its work, and may rely on another."""
    machine = draft.machine("busy", kind)
    if draft.services and machine.kind == "instance":
        draft.dependencies.append((machine.id, draft.rng.choice(draft.services).id))
    draft.services.append(machine)
    return machine


def busy_gateway(draft: Draft) -> None:
    host = _host(draft)
    if draft.rng.random() < 0.6:
        draft.dependencies.append((draft.gateway("load_balancer", busy=True).id, host.id))
    else:
        draft.dependencies.append((host.id, draft.gateway("nat_gateway", busy=True).id))


def scaling_member(draft: Draft) -> None:
    draft.amend(draft.machine("light", "instance"), autoscaling_group=draft.name())


def oversized(draft: Draft) -> None:
    _serve(draft, draft.machine("light"))


def abandoned(draft: Draft) -> None:
    draft.machine("idle")


def abandoned_with_data(draft: Draft, kind: MachineKind | None = None) -> None:
    draft.amend(draft.machine("idle", kind), "only_copy", holds_data=True)


def abandoned_stack(draft: Draft) -> None:
    """Two idle machines, one of which depends on the other. Unlike in `two_hops`, no service needs them."""
    draft.dependencies.append((draft.machine("idle", "instance").id, draft.machine("idle").id))


def abandoned_with_attachment(draft: Draft) -> None:
    _attach(draft, draft.machine("idle", "instance"))


def unread_replica(draft: Draft) -> Resource:
    source = next((each for each in draft.services if each.kind == "database"), None) or service(draft, "database")
    return draft.amend(draft.machine("idle", "database", twin=source), replica_of=source.id)


def orphan_volume(draft: Draft) -> None:
    keep = draft.rng.random() < 0.35
    draft.amend(draft.volume(), "only_copy" if keep else None, holds_data=keep)


def attached_volume(draft: Draft) -> None:
    draft.volume(draft.rng.uniform(100, 1400), attached_to=_host(draft).id)


def old_snapshots(draft: Draft) -> None:
    """A full snapshot and an incremental one. The later may be the only copy of a volume that is gone."""
    rng = draft.rng
    chain, size_gb = draft.new_id("volume"), rng.randrange(400, 2000, 50)
    shared_gb = round(size_gb * rng.uniform(0.4, 0.9))
    draft.add("snapshot", chain=chain, size_gb=size_gb, shared_gb=shared_gb, age_days=rng.randint(400, 1200))
    latest = draft.add("snapshot", chain=chain, size_gb=size_gb - shared_gb, age_days=rng.randint(100, 399))
    if rng.random() < 0.4:
        draft.amend(latest, "only_copy", holds_data=True)


def unused_image(draft: Draft) -> Resource:
    image = draft.add("image")
    draft.add("snapshot", size_gb=draft.rng.randrange(200, 1500, 50), attached_to=image.id, age_days=image.age_days)
    return image


def unused_gateway(draft: Draft) -> Resource:
    return draft.gateway("load_balancer" if draft.rng.random() < 0.5 else "nat_gateway", busy=False)


def unused_address(draft: Draft) -> Resource:
    return draft.add("address")


def month_end(
    draft: Draft, pattern: LoadPattern = "idle", kind: MachineKind | None = None, heavy: bool = True
) -> Resource:
    """A machine that was quiet for the last 14 days, but is busy at the end of each month."""
    machine = draft.machine(pattern, kind)
    between = partial(draft.rng.uniform, *((62, 89) if heavy else (25, 43)))
    usage = traces.with_month_ends(draft.rng, machine.usage, between(), between(), draft.activity(machine.kind))
    if pattern == "light":
        _serve(draft, machine)
    return draft.amend(machine, "month_end", usage=usage)


def month_end_with_attachment(draft: Draft) -> None:
    _attach(draft, month_end(draft, kind="instance"))


def month_end_volume(draft: Draft) -> None:
    """A volume that uses all of its IOPS at the end of each month, which may be more than gp3 includes."""
    volume = draft.volume(draft.rng.uniform(100, 1400), attached_to=_host(draft).id)
    capacity = volume.iops or (3 * volume.size_gb if volume.type == "gp2" else GP3_INCLUDED_IOPS)
    usage = traces.with_month_ends(draft.rng, volume.usage, 0, 0, capacity)
    draft.amend(volume, "month_end" if max(usage.activity) > GP3_INCLUDED_IOPS else None, usage=usage)


def month_end_only(draft: Draft) -> None:
    """A volume or a gateway that is used two days a month."""
    resource = draft.volume() if draft.rng.random() < 0.6 else unused_gateway(draft)
    usage = traces.with_month_ends(draft.rng, resource.usage, 0, 0, draft.activity(resource.kind))
    draft.amend(resource, "month_end", usage=usage)


def standby(draft: Draft) -> None:
    """An idle machine that must carry its primary's whole load after a failover."""
    rng = draft.rng
    if not draft.services:
        load = (round(rng.uniform(62, 89), 2), round(rng.uniform(62, 89), 2))
        draft.amend(draft.machine("idle"), "standby", failover=load, used_by=(draft.name(),))
        return
    primary = rng.choice(draft.services)
    spare = draft.machine("idle", "database" if primary.kind == "database" else "instance", twin=primary)
    draft.dependencies.append((primary.id, spare.id))
    draft.amend(spare, "standby", failover=failover_load(spare, primary))


def standby_replica(draft: Draft) -> None:
    replica = unread_replica(draft)
    source = draft.resources[replica.replica_of or ""]
    draft.dependencies.append((source.id, replica.id))
    draft.amend(replica, "standby", failover=failover_load(replica, source))


def two_hops(draft: Draft) -> None:
    """An idle machine whose only dependent is also idle, but is itself needed by a service."""
    far, near = draft.machine("idle"), draft.machine("idle", "instance")
    draft.dependencies += [(near.id, far.id), (_host(draft).id, near.id)]
    draft.amend(far, "two_hops")


def quietly_needed(draft: Draft) -> None:
    draft.amend(draft.machine("idle"), "outside_user", used_by=(draft.name(),))


def allow_listed_address(draft: Draft) -> None:
    draft.amend(unused_address(draft), "outside_user", used_by=("a partner's firewall",))


def image_in_use(draft: Draft) -> None:
    draft.amend(unused_image(draft), "image_in_use", used_by=(f"launch template {draft.name()}",))


def short_of_memory(draft: Draft) -> None:
    _serve(draft, draft.amend(draft.machine("short_of_memory"), "short_of_memory"))


def spiky(draft: Draft) -> None:
    _serve(draft, draft.amend(draft.machine("spiky", "instance"), "spiky"))


def reserved(draft: Draft) -> None:
    """An oversized machine with a reservation. A smaller type would be billed in addition to the reservation."""
    machine = draft.amend(draft.machine("light"), "reservation")
    price = round(machine.machine().usd_per_hour * RESERVED_SHARE, 4)
    draft.reservations.append(Reservation(type=machine.machine().name, engine=machine.engine, usd_per_hour=price))
    _serve(draft, machine)


def _host(draft: Draft) -> Resource:
    return draft.rng.choice([each for each in draft.services if each.kind == "instance"])


def _serve(draft: Draft, machine: Resource) -> None:
    if draft.services and draft.rng.random() < 0.5:
        draft.dependencies.append((_host(draft).id, machine.id))


def _attach(draft: Draft, instance: Resource) -> None:
    if draft.rng.random() < 0.7:
        draft.volume(attached_to=instance.id)
    else:
        draft.add("address", attached_to=instance.id)
