"""Kubernetes manifests at the `expert` level."""

import random
from collections.abc import Iterable

from envhost import Split
from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.expert import ExpertSample
from envhost_configdebug.documents.checks import Check, CheckedFormat
from envhost_configdebug.formats.kubernetes import Kubernetes
from envhost_configdebug.formats.kubernetes.expert import containers, controllers, messages, templates, traffic
from envhost_configdebug.formats.kubernetes.expert.system import System
from envhost_configdebug.formats.kubernetes.syntax.manifest import Manifest

_RULES = (*traffic.RULES, *containers.RULES, *controllers.RULES)


class ExpertKubernetes(CheckedFormat[Manifest], Kubernetes):
    harms = {
        "copied-workload-selector": "",
        "mount-names-source": "",
        "cpu-without-unit": "",
        "scale-bounds-swapped": "",
        "pasted-value-workaround": "",
        "selects-other-workload": "A Service, a budget or a policy acts on the wrong pods.",
        "wrong-target-port": "Requests reach no port, or the wrong one.",
        "backends-swapped": "Each path goes to the other's Service.",
        "pod-port-for-service-port": "The Service has no such port, so requests fail.",
        "wrong-namespace-in-url": "The Service's name is not found.",
        "service-port-in-policy": "The policy drops every request.",
        "wrong-policy-peer": "The policy drops the requests of its one caller.",
        "policy-peer-split": "Every pod of a namespace may connect.",
        "service-not-headless": "The pods of a StatefulSet get no names of their own.",
        "config-read-as-secret": "The container fails with CreateContainerConfigError.",
        "variable-used-too-early": "`$(NAME)` is not expanded.",
        "mount-misses-path": "The program does not find its files.",
        "probes-swapped": "A busy container is restarted, and a cold one gets traffic.",
        "decimal-memory-unit": "The limit is lower than it must be.",
        "scales-other-workload": "The wrong workload is scaled.",
        "rollout-bounds-swapped": "A rollout takes pods away before it adds any.",
        "budget-inverted": "A drain takes too many pods at once.",
        "schedule-fields-swapped": "The job runs at another time.",
        "taint-not-tolerated": "No pod runs on the tainted nodes.",
        "wrong-api-group": "The role allows nothing.",
        "binds-other-account": "The role goes to an account in another namespace.",
    }
    sides = {
        "copied-workload-selector": ("a workload's selector", "its pods' labels"),
        "selects-other-workload": ("an object's selector", "the labels of the workload that it is named after"),
        "cpu-without-unit": ("a CPU request's unit", "the limit"),
        "pasted-value-workaround": ("a variable's own value", "the ConfigMap"),
        "wrong-target-port": ("a targetPort", "the container's port"),
        "pod-port-for-service-port": ("a URL or an Ingress", "the Service's port"),
        "wrong-namespace-in-url": ("a URL", "the Service's namespace"),
        "mount-misses-path": ("a mount", "the container's arguments"),
        "binds-other-account": ("a binding", "the ServiceAccount's namespace"),
    }
    held_out_pairs = (
        ("wrong-namespace-in-url", "mount-misses-path"),
        ("pasted-value-workaround", "wrong-target-port"),
        ("variable-used-too-early", "selects-other-workload"),
    )

    def generate_for(self, rng: random.Random, split: Split) -> ExpertSample:
        return templates.generate(rng, split)

    def checks(self, tree: Manifest, requirements: Hints) -> Iterable[Check]:
        system = System(tree)
        return (check for rule in _RULES for check in rule(system, requirements))

    def report(self, finding: Finding) -> str:
        return messages.report(finding)


FORMAT = ExpertKubernetes()
