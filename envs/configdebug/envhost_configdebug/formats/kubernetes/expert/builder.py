"""Building blocks for generated manifests. Each records its own requirements."""

import random
from typing import Any

import yaml

from envhost import Split
from envhost_configdebug.common.expert import ExpertSample
from envhost_configdebug.common.vocabulary import NameGenerator
from envhost_configdebug.documents.checks import IN_PLACE

Data = dict[str, Any]

_VERSIONS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet"), "apps/v1"),
    **dict.fromkeys(("Ingress", "NetworkPolicy"), "networking.k8s.io/v1"),
    **dict.fromkeys(("ClusterRole", "ClusterRoleBinding"), "rbac.authorization.k8s.io/v1"),
    "CronJob": "batch/v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "PodDisruptionBudget": "policy/v1",
}
_GIVEN = (
    "The objects' names and namespaces, the pods' labels, the containers' images, arguments and ports, and each "
    "`port` in a Service are right. An object that is named after a workload is for that workload. The namespaces "
    "exist, and so does each Secret whose name ends in -login or -tls."
)


class Inline(dict[str, Any]):
    """A mapping that is written on one line."""


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, Inline):
            return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=True)
        if isinstance(data, tuple):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        return super().represent_data(data)


class Builder:
    """A file under construction. In its objects, a tuple is a list that is written on one line."""

    def __init__(self, rng: random.Random, split: Split) -> None:
        self.rng, self.names = rng, NameGenerator(rng, split)
        self.namespace = self.names.project
        self.label = rng.choice(("app", "app.kubernetes.io/name", f"{self.names.brand}.example/component"))
        self.ports = rng.sample(range(3100, 9900), 12)
        self._objects: list[Data] = []
        self._requirements: dict[str, str] = {}

    def need(self, subject: str, name: str, value: object) -> None:
        self._requirements[subject.format(name)] = str(value)

    def add(self, kind: str, name: str, namespace: str = "", **rest: Any) -> None:
        metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
        self._objects.append({"apiVersion": _VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **rest})

    def sample(self, template: str, purpose: str) -> ExpertSample:
        text = yaml.dump_all(self._objects, Dumper=_Dumper, sort_keys=False, width=200)
        requirements = dict(self.rng.sample(list(self._requirements.items()), len(self._requirements)))
        return ExpertSample(text, f"{purpose} {_GIVEN} {IN_PLACE}", template=template, requirements=requirements)
