"""The server's rules for the controllers of pods, and for their rollouts and schedules."""

import re
from collections.abc import Iterator

from envhost_configdebug.common import cron
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.kubernetes.syntax import values
from envhost_configdebug.formats.kubernetes.syntax.manifest import Problem, is_set, number
from envhost_configdebug.formats.kubernetes.validation.rules import Rules, forbidden
from envhost_configdebug.formats.kubernetes.validation.schema import invalid, required, unsupported

_DESCRIPTORS = r"@(yearly|annually|monthly|weekly|daily|midnight|hourly|every ([0-9.]+(ns|us|ms|s|m|h))+)"

RULES = Rules()
RULES.exclusive("PodDisruptionBudgetSpec", "minAvailable", "maxUnavailable", needed=False)


@RULES.add("DeploymentSpec", "StatefulSetSpec", "DaemonSetSpec", "ReplicaSetSpec", "ReplicationControllerSpec")
def _long_running(spec: Node) -> Iterator[Problem]:
    pod = spec["template"]["spec"]
    if pod["restartPolicy"].raw in ("Never", "OnFailure"):
        yield unsupported(pod["restartPolicy"], ["Always"])._replace(code="forbidden")
    yield from forbidden(pod["activeDeadlineSeconds"], "activeDeadlineSeconds is for Pods and Jobs alone")


@RULES.add("DeploymentSpec", "StatefulSetSpec", "DaemonSetSpec", "ReplicaSetSpec")
def _selector(spec: Node) -> Iterator[Problem]:
    selector, labels = spec["selector"], spec["template"]["metadata"]["labels"]
    if isinstance(selector.value, dict) and not any(child.value for child in selector.fields.values()):
        yield Problem(selector, "Invalid value: empty selector is invalid; give it matchLabels", "required", "")
    yield from _matched(selector["matchLabels"], spec["template"])
    for each in selector["matchExpressions"].items:
        label, among = labels[each["key"].raw], [item.raw for item in each["values"].items]
        found = bool(label) and label.raw in among
        holds = {"In": found, "NotIn": not found, "Exists": bool(label), "DoesNotExist": not label}
        if not holds.get(each["operator"].raw, True):
            yield invalid(each["key"], "`selector` does not match template `labels`")


@RULES.add("ReplicationControllerSpec")
def _plain_selector(spec: Node) -> Iterator[Problem]:
    if not spec["selector"].value and not spec["template"]["metadata"]["labels"].value:
        yield required(spec, "selector")
    yield from _matched(spec["selector"], spec["template"])


def _matched(wanted: Node, template: Node) -> Iterator[Problem]:
    """Reports a selector mismatch on both the selector and the labels, because either may be changed."""
    labels = template["metadata"]["labels"]
    for key, value in wanted.fields.items() if template else ():
        why = f"`selector` does not match template `labels`, which lack {key[:80]}: {value.raw[:80]}"
        if not labels[key]:
            yield Problem(value, why, "selector", labels)
            yield Problem(labels or template["metadata"] or template, f"metadata.labels: {why}", "required", "")
        elif labels[key].raw != value.raw:
            yield Problem(value, why, "selector", labels)
            yield invalid(labels[key], "`selector` does not match template `labels`")


@RULES.add("DeploymentSpec")
def _progress(spec: Node) -> Iterator[Problem]:
    deadline, ready = number(spec["progressDeadlineSeconds"]), number(spec["minReadySeconds"]) or 0
    if (600 if deadline is None else deadline) <= ready:
        node = spec["progressDeadlineSeconds"] or spec["minReadySeconds"]
        yield invalid(node, "progressDeadlineSeconds must be greater than minReadySeconds")


@RULES.add("DeploymentStrategy", "StatefulSetUpdateStrategy")
def _strategy(strategy: Node) -> Iterator[Problem]:
    if strategy["type"].raw in ("Recreate", "OnDelete"):
        why = f"may not be specified when `type` is '{strategy['type'].raw}'"
        yield from forbidden(strategy["rollingUpdate"], why, strategy["type"])


@RULES.add("RollingUpdateDeployment", "RollingUpdateDaemonSet", "PodDisruptionBudgetSpec")
def _surge(update: Node) -> Iterator[Problem]:
    if all(update[key].raw in ("0", "0%") for key in ("maxSurge", "maxUnavailable")):
        yield invalid(update["maxUnavailable"], "may not be 0 when `maxSurge` is 0")._replace(
            clashes_with=update["maxSurge"]
        )
    for share in (update["maxUnavailable"], update["minAvailable"]):
        if share.raw and not values.percent(share.raw) and int(share.raw[:-1]) > 100:
            yield invalid(share, "must not be greater than 100%")


@RULES.add("JobSpec")
def _job(spec: Node) -> Iterator[Problem]:
    pod = spec["template"]["spec"]
    if pod.fields and not is_set(pod["restartPolicy"]):
        yield required(pod, "restartPolicy", 'valid values: "OnFailure", "Never"')
    elif pod["restartPolicy"].raw == "Always":
        yield unsupported(pod["restartPolicy"], ["OnFailure", "Never"])
    if spec["manualSelector"].value is not True:
        yield from forbidden(spec["selector"], "`selector` is generated, unless `manualSelector` is true")
    if spec["completionMode"].raw == "Indexed" and spec["parallelism"] and not spec["completions"]:
        yield required(spec, "completions", "when completion mode is Indexed")


@RULES.add("CronJobSpec")
def _schedule(spec: Node) -> Iterator[Problem]:
    schedule, zone = spec["schedule"], spec["timeZone"]
    if zone.raw and is_set(zone) and not cron.is_time_zone(zone.raw):
        yield invalid(zone, "unknown time zone")
    if isinstance(schedule.value, str) and schedule.raw and not re.fullmatch(_DESCRIPTORS, schedule.raw):
        try:
            cron.parse(schedule.raw)
        except cron.CronError as error:
            yield invalid(schedule, str(error), "cron")
