"""Decides which changes AWS would carry out, and gives the reason for each refusal.

A refusal depends only on what the observation shows, so an agent cannot use refusals in place of checks.
"""

from envhost_cloudarena.world.account import ARCHIVED, DELETED, UNCHANGED, Account, Change, Changes, Resource

SSD_TYPES = ("gp3", "gp2")


class Refused(Exception):
    """Raised for a change that AWS would refuse. The message is the reason."""


def one_size_down(resource: Resource, current: Change = UNCHANGED) -> str | None:
    """Return the default type for a resize: the family's next smaller size, or gp3 for another SSD volume."""
    if resource.is_machine:
        return resource.machine(current.type).one_size_down
    return "gp3" if resource.kind == "volume" and (current.type or resource.type) in ("gp2", "io1", "io2") else None


def other_types(resource: Resource) -> list[str]:
    """Every type that the resource can be given, cheapest first."""
    if resource.autoscaling_group:
        return []
    if resource.is_machine:
        architecture = resource.machine().architecture
        machines = resource.types.values()
        return [each.name for each in machines if each.architecture == architecture and each.name != resource.type]
    return [each for each in SSD_TYPES if each != resource.type] if resource.kind == "volume" else []


def resize(changes: Changes, resource: Resource, new_type: str | None) -> Change:
    """The resource's state after a resize, which leaves a stopped instance stopped."""
    current = _changeable(changes, resource)
    if not resource.is_machine and resource.kind != "volume":
        raise Refused("only an instance, a database or a volume can be resized")
    if resource.kind == "database" and current.status == "stopped":
        raise Refused("a stopped database cannot be modified")
    new_type = new_type or one_size_down(resource, current)
    if new_type is None:
        raise Refused("its family has no smaller type, and storage cannot shrink")
    if new_type == (current.type or resource.type):
        raise Refused(f"it is {new_type} already")
    if new_type == resource.type:
        return Change(status=current.status)
    if resource.kind == "volume":
        if new_type not in SSD_TYPES:
            raise Refused("a volume can become gp2 or gp3, and its storage cannot shrink")
    elif new_type not in resource.types:
        raise Refused(f"{new_type!r} is not a known {resource.kind} type")
    elif (theirs := resource.machine(new_type).architecture) != resource.machine().architecture:
        raise Refused(f"{new_type} is {theirs}, and a resize keeps the architecture")
    return Change(status=current.status, type=new_type)


def stop(account: Account, changes: Changes, resource: Resource) -> Change:
    """The resource's state after a stop."""
    current = _changeable(changes, resource)
    if not resource.is_machine:
        raise Refused("only an instance or a database can be stopped")
    if current.status == "stopped":
        raise Refused("it is stopped already")
    if resource.kind == "database":
        replicas = (each.id for each in account.resources.values() if each.replica_of == resource.id)
        if any(_exists(changes, partner) for partner in (resource.replica_of, *replicas)):
            raise Refused("a read replica, or its source, cannot be stopped")
    return Change(status="stopped", type=current.type)


def delete(changes: Changes, resource: Resource, snapshot: bool) -> Change:
    """The resource's state after a deletion."""
    _changeable(changes, resource)
    if _exists(changes, resource.attached_to):
        tie = "behind the registered image" if resource.kind == "snapshot" else "attached to"
        raise Refused(f"it is {tie} {resource.attached_to}")
    if snapshot and resource.kind not in ("database", "volume"):
        raise Refused("only a database or a volume can have a final snapshot")
    return ARCHIVED if snapshot else DELETED


def _exists(changes: Changes, resource_id: str | None) -> bool:
    return resource_id is not None and changes.get(resource_id, UNCHANGED).status != "deleted"


def _changeable(changes: Changes, resource: Resource) -> Change:
    if not _exists(changes, resource.id):
        raise Refused("it has been deleted")
    if resource.autoscaling_group:
        raise Refused(f"Auto Scaling group {resource.autoscaling_group} would replace it with one just like it")
    return changes.get(resource.id, UNCHANGED)
