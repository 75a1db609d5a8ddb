"""Checks of scaling, rollouts, disruption budgets, schedules, tolerations and RBAC."""

import re
from collections.abc import Iterator

from envhost_configdebug.common.base import Hints
from envhost_configdebug.documents.changes import Part, remove, swap, write
from envhost_configdebug.documents.checks import Check, Mistake, agree, items, replaced
from envhost_configdebug.formats.kubernetes.expert import needs
from envhost_configdebug.formats.kubernetes.expert.system import System

DAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
API_GROUPS = {"pods": "", "nodes": "", "deployments": "apps", "jobs": "batch", "ingresses": "networking.k8s.io"}


def autoscalers(system: System, required: Hints) -> Iterator[Check]:
    for scaler, owner in system.owned("HorizontalPodAutoscaler"):
        spec = scaler.root["spec"]
        least, most, target = map(Part, (spec["minReplicas"], spec["maxReplicas"], spec["scaleTargetRef"]["name"]))
        wanted = required.get(needs.SCALE.format(owner.name), f"{least.text} and {most.text}").partition(" and ")
        symptom = f"HorizontalPodAutoscaler {scaler.name}: ScalingLimited"
        yield agree({least: wanted[0], most: wanted[2]}, symptom, [Mistake("scale-bounds-swapped", swap(least, most))])
        wrong = [each.name for each in system.others(owner) if each.kind == owner.kind]
        symptom = f"{owner.name} gains no pods although it is overloaded"
        yield agree({target: owner.name}, symptom, replaced("scales-other-workload", target, wrong))


def rollouts(system: System, required: Hints) -> Iterator[Check]:
    for workload in system.workloads:
        update = workload.spec["strategy"]["rollingUpdate"]
        surge, unavailable = Part(update["maxSurge"]), Part(update["maxUnavailable"])
        wanted = required.get(needs.SURGE.format(workload.name))
        mistakes = [Mistake("rollout-bounds-swapped", swap(surge, unavailable))] if update else []
        symptom = f"{workload.name} has too few ready pods during a rollout"
        yield agree({surge: wanted, unavailable: "0"} if wanted else {}, symptom, mistakes)


def budgets(system: System, required: Hints) -> Iterator[Check]:
    for budget, owner in system.owned("PodDisruptionBudget"):
        bound = budget.root["spec"]["maxUnavailable"] or budget.root["spec"]["minAvailable"]
        key, count, replicas = Part(bound.head), Part(bound), owner.spec["replicas"].value
        wanted = required.get(needs.DRAINED.format(owner.name), count.text)
        if type(replicas) is not int or not re.fullmatch("[0-9]{1,9}", wanted):
            continue
        ways = {"maxUnavailable": wanted, "minAvailable": str(replicas - int(wanted))}
        holds = ways.get(key.text) == count.text or not required
        other_way = [write({key: "minAvailable", count: ways["minAvailable"]})]
        mistakes = [Mistake("budget-inverted", write({key: "minAvailable"}), other_way)]
        is_floor = key.text == "minAvailable" and type(bound.value) is int
        taken = max(replicas - bound.value, 0) if is_floor else count.text
        symptom = f"kubectl drain: evicted {taken} of the pods of {owner.name} at once"
        yield Check(holds, bound, symptom, write({key: "maxUnavailable", count: wanted}), mistakes)


def _cron_fields(when: str) -> list[str]:
    """Returns the fields for a time such as `each Monday at 02:15`."""
    found = re.match(r"each (\w+) at 0?(\d+):0?(\d+)", when)
    return [found[3], found[2], "*", "*", str(DAYS.index(found[1])) if found[1] in DAYS else "*"] if found else []


def _cron_field(text: str) -> str:
    names = {day[:3].lower(): str(number) for number, day in enumerate(DAYS)}
    return names.get(text.lower(), text.lstrip("0") or "0")


def schedules(system: System, required: Hints) -> Iterator[Check]:
    for workload in system.workloads:
        if fields := Part(workload.spec["schedule"]).groups(r"^(\S+) (\S+) (\S+) (\S+) (\S+)$"):
            minute, hour, date, _, day = fields
            wanted = _cron_fields(required.get(needs.RUNS.format(workload.name), ""))
            pairs = [(date, day)] * (day.text not in ("*", "0"))
            pairs += [(minute, hour)] * bool(re.fullmatch("1?[0-9]|2[0-3]", minute.text))
            mistakes = [Mistake("schedule-fields-swapped", swap(*pair)) for pair in pairs]
            symptom = f"CronJob {workload.name} did not run when it was due"
            yield agree(dict(zip(fields, wanted, strict=False)), symptom, mistakes, _cron_field)


def tolerations(system: System, required: Hints) -> Iterator[Check]:
    for workload in system.workloads:
        toleration = workload.pod["tolerations"][0]
        effect, any_effect = Part(toleration["effect"]), [remove(toleration, "effect")]
        wanted = required.get(needs.TAINT.format(workload.name), effect.text).rpartition(":")[2]
        wrong = write({effect: "NoExecute" if effect.text == "NoSchedule" else "NoSchedule"})
        if effect.text:
            symptom = f"the tainted nodes have no pod of {workload.name}"
            yield agree({effect: wanted}, symptom, [Mistake("taint-not-tolerated", wrong, any_effect)])


def access(system: System, required: Hints) -> Iterator[Check]:
    for role in system.all("Role", "ClusterRole"):
        for rule in items(role.root["rules"]):
            group, resource = Part(rule["apiGroups"][0]), rule["resources"][0].raw
            if resource in API_GROUPS and len(rule["apiGroups"].items) == 1 and group.text != "*":
                symptom = f'[pod/{role.name}] {resource} is forbidden: cannot list resource "{resource}"'
                wrong = [write({group: each}) for each in ("", "apps") if each != group.text]
                yield agree({group: API_GROUPS[resource]}, symptom, [Mistake("wrong-api-group", e) for e in wrong])
    for binding in system.all("RoleBinding", "ClusterRoleBinding"):
        for subject in items(binding.root["subjects"]):
            name, namespace = subject["name"].raw, Part(subject["namespace"])
            homes = [each.namespace for each in system.all("ServiceAccount") if each.name == name]
            if len(homes) == 1 and namespace.text:
                symptom = f'User "system:serviceaccount:{homes[0]}:{name}" cannot list anything: forbidden'
                wrong_homes = ["kube-system", *(each.namespace for each in system.workloads[:4])]
                yield agree({namespace: homes[0]}, symptom, replaced("binds-other-account", namespace, wrong_homes))


RULES = (autoscalers, rollouts, budgets, schedules, tolerations, access)
