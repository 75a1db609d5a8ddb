"""The templates that an `expert` account is built from. Each adds a small group of related resources."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from envhost_cloudarena.accounts import traces
from envhost_cloudarena.accounts.draft import MachineKind
from envhost_cloudarena.accounts.expert import twists
from envhost_cloudarena.accounts.expert.draft import ExpertDraft, Load
from envhost_cloudarena.world.account import Resource

UNCHECKED = 3
"""How many fewer checks there are than resources. Four resources are visibly unchangeable, so one check is spare."""

Template = Callable[[ExpertDraft], object]


def uniform_cluster(draft: ExpertDraft) -> None:
    _cluster(draft, [draft.type(16, 32)] * 3)


def cluster_with_a_large_member(draft: ExpertDraft) -> None:
    _cluster(draft, [*[draft.type(16)] * 2, draft.type(32, 48)])


def mixed_cluster(draft: ExpertDraft) -> None:
    _cluster(draft, [draft.type(8, 16, 32) for _ in range(4)])


def reserved_cluster(draft: ExpertDraft) -> None:
    """A cluster of four with one reservation, which a machine outside the cluster could use instead."""
    type = draft.type(16, 32, families="mr")
    _cluster(draft, [type] * 4)
    draft.reserve(type)


def one_replica(draft: ExpertDraft) -> None:
    _replica_set(draft, [draft.type(8, 16, kind="database")] * 2)


def two_replicas(draft: ExpertDraft) -> None:
    _replica_set(draft, [draft.type(8, 16, kind="database")] * 3)


def unequal_replicas(draft: ExpertDraft) -> None:
    _replica_set(draft, [draft.type(4, 8, 16, kind="database") for _ in range(3)])


def reserved_replica(draft: ExpertDraft) -> None:
    source, replica = draft.type(8, kind="database"), draft.type(16, kind="database")
    _replica_set(draft, [source, source, replica])
    draft.reserve(replica)


def handover(draft: ExpertDraft) -> None:
    """A lightly loaded reserved machine, and a busy machine of another type that could take over the reservation."""
    _reserved(draft, draft.type(32, 48, families="mr"), "low")
    _worker(draft, draft.type(32, 48), "high")


def handover_and_spare(draft: ExpertDraft) -> None:
    handover(draft)
    draft.reserve(draft.type(8, families="mr"))


def quiet_incumbent(draft: ExpertDraft) -> None:
    _reserved(draft, draft.type(32, 48, families="mr"), "idle")
    _worker(draft, draft.type(32, 48), "high")


def rotation(draft: ExpertDraft) -> None:
    """Two reservations and three machines, each of which could move into a larger or smaller reservation."""
    _reserved(draft, draft.type(48, 64, families="mr"), "low")
    _reserved(draft, draft.type(16, 32), draft.rng.choice(("low", "high")))
    _worker(draft, draft.type(32, 48), "high")


def contested_reservation(draft: ExpertDraft) -> None:
    """Two busy machines that compete for one reservation, and an unused database reservation."""
    _reserved(draft, draft.type(48, families="mr"), draft.rng.choice(("low", "idle")))
    _worker(draft, draft.type(32, families="mr"), "high")
    _worker(draft, draft.type(48, 64, families="cm"), "high")
    draft.reserve(draft.type(4, 8, kind="database"))


def standby(draft: ExpertDraft, kind: MachineKind = "instance") -> None:
    type = draft.type(*((8, 16) if kind == "instance" else (4, 8)), kind=kind)
    _spare(draft, type, [_worker(draft, type, "low")])


def database_standby(draft: ExpertDraft) -> None:
    standby(draft, "database")


def shared_standby(draft: ExpertDraft) -> None:
    """A standby that is as large as its two primaries together."""
    family = draft.rng.choice("cmr")
    primaries = [_worker(draft, draft.type(8, families=family), load) for load in ("low", "high")]
    _spare(draft, draft.type(16, families=family), primaries)


def two_spares(draft: ExpertDraft) -> None:
    """A busy machine and two idle ones, each of which may or may not be its standby."""
    type = draft.type(8, 16)
    primary = _worker(draft, type, "low")
    for _ in range(2):
        _spare(draft, type, [primary])


def retired_host(draft: ExpertDraft) -> None:
    draft.twist(draft.volume(attached_to=_quiet(draft).id), twists.DEPENDENCY)


def retired_pair(draft: ExpertDraft) -> None:
    draft.dependencies.append((_quiet(draft).id, _dependency(draft, "database").id))


def old_image(draft: ExpertDraft) -> Resource:
    image = draft.twist(draft.add("image"), twists.UNMETERED)
    size_gb = draft.rng.randrange(500, 3000, 50)
    draft.twist(draft.add("snapshot", size_gb=size_gb, attached_to=image.id, age_days=image.age_days), twists.DATA)
    return image


def retired_gateway(draft: ExpertDraft) -> None:
    gateway = draft.twist(draft.gateway("nat_gateway", busy=False), twists.GATEWAY)
    draft.twist(draft.add("address", attached_to=gateway.id), twists.UNMETERED)


def retired_site(draft: ExpertDraft) -> None:
    """A load balancer, its one target and that target's volume."""
    balancer, target = draft.twist(draft.gateway("load_balancer", busy=False), twists.GATEWAY), _dependency(draft)
    draft.dependencies.append((balancer.id, target.id))
    draft.twist(draft.volume(attached_to=target.id), twists.DEPENDENCY)


def ring(draft: ExpertDraft) -> None:
    """Three machines that depend on each other in a cycle. Either all of them are needed or none is."""
    ids = [_quiet(draft).id, _dependency(draft).id, _dependency(draft).id]
    draft.dependencies += zip(ids, ids[1:] + ids[:1], strict=True)


def build_host(draft: ExpertDraft) -> None:
    """A quiet host relies on an image, which holds a snapshot."""
    draft.dependencies.append((_quiet(draft).id, old_image(draft).id))


def shared_store(draft: ExpertDraft) -> None:
    """Two quiet hosts rely on one database, which is needed if either of them is."""
    store = _dependency(draft, "database")
    draft.dependencies += [(_quiet(draft).id, store.id), (_dependency(draft).id, store.id)]


class Slot(NamedTuple):
    """A group of templates, from which each account takes `picks`. The `test` split uses those in `held_out`."""

    seen: tuple[Template, ...]
    held_out: tuple[Template, ...]
    picks: int = 1


SLOTS = (
    Slot((uniform_cluster, cluster_with_a_large_member), (mixed_cluster, reserved_cluster)),
    Slot((one_replica, two_replicas), (unequal_replicas, reserved_replica)),
    Slot((handover, handover_and_spare, quiet_incumbent), (rotation, contested_reservation)),
    Slot((standby, database_standby), (shared_standby, two_spares)),
    Slot((retired_host, retired_pair, old_image, retired_gateway), (retired_site, ring, build_host, shared_store), 2),
)


def generate_expert(rng: Random, held_out: bool) -> ExpertDraft:
    draft = ExpertDraft(rng, held_out)
    _services(draft)
    for slot in SLOTS:
        for template in rng.sample(slot.held_out if held_out else slot.seen, slot.picks):
            template(draft)
            draft.templates.append(template.__name__)
    return draft


def _services(draft: ExpertDraft) -> None:
    """Add four resources that visibly cannot be changed, and a busy volume whose type may be too expensive."""
    rng, group, type = draft.rng, draft.name(), draft.type(4, 8, 16)
    draft.services += [draft.host(type, rng.choice(("low", "high")), autoscaling_group=group) for _ in range(2)]
    balancer, gateway = draft.gateway("load_balancer", busy=True), draft.gateway("nat_gateway", busy=True)
    for each in draft.services:
        draft.dependencies += [(balancer.id, each.id), (each.id, gateway.id)]
    iops = rng.choice((None, rng.randrange(3500, 6500, 500)))
    volume = draft.add(
        "volume",
        type="io1" if iops else "gp2",
        size_gb=rng.randrange(900, 2500, 50),
        iops=iops,
        attached_to=draft.services[0].id,
        usage=traces.traffic(rng, rng.uniform(300, 1800)),
    )
    draft.twist(volume, {twists.io_surge: 1})


def _worker(draft: ExpertDraft, type: str, load: Load) -> Resource:
    return draft.twist(draft.host(type, load), twists.QUIET if load == "idle" else twists.BUSY)


def _reserved(draft: ExpertDraft, type: str, load: Load) -> None:
    _worker(draft, type, load)
    draft.reserve(type)


def _quiet(draft: ExpertDraft) -> Resource:
    return _worker(draft, draft.type(2, 4, 8), "idle")


def _dependency(draft: ExpertDraft, kind: MachineKind = "instance") -> Resource:
    return draft.twist(draft.host(draft.type(2, 4, kind=kind), "idle"), twists.DEPENDENCY)


def _spare(draft: ExpertDraft, type: str, primaries: list[Resource]) -> None:
    spare = draft.host(type, "idle")
    if draft.rng.random() < 0.7:
        draft.record(spare, standby_for=tuple(each.id for each in primaries))
        draft.dependencies += [(each.id, spare.id) for each in primaries]
    else:
        draft.twist(spare, twists.DEPENDENCY)


def _cluster(draft: ExpertDraft, types: list[str]) -> None:
    members = [draft.twist(draft.host(each, draft.rng.choice(("low", "high"))), twists.MEMBER) for each in types]
    draft.cluster(members, draft.rng.randint(1, 2))


def _replica_set(draft: ExpertDraft, types: list[str]) -> None:
    """A source and its read replicas, which share its reads."""
    source = _worker(draft, types[0], "high")
    replicas = [draft.twist(draft.host(each, "low", replica_of=source.id), twists.REPLICA) for each in types[1:]]
    draft.cluster([source, *replicas], draft.rng.randint(1, len(replicas)))
