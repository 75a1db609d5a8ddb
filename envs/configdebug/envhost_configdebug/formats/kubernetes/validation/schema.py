"""Checks each field on its own: that it is known, has the right type, and holds a value that the server takes."""

import base64
import json
import re
from collections.abc import Iterator

from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.kubernetes.syntax import values
from envhost_configdebug.formats.kubernetes.syntax.catalog import Struct, catalog, is_custom
from envhost_configdebug.formats.kubernetes.syntax.manifest import (
    Field,
    Problem,
    Resource,
    is_empty_item,
    is_set,
    number,
)


def _places(text: str) -> list[tuple[str, str]]:
    return re.findall(r"(\S+):(\S+)", text)


_LABEL_MAPS = """ObjectMeta:labels LabelSelector:matchLabels ServiceSpec:selector ReplicationControllerSpec:selector
    PodSpec:nodeSelector"""
_NAMED_PORTS = "ServicePort:targetPort HTTPGetAction:port TCPSocketAction:port NetworkPolicyPort:port"
_SURGES = """RollingUpdateDeployment:maxSurge RollingUpdateDeployment:maxUnavailable RollingUpdateDaemonSet:maxSurge
    RollingUpdateDaemonSet:maxUnavailable PodDisruptionBudgetSpec:minAvailable PodDisruptionBudgetSpec:maxUnavailable"""
_STRINGS: dict[values.Check, str] = {
    values.dns_label: """ObjectMeta:namespace Container:name Volume:name ServicePort:name PodSpec:hostname
        PodSpec:subdomain StatefulSetSpec:serviceName core.v1.EndpointPort:name""",
    values.subdomain: """PodSpec:serviceAccountName PodSpec:nodeName PodSpec:priorityClassName PodSpec:runtimeClassName
        ConfigMapKeySelector:name SecretKeySelector:name ConfigMapEnvSource:name SecretEnvSource:name
        IngressSpec:ingressClassName IngressTLS:secretName PersistentVolumeClaimSpec:storageClassName
        PersistentVolumeSpec:storageClassName HostAlias:hostnames""",
    values.service_name: "IngressServiceBackend:name",
    values.port_name: f"ContainerPort:name ServiceBackendPort:name {_NAMED_PORTS}",
    values.label_value: f"{_LABEL_MAPS} Toleration:value LabelSelectorRequirement:values",
    values.label_key: """LabelSelectorRequirement:key NodeSelectorRequirement:key Toleration:key
        PodAffinityTerm:topologyKey ObjectMeta:finalizers""",
    values.config_key: "ConfigMapKeySelector:key SecretKeySelector:key",
    values.variable_name: "EnvVar:name EnvFromSource:prefix",
    values.header_name: "HTTPHeader:name",
    values.host: "IngressRule:host IngressTLS:hosts",
    values.external_name: "ServiceSpec:externalName",
    values.absolute_path: "NFSVolumeSource:path",
    values.relative_path: "VolumeMount:subPath VolumeMount:subPathExpr KeyToPath:path DownwardAPIVolumeFile:path",
    values.field_path: "ObjectFieldSelector:fieldPath",
    values.resource_field: "ResourceFieldSelector:resource",
    values.annotation_key: "StorageClass:provisioner",
    values.percent: _SURGES,
    values.ip_address: "ServiceSpec:externalIPs HostAlias:ip EndpointAddress:ip PodDNSConfig:nameservers",
    values.cluster_ip: "ServiceSpec:clusterIP ServiceSpec:clusterIPs",
    values.cidr: "IPBlock:cidr IPBlock:except ServiceSpec:loadBalancerSourceRanges",
}
_KEYS: dict[values.Check, str] = {
    values.label_key: _LABEL_MAPS,
    values.annotation_key: "ObjectMeta:annotations",
    values.config_key: "ConfigMap:data ConfigMap:binaryData Secret:data Secret:stringData",
    values.resource_name: "ResourceRequirements:limits ResourceRequirements:requests",
}
_MOST = 2**63 - 1
_RANGES: dict[tuple[int, int], str] = {
    (1, 65535): """ContainerPort:containerPort ServicePort:port HTTPGetAction:port TCPSocketAction:port GRPCAction:port
        NetworkPolicyPort:port NetworkPolicyPort:endPort ServiceBackendPort:number core.v1.EndpointPort:port""",
    (0, 65535): "ContainerPort:hostPort ServicePort:targetPort",
    (0, 0o777): """ConfigMapVolumeSource:defaultMode SecretVolumeSource:defaultMode ProjectedVolumeSource:defaultMode
        DownwardAPIVolumeSource:defaultMode KeyToPath:mode""",
    (0, 2**31 - 1): """SecurityContext:runAsUser SecurityContext:runAsGroup PodSecurityContext:runAsUser
        PodSecurityContext:runAsGroup PodSecurityContext:fsGroup PodSecurityContext:supplementalGroups""",
    (1, 100): "WeightedPodAffinityTerm:weight PreferredSchedulingTerm:weight",
    (1, 1800): "HPAScalingPolicy:periodSeconds",
    (0, 3600): "HPAScalingRules:stabilizationWindowSeconds",
    (600, 2**32): "ServiceAccountTokenProjection:expirationSeconds",
    (-_MOST, 10**9): "PriorityClass:value",
    (0, _MOST): f"""{_SURGES} DeploymentSpec:replicas StatefulSetSpec:replicas ReplicaSetSpec:replicas
        ReplicationControllerSpec:replicas DeploymentSpec:minReadySeconds DeploymentSpec:revisionHistoryLimit
        StatefulSetSpec:minReadySeconds DaemonSetSpec:minReadySeconds DaemonSetSpec:revisionHistoryLimit
        RollingUpdateStatefulSetStrategy:partition Probe:initialDelaySeconds Probe:periodSeconds Probe:timeoutSeconds
        Probe:failureThreshold Probe:successThreshold JobSpec:backoffLimit JobSpec:completions JobSpec:parallelism
        JobSpec:activeDeadlineSeconds JobSpec:ttlSecondsAfterFinished CronJobSpec:startingDeadlineSeconds
        CronJobSpec:successfulJobsHistoryLimit CronJobSpec:failedJobsHistoryLimit""",
    (1, _MOST): """autoscaling.v1.HorizontalPodAutoscalerSpec:minReplicas PodSpec:activeDeadlineSeconds
        autoscaling.v1.HorizontalPodAutoscalerSpec:maxReplicas autoscaling.v2.HorizontalPodAutoscalerSpec:minReplicas
        autoscaling.v2.HorizontalPodAutoscalerSpec:maxReplicas MetricTarget:averageUtilization HPAScalingPolicy:value
        TopologySpreadConstraint:maxSkew autoscaling.v1.HorizontalPodAutoscalerSpec:targetCPUUtilizationPercentage""",
}
_STRING_CHECKS = {place: check for check, places in _STRINGS.items() for place in _places(places)}
_KEY_CHECKS = {place: check for check, places in _KEYS.items() for place in _places(places)}
_BOUNDS = {place: bounds for bounds, places in _RANGES.items() for place in _places(places)}
_NAME_CHECKS = {
    "Service": values.service_name,
    "Namespace": values.dns_label,
    "StatefulSet": values.dns_label,
    "CronJob": values.cron_job_name,
    "Job": values.job_name,
    **dict.fromkeys(["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"], values.path_segment),
    **dict.fromkeys(["APIService", "Event", "CertificateSigningRequest", "PodDisruptionBudget"], values.path_segment),
    **dict.fromkeys(["IPAddress", "FlowSchema", "CSIDriver"], values.path_segment),
}
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
_ACCEPTED = {
    "boolean": ("boolean",),
    "intstr": ("number", "string"),
    "quantity": ("number", "string"),
    "[]": ("array",),
    "{}": ("object",),
    **dict.fromkeys(["int32", "int64", "integer", "number"], ("number",)),
}
_TIME = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))?")


def invalid(node: Node, why: str, code: str = "invalid", expected: object = None) -> Problem:
    return Problem(node, f"Invalid value: {shown(node)}: {why}", code, expected)


def required(owner: Node, key: str, why: str = "") -> Problem:
    return Problem(owner, f"{key}: Required value{why and ': '}{why}", "required", key)


def unsupported(node: Node, choices: list[str]) -> Problem:
    supported = ", ".join(f'"{choice}"' for choice in choices)
    return Problem(node, f"Unsupported value: {shown(node)}: supported values: {supported}", "enum", choices)


def shown(node: Node) -> str:
    if not node.is_scalar:
        return _JSON_TYPES.get(type(node.value), "null")
    return json.dumps(node.raw[:80], ensure_ascii=False) if isinstance(node.value, str) else node.raw[:80] or "null"


def decoded(text: str) -> bytes | None:
    try:
        return base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        return None


def identity_problems(resource: Resource) -> Iterator[Problem]:
    """Checks an object's kind, version and name."""
    root, kind = resource.root, resource.kind
    if not isinstance(root.value, dict):
        return
    version, name, metadata = root["apiVersion"], root["kind"], root["metadata"]
    yield from (required(root, key) for key in ("apiVersion", "kind") if not is_set(root[key]))
    unserved = f"no matches for kind {shown(name)} in version {shown(version)}"
    if kind and name.raw != kind.name:
        yield Problem(name, unserved, "replace", [kind.name])
    elif kind and is_set(version) and version.raw != kind.api_version:
        yield Problem(version, unserved, "replace", [kind.api_version])
    elif not kind and is_set(version) and is_set(name) and not is_custom(version.raw):
        yield Problem(name, unserved, "enum", [each[0].name for each in catalog().kinds.values()])
    elif is_set(version) and not re.fullmatch(r"([a-z0-9.-]+/)?[a-z][a-z0-9-]*", version.raw):
        yield invalid(version, "must be a group and a version, such as apps/v1")
    if version.raw.startswith("kustomize.config.k8s.io/") and not resource.name:
        return
    if isinstance(metadata["name"].value, str) and resource.name:
        if why := _NAME_CHECKS.get(resource.kind_name, values.subdomain)(resource.name):
            yield invalid(metadata["name"], why, "name")
    elif not (is_set(metadata["name"]) or is_set(metadata["generateName"]) or resource.kind_name.endswith("Review")):
        yield required(metadata or root, "name" if metadata else "metadata", "name or generateName is required")


def field_problems(field: Field) -> Iterator[Problem]:
    route, node, parent, its_type, owner, name = field
    value, structs = node.value, catalog().structs
    if not its_type:
        yield Problem(node, f'unknown field "{name[:80]}"', "unknown-key", list(structs[owner].fields))
        return
    struct = structs.get(its_type)
    if its_type == "any":
        return
    if value is None:
        if is_empty_item(field):
            yield from _missing(node, struct) if struct else _string(field)
        return
    accepted = ("object",) if struct else _ACCEPTED.get(its_type) or _ACCEPTED.get(its_type[:2], ("string",))
    if _JSON_TYPES[type(value)] not in accepted:
        message = f"cannot unmarshal {_JSON_TYPES[type(value)]} into a field of type {_type_name(its_type)}"
        yield Problem(node, message + (f": {shown(node)}" if node.is_scalar else ""), "type", accepted)
    elif struct:
        if "status" not in route:
            yield from _missing(node, struct)
    elif node.fields:
        check = _KEY_CHECKS.get((owner, name))
        for key, child in node.fields.items():
            if check and (why := check(key)):
                yield Problem(child, f"Invalid value: {shown(child.head)}: {why}", "key")
    elif its_type == "quantity":
        yield from _quantity(node)
    elif isinstance(value, str):
        if value or parent.items or (its_type == "intstr" and name != "targetPort"):
            yield from _string(field)
    elif (amount := number(node)) is not None and its_type != "number":
        widest = _MOST if its_type == "int64" else 2**31 - 1
        lowest, highest = _BOUNDS.get((owner, name), (-widest, widest))
        if not abs(amount) <= widest or amount != int(amount):
            yield invalid(node, f"cannot unmarshal number into a field of type {its_type}")
        elif not lowest <= amount <= highest:
            between = f"between {lowest} and {highest}, inclusive"
            yield invalid(node, f"must be {between if highest < _MOST else f'greater than or equal to {lowest}'}")


def _type_name(its_type: str) -> str:
    return "string" if "|" in its_type and its_type[:2] != "[]" else its_type.replace("{}", "map[string]")


def _missing(node: Node, struct: Struct) -> Iterator[Problem]:
    return (required(node, key) for key in struct.required if not is_set(node[key]) or node[key].value == [])


def _quantity(node: Node) -> Iterator[Problem]:
    amount = values.quantity(str(node.value))
    if amount is None:
        yield invalid(node, "quantities must be a number with a suffix such as m, k, M, G, Ki, Mi or Gi", "quantity")
    elif amount < 0 and node.head.raw not in ("value", "averageValue"):
        yield invalid(node, "must be greater than or equal to 0")


def _string(field: Field) -> Iterator[Problem]:
    node, check = field.node, _STRING_CHECKS.get((field.owner, field.name))
    if "|" in field.type:
        if node.raw not in (choices := field.type.rstrip("|").split("|")):
            yield unsupported(node, choices)
    elif field.type == "byte" and decoded(node.raw) is None:
        yield Problem(node, "illegal base64 data", "base64")
    elif field.type == "time" and not _TIME.fullmatch(node.raw):
        yield invalid(node, "must be a time such as 2026-01-02T15:04:05Z")
    elif check and (why := check(node.value or "")):
        yield invalid(node, why, "name")
