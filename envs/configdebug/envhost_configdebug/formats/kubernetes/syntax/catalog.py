"""The kinds that a Kubernetes cluster serves and the types of their fields, read from `fields.txt`."""

import functools
from importlib.resources import files
from typing import NamedTuple

# The OpenAPI description marks these fields as required, but the server accepts an object without them.
_OPTIONAL = {
    "RoleRef": ("apiGroup",),
    "HTTPHeader": ("value",),
    "Sysctl": ("value",),
    "SleepAction": ("seconds",),
    "PriorityClass": ("value",),
    "LimitRangeSpec": ("limits",),
    "ISCSIVolumeSource": ("lun",),
    "ISCSIPersistentVolumeSource": ("lun",),
    "EndpointSlice": ("endpoints",),
    "ControllerRevision": ("revision",),
    "APIServiceSpec": ("groupPriorityMinimum",),
    "PodFailurePolicy": ("rules",),
    "PodFailurePolicyOnPodConditionsPattern": ("status",),
}
# The OpenAPI description marks these fields as optional, but the server rejects an object without them.
_REQUIRED = {
    **dict.fromkeys(["Pod", "Service", "Ingress", "PersistentVolume", "PersistentVolumeClaim"], ("spec",)),
    **dict.fromkeys(["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"], ("spec",)),
    **dict.fromkeys(["Job", "CronJob", "JobTemplateSpec", "PodTemplateSpec"], ("spec",)),
    **dict.fromkeys(["autoscaling.v1.HorizontalPodAutoscaler", "autoscaling.v2.HorizontalPodAutoscaler"], ("spec",)),
    **dict.fromkeys(["ReplicaSetSpec", "ReplicationControllerSpec", "PodTemplate"], ("template",)),
    **dict.fromkeys(["ConfigMapKeySelector", "SecretKeySelector", "ConfigMapEnvSource", "SecretEnvSource"], ("name",)),
    **dict.fromkeys(["ConfigMapVolumeSource", "ConfigMapProjection", "SecretProjection"], ("name",)),
    "Container": ("image",),
    "SecretVolumeSource": ("secretName",),
    "PersistentVolumeSpec": ("accessModes", "capacity"),
    "PersistentVolumeClaimSpec": ("accessModes", "resources"),
    "VolumeResourceRequirements": ("requests",),
    "IngressServiceBackend": ("port",),
    "IngressClassSpec": ("controller",),
}
_ACCESS_MODES = "[]ReadOnlyMany|ReadWriteMany|ReadWriteOnce|ReadWriteOncePod"
# The types that the server accepts, where they differ from the OpenAPI description.
_TYPES = {
    "PersistentVolumeSpec": {"accessModes": _ACCESS_MODES},
    "PersistentVolumeClaimSpec": {"accessModes": _ACCESS_MODES},
    "LabelSelectorRequirement": {"operator": "DoesNotExist|Exists|In|NotIn"},
    "MetricSpec": {"type": "ContainerResource|External|Object|Pods|Resource"},
    "MetricTarget": {"type": "AverageValue|Utilization|Value"},
    "HPAScalingPolicy": {"type": "Percent|Pods"},
    "HPAScalingRules": {"selectPolicy": "Disabled|Max|Min"},
    "NetworkPolicySpec": {"policyTypes": "[]Egress|Ingress"},
    "RoleRef": {"kind": "ClusterRole|Role", "apiGroup": "rbac.authorization.k8s.io|"},
    "rbac.v1.Subject": {"kind": "Group|ServiceAccount|User", "apiGroup": "rbac.authorization.k8s.io|"},
    "LimitRangeItem": {"type": "Container|PersistentVolumeClaim|Pod"},
    "Container": {"restartPolicy": "Always|"},
    "PodOS": {"name": "linux|windows"},
    "ServiceSpec": {"ipFamilies": "[]IPv4|IPv6"},
    "CustomResourceDefinitionSpec": {"scope": "Cluster|Namespaced"},
    "StatefulSetPersistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete|Retain", "whenScaled": "Delete|Retain"},
}
# The server's defaults. Writing one of them out does not change a manifest's meaning.
DEFAULTS: dict[tuple[str, str], object] = {
    **{(owner, "protocol"): "TCP" for owner in ("ContainerPort", "ServicePort", "NetworkPolicyPort")},
    **{(f"{kind}Spec", "replicas"): 1 for kind in ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")},
    ("ServiceSpec", "type"): "ClusterIP",
    ("ServiceSpec", "sessionAffinity"): "None",
    ("PodSpec", "restartPolicy"): "Always",
    ("PodSpec", "dnsPolicy"): "ClusterFirst",
    ("PodSpec", "terminationGracePeriodSeconds"): 30,
    ("DeploymentStrategy", "type"): "RollingUpdate",
    ("CronJobSpec", "concurrencyPolicy"): "Allow",
    ("HTTPGetAction", "scheme"): "HTTP",
    ("Probe", "periodSeconds"): 10,
    ("Probe", "timeoutSeconds"): 1,
    ("Probe", "successThreshold"): 1,
    ("Probe", "failureThreshold"): 3,
    ("VolumeMount", "readOnly"): False,
    ("Toleration", "operator"): "Equal",
    ("Secret", "type"): "Opaque",
    ("RoleRef", "apiGroup"): "rbac.authorization.k8s.io",
}
UNKNOWN = "Unknown"
"""The type of an object whose kind has no schema here: only its metadata is checked."""


class Kind(NamedTuple):
    api_version: str
    name: str
    type: str


class Struct(NamedTuple):
    fields: dict[str, str]
    required: tuple[str, ...]


class Catalog(NamedTuple):
    kinds: dict[str, list[Kind]]  # by the kind's name in lower case, newest version first
    structs: dict[str, Struct]
    groups: frozenset[str]  # the built-in API groups, in which an unknown kind is an error


@functools.cache
def catalog() -> Catalog:
    kinds: dict[str, list[Kind]] = {}
    structs = {UNKNOWN: Struct({"apiVersion": "string", "kind": "string", "metadata": "ObjectMeta"}, ())}
    for line in files(__package__).joinpath("fields.txt").read_text().splitlines():
        name, *words = line.split()
        if "/" in name:
            api_version, _, kind = name.rpartition("/")
            served = Kind(api_version, kind, words[0])
            kinds.setdefault(kind.lower(), []).insert(0, served)
        elif name != "#":
            fields = dict(word.rstrip("!").split(":") for word in words) | _TYPES.get(name, {})
            marked = [word.partition(":")[0] for word in words if word.endswith("!")]
            required = [field for field in marked if field not in _OPTIONAL.get(name, ())]
            structs[name] = Struct(fields, (*required, *_REQUIRED.get(name, ())))
    groups = {group_of(kind.api_version) for versions in kinds.values() for kind in versions}
    return Catalog(kinds, structs, frozenset({*groups, "extensions", "core"}))


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def is_custom(api_version: str) -> bool:
    """Returns whether the API version belongs to an extension. An extension's group always contains a dot."""
    group = group_of(api_version)
    return "." in group and group not in catalog().groups


def find_kind(api_version: str, name: str) -> Kind | None:
    """Returns the kind that was most likely intended, even if the version or the case is wrong."""
    versions = [] if is_custom(api_version) else catalog().kinds.get(name.lower(), [])
    return next((kind for kind in versions if kind.api_version == api_version), versions[0] if versions else None)
