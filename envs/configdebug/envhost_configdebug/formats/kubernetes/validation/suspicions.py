"""Findings that are often intentional in a manifest. They count only if the user says that the file is broken.

An undeclared name may exist in the cluster. It is suspicious only if the file has an unused object of that kind.
"""

from collections.abc import Iterator, Mapping

from envhost_configdebug.common.base import Declarations, Finding
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.documents.syntax.nodes import Node, Route
from envhost_configdebug.formats.kubernetes.syntax.manifest import Manifest, Resource
from envhost_configdebug.formats.kubernetes.validation.references import Pod, pods, target_kind
from envhost_configdebug.formats.kubernetes.validation.schema import shown

_MAX_OBJECTS = 200


def findings(manifest: Manifest, declared: Mapping[str, Declarations]) -> Iterator[Finding]:
    resources = manifest.resources[:_MAX_OBJECTS]
    yield from _unknown_names(resources, {title for each in declared.values() for title in each})
    yield from _idle_services(resources)


def _finding(resource: Resource, route: Route, why: str, meant: list[str], other: Node) -> Finding:
    node = resource.root.at(route)
    message = f'{resource.kind_name} "{resource.name[:63]}" will not work: {shown(node)}: {why}'
    at = Violation((resource.label, *route), node, resource.root.at(route[:-1]), meant)
    return Finding(node.head.line, message, "replace", at, silent=True, other_lines=(other.head.line,))


def _unknown_names(resources: list[Resource], elsewhere: set[str]) -> Iterator[Finding]:
    uses = [(each, field, kind) for each in resources for field in each.fields if (kind := target_kind(field))]
    used = {(kind, field.node.raw) for _, field, kind in uses}
    known = {f"{each.kind_name} {each.name}" for each in resources} | elsewhere
    idle = {each.kind_name: each for each in resources if (each.kind_name, each.name) not in used}
    for resource, field, kind in uses:
        is_needed = field.node.raw and not field.parent["optional"].value and field.owner != "IngressTLS"
        if is_needed and kind in idle and f"{kind} {field.node.raw}" not in known:
            why = f'{kind} not found; this file declares "{idle[kind].name[:63]}", which nothing uses'
            yield _finding(resource, field.route, why, [idle[kind].name], idle[kind].root["metadata"]["name"])


def _idle_services(resources: list[Resource]) -> Iterator[Finding]:
    services = [each for each in resources if each.kind_name == "Service" and each.root["spec"]["selector"].fields]
    here = [pod for each in resources for pod in pods(each)]
    unserved = [pod for pod in here if not any(_selects(service, pod) for service in services)]
    for service in services:
        if not any(_selects(service, pod) for pod in here):
            for key, value in service.root["spec"]["selector"].fields.items():
                labels = [pod.labels[key] for pod in unserved if pod.labels[key]]
                if labels and all(each.raw != value.raw for each in labels):
                    meant = [each.raw for each in labels]
                    yield _finding(service, ("spec", "selector", key), "selects no pod in this file", meant, labels[0])


def _selects(service: Resource, pod: Pod) -> bool:
    return all(pod.labels[key].raw == value.raw for key, value in service.root["spec"]["selector"].fields.items())
