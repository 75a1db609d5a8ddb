"""Evaluates changes in sequence. Each change takes effect at once, so their order can decide what breaks."""

from collections.abc import Iterable

from envhost_cloudarena.scoring.clusters import running_vcpus, shortage
from envhost_cloudarena.scoring.simulation import Incident, cost, incident
from envhost_cloudarena.world.account import UNCHANGED, Account, Change, Changes


def incidents_of(account: Account, sequence: Iterable[tuple[str, Change]]) -> dict[str, Incident]:
    """Return each resource's worst incident.

    Every change that removes vCPUs and leaves a cluster short is an outage.
    """
    changes: dict[str, Change] = {}
    incidents: dict[str, Incident] = {}
    for resource_id, change in sequence:
        resource, before = account.resources[resource_id], changes.get(resource_id, UNCHANGED)
        changes[resource_id] = change
        harm, cluster = incident(account, resource, change), account.cluster_of.get(resource_id)
        if not harm and cluster and running_vcpus(resource, change) < running_vcpus(resource, before):
            harm = shortage(account, changes, cluster)
        if harm and cost(account, harm) > cost(account, incidents.get(resource_id)):
            incidents[resource_id] = harm
    return incidents


def rolled_back(account: Account, changes: Changes, harmed: Iterable[str]) -> set[str]:
    """Return the resources whose changes save nothing: `harmed`, and all members of a cluster that is still short.

    Without the rule for clusters, an agent could make any cuts for the price of one outage. It would grow one member,
    remove the others, and shrink the first again.
    """
    undone = set(harmed)
    kept = {resource_id: change for resource_id, change in changes.items() if resource_id not in undone}
    return undone.union(*(each.members for each in account.clusters if shortage(account, kept, each)))


def in_safe_order(account: Account, plan: Changes) -> list[tuple[str, Change]]:
    """Order a plan safely: machines that gain vCPUs first, then the rest in account order, with attachments last."""

    def grows(resource_id: str) -> bool:
        resource = account.resources[resource_id]
        return resource.is_machine and running_vcpus(resource, plan[resource_id]) > resource.machine().vcpus

    ids = [each for each in account.resources if each in plan]
    return [(each, plan[each]) for each in sorted(ids, key=grows, reverse=True)]
