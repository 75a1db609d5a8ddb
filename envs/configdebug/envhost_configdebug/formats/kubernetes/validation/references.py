"""Checks references between objects, and values that the server accepts but that stop a pod from running.

A file rarely describes a whole cluster, so an undeclared name is a fault only if it is a typo of a declared one.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from envhost_configdebug.common.typos import TypoIndex
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.kubernetes.syntax import values
from envhost_configdebug.formats.kubernetes.syntax.manifest import Field, Problem, Resource
from envhost_configdebug.formats.kubernetes.validation.pod_rules import PROBES, containers
from envhost_configdebug.formats.kubernetes.validation.schema import shown

_TARGET_KINDS = {
    **{
        (owner, "name"): "ConfigMap"
        for owner in ("ConfigMapKeySelector", "ConfigMapEnvSource", "ConfigMapVolumeSource")
    },
    **{(owner, "name"): "Secret" for owner in ("SecretKeySelector", "SecretEnvSource")},
    **{(owner, "secretName"): "Secret" for owner in ("SecretVolumeSource", "IngressTLS")},
    ("PersistentVolumeClaimVolumeSource", "claimName"): "PersistentVolumeClaim",
    ("PodSpec", "serviceAccountName"): "ServiceAccount",
    ("IngressServiceBackend", "name"): "Service",
    ("StatefulSetSpec", "serviceName"): "Service",
}
_PLACEHOLDER = re.compile(r"\$\{\w+\}|\$\(\w+\)|\$\w+|<[\w-]+>|\{\{[^{}]*\}\}|\b[A-Z][A-Z_]++\b")
"""A part of an image's name that a script fills in before the manifest is applied."""
_NAMING_THEIR_KIND = (
    "autoscaling.v1.CrossVersionObjectReference",
    "autoscaling.v2.CrossVersionObjectReference",
    "RoleRef",
)


class Pod(NamedTuple):
    """A pod, or a template of pods."""

    resource: Resource
    labels: Node
    spec: Node


def pods(resource: Resource) -> Iterator[Pod]:
    for node in resource.of_type("Pod", "PodTemplateSpec"):
        yield Pod(resource, node["metadata"]["labels"], node["spec"])


def target_kind(field: Field) -> str | None:
    """Returns the kind of object that a field names, if it names one."""
    if field.name == "name" and field.owner in _NAMING_THEIR_KIND:
        return field.parent["kind"].raw
    return _TARGET_KINDS.get((field.owner, field.name))


def volumes(pod: Pod) -> dict[str, Node]:
    """Returns the `name` of each volume that the pod may mount."""
    claims = [claim["metadata"] for claim in pod.resource.root["spec"]["volumeClaimTemplates"].items]
    return {each["name"].raw: each["name"] for each in (*pod.spec["volumes"].items, *claims)}


def named_ports(owners: list[Node]) -> dict[str, Node]:
    return {port["name"].raw: port for owner in owners for port in owner["ports"].items if port["name"].raw}


def _silent(node: Node, why: str, code: str, expected: object) -> Problem:
    return Problem(node, f"{shown(node)}: {why}", code, expected, silent=True)


class Cluster:
    """An index of the objects and pods that a file declares."""

    def __init__(self, resources: list[Resource]) -> None:
        self._objects: dict[tuple[str, str], dict[str, Resource]] = defaultdict(dict)
        self._pods = [pod for resource in resources for pod in pods(resource)]
        self._ports = [named_ports(containers(pod.spec)) for pod in self._pods]
        self._labelled: dict[tuple[str, str], dict[str, set[int]]] = defaultdict(dict)
        self._namesakes = {(pod.resource.namespace, pod.resource.name): pod for pod in self._pods}
        for resource in resources:
            self._objects[resource.namespace, resource.kind_name][resource.name] = resource
        for index, pod in enumerate(self._pods):
            for key, value in pod.labels.fields.items():
                self._labelled[pod.resource.namespace, key].setdefault(value.raw, set()).add(index)
        self._object_names = functools.cache(lambda *scope: TypoIndex(self._objects[scope]))
        self._label_values = functools.cache(lambda *scope: TypoIndex(self._labelled[scope]))

    def find(self, namespace: str, kind: str, name: str) -> Resource | None:
        return self._objects[namespace, kind].get(name)

    def problems(self, resource: Resource) -> Iterator[Problem]:
        for pod in pods(resource):
            yield from _pod_problems(pod)
        if resource.kind and resource.kind.name == "Service":
            yield from self._selection(resource)
        for field in resource.fields:
            if field.name in ("name", "secretName", "claimName", "serviceAccountName", "serviceName"):
                yield from self._reference(resource.namespace, field)

    def _reference(self, namespace: str, field: Field) -> Iterator[Problem]:
        kind, source = target_kind(field), field.parent
        if not kind or source["optional"].value is True:
            return
        target = self.find(namespace, kind, field.node.raw)
        if not target:
            if meant := self._object_names(namespace, kind).meant_by(field.node.raw):
                yield _silent(field.node, f'{kind} not found; this file declares "{meant}"', "replace", [meant])
        elif field.owner == "IngressServiceBackend":
            ports = target.root["spec"]["ports"].items
            for wanted, key in ((source["port"]["number"], "port"), (source["port"]["name"], "name")):
                if wanted.raw and ports and wanted.raw not in (known := [port[key].raw for port in ports[:100]]):
                    yield _silent(wanted, f'Service "{target.name}" has no such port', "port", known)
        else:
            held = [target.root[part] for part in ("data", "stringData", "binaryData")]
            for read in (source["key"], *(item["key"] for item in source["items"].items)):
                if read.raw and any(part.fields for part in held) and not any(part[read.raw] for part in held):
                    yield _silent(read, f'couldn\'t find key in {kind} "{target.name}"', "key-of", held)

    def _selection(self, service: Resource) -> Iterator[Problem]:
        spec, namespace = service.root["spec"], service.namespace
        wanted = spec["selector"].fields
        groups = sorted(
            (self._labelled[namespace, key].get(value.raw, set()) for key, value in wanted.items()), key=len
        )
        if not groups or groups[0].intersection(*groups[1:]):
            selected = sorted(groups[0].intersection(*groups[1:]))[:20] if groups else []
            names = [name for index in selected for name in self._ports[index]]
            for target in (port["targetPort"] for port in spec["ports"].items):
                named = isinstance(target.value, str) and not values.port_name(target.raw)
                if selected and named and not any(target.raw in self._ports[index] for index in selected):
                    yield _silent(
                        target, "no selected pod has a port of this name, so there is no endpoint", "enum", names
                    )
            return
        namesake = self._namesakes.get((namespace, service.name))
        for key, value in wanted.items():
            meant = self._label_values(namespace, key).meant_by(value.raw)
            if namesake and namesake.labels[key].raw not in ("", value.raw):
                meant = namesake.labels[key].raw
            if meant:
                yield _silent(
                    value, f'selects no pod; the pods here have {key[:80]}: "{meant[:80]}"', "replace", [meant]
                )


def _pod_problems(pod: Pod) -> Iterator[Problem]:
    declared = volumes(pod)
    for container in containers(pod.spec):
        for mount in container["volumeMounts"].items + container["volumeDevices"].items:
            if mount["name"].raw and mount["name"].raw not in declared:
                yield Problem(
                    mount["name"], f"Not found: {shown(mount['name'])} is not among the volumes", "volume", declared
                )
        if (image := container["image"]).raw and (why := values.image(_PLACEHOLDER.sub("x", image.raw))):
            yield _silent(image, why, "image", None)
        ports = named_ports([container])
        for port in (container[probe][action]["port"] for probe in PROBES for action in ("httpGet", "tcpSocket")):
            if isinstance(port.value, str) and not values.port_name(port.raw) and port.raw not in ports:
                yield _silent(port, "the container has no port of this name, so the probe cannot run", "enum", ports)
        for amount in (container["resources"][bound]["memory"] for bound in ("requests", "limits")):
            if amount.raw.endswith("m") and 0 < (values.quantity(amount.raw) or 0) < 1000:
                yield _silent(amount, "m means thousandths of a byte; megabytes are M or Mi", "quantity", None)
