"""A manifest as a running system: its workloads, and the objects that belong to each."""

from collections.abc import Iterator

from envhost_configdebug.documents.checks import MAX_CHECKED, items
from envhost_configdebug.documents.syntax.nodes import ABSENT, Node
from envhost_configdebug.formats.kubernetes.syntax.manifest import Manifest, Resource

_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob")


class Workload:
    def __init__(self, resource: Resource) -> None:
        self.name, self.namespace, self.kind = resource.name, resource.namespace, resource.kind_name
        self.spec = resource.root["spec"]
        template = (self.spec["jobTemplate"]["spec"] or self.spec)["template"]
        self.labels, self.pod = template["metadata"]["labels"], template["spec"]
        self.main = self.pod["containers"][0]
        self.containers = items(self.pod["containers"]) + items(self.pod["initContainers"])
        self.ports = {port["name"].raw: port["containerPort"].raw for port in items(self.main["ports"])}
        """The numbers of the main container's ports, by name. It serves its clients on the first."""

    def port_number(self, name_or_number: str) -> str:
        return self.ports.get(name_or_number, name_or_number)

    def logs(self, message: str) -> str:
        return f"[pod/{self.name}] {message}"


class System:
    def __init__(self, manifest: Manifest) -> None:
        self._resources = [each for each in manifest.resources[:MAX_CHECKED] if each.kind]
        self.workloads = [Workload(each) for each in self.all(*_KINDS)]

    def all(self, *kinds: str) -> list[Resource]:
        return [each for each in self._resources if each.kind_name in kinds]

    def find(self, kind: str, namespace: str, name: str) -> Node:
        found = (each.root for each in self.all(kind) if each.name == name and each.namespace == namespace)
        return next(found, ABSENT)

    def owner(self, resource: Resource) -> Workload | None:
        """Returns the workload that an object is named after.

        For the Service `orders-db-peers`, that is `orders-db`.
        """
        named = (each for each in self.workloads if f"{resource.name}-".startswith(f"{each.name}-"))
        beside = [each for each in named if each.namespace == resource.namespace]
        return max(beside, key=lambda each: len(each.name), default=None)

    def owned(self, *kinds: str) -> Iterator[tuple[Resource, Workload]]:
        return ((each, owner) for each in self.all(*kinds) if (owner := self.owner(each)))

    def others(self, workload: Workload) -> list[Workload]:
        """Returns a few of the other workloads, whose names and labels may be copied by mistake."""
        return [each for each in self.workloads[:4] if each is not workload]
