"""The server's rules for pods and their containers."""

from collections.abc import Iterator

from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.kubernetes.syntax import values
from envhost_configdebug.formats.kubernetes.syntax.catalog import catalog
from envhost_configdebug.formats.kubernetes.syntax.manifest import Problem, is_set, number
from envhost_configdebug.formats.kubernetes.validation.rules import Rules, forbidden, one_of, unique
from envhost_configdebug.formats.kubernetes.validation.schema import invalid, required

PROBES = ("livenessProbe", "readinessProbe", "startupProbe")

RULES = Rules()
RULES.exclusive("Probe", "exec", "grpc", "httpGet", "tcpSocket")
RULES.exclusive("LifecycleHandler", "exec", "httpGet", "sleep", "tcpSocket")
RULES.exclusive("EnvVar", "value", "valueFrom", needed=False)
RULES.exclusive("EnvVarSource", "configMapKeyRef", "fieldRef", "fileKeyRef", "resourceFieldRef", "secretKeyRef")
RULES.exclusive("EnvFromSource", "configMapRef", "secretRef")
RULES.exclusive("VolumeMount", "subPath", "subPathExpr", needed=False)


def containers(pod: Node) -> list[Node]:
    return pod["initContainers"].items + pod["containers"].items


@RULES.add("Volume")
def _volume(volume: Node) -> Iterator[Problem]:
    return one_of(volume, (key for key in catalog().structs["Volume"].fields if key != "name"), needed=False)


@RULES.add("ExecAction")
def _command(action: Node) -> Iterator[Problem]:
    if not action["command"].value:
        yield required(action, "command")


@RULES.add("Container")
def _container(container: Node) -> Iterator[Problem]:
    yield from unique(container["ports"].items, "name")
    yield from unique(container["volumeMounts"].items, "mountPath")
    for probe in ("livenessProbe", "startupProbe"):
        if (number(threshold := container[probe]["successThreshold"]) or 0) > 1:
            yield invalid(threshold, "must be 1", "forbidden")
    yield from forbidden(container["readinessProbe"]["terminationGracePeriodSeconds"], "not for a readiness probe")
    security = container["securityContext"]
    if security["privileged"].value is True and security["allowPrivilegeEscalation"].value is False:
        why = "cannot be true while `allowPrivilegeEscalation` is false"
        yield from forbidden(security["privileged"], why, security["allowPrivilegeEscalation"])


@RULES.add("ResourceRequirements")
def _resources(resources: Node) -> Iterator[Problem]:
    for name, request in resources["requests"].fields.items():
        limit = resources["limits"][name]
        asked, most = values.quantity(str(request.raw)), values.quantity(str(limit.raw))
        if asked is not None and most is not None and asked > most:
            why = f"must be less than or equal to {name} limit of {limit.raw}"
            yield invalid(request, why)._replace(clashes_with=limit)
        elif ("/" in name or name.startswith("hugepages-")) and "kubernetes.io/" not in name and asked != most:
            yield invalid(request, f"must be equal to the {name} limit, which must be set")


@RULES.add("PodSpec")
def _pod(pod: Node) -> Iterator[Problem]:
    yield from unique(containers(pod), "name")
    yield from unique(pod["volumes"].items, "name")
    ports = [port for container in pod["containers"].items for port in container["ports"].items]
    yield from unique((port for port in ports if port["hostPort"].value), "hostPort", "protocol", "hostIP")
    for port in ports if pod["hostNetwork"].value is True else ():
        if port["hostPort"].value not in (None, 0, port["containerPort"].value):
            yield invalid(port["hostPort"], "must match `containerPort` when `hostNetwork` is true")
    for container in pod["containers"].items:
        yield from forbidden(container["restartPolicy"], "may not be set for non-init containers")
    for container in pod["initContainers"].items:
        for key in () if is_set(container["restartPolicy"]) else (*PROBES, "lifecycle"):
            yield from forbidden(container[key], "may not be set for init containers without restartPolicy=Always")
    if pod["dnsPolicy"].raw == "None" and not pod["dnsConfig"]["nameservers"].items:
        yield required(pod, "dnsConfig", "must provide nameservers when `dnsPolicy` is None")


@RULES.add("SeccompProfile", "AppArmorProfile")
def _profile(profile: Node) -> Iterator[Problem]:
    if profile["type"].raw != "Localhost":
        yield from forbidden(profile["localhostProfile"], "can only be set when the type is Localhost")
    elif not is_set(profile["localhostProfile"]):
        yield required(profile, "localhostProfile")


@RULES.add("Toleration")
def _toleration(toleration: Node) -> Iterator[Problem]:
    if toleration["operator"].raw == "Exists":
        yield from forbidden(toleration["value"], "value must be empty when `operator` is 'Exists'")
    elif not is_set(toleration["key"]):
        yield required(toleration, "key", "operator must be Exists when `key` is empty")
    if toleration["effect"].raw != "NoExecute":
        yield from forbidden(toleration["tolerationSeconds"], "effect must be 'NoExecute' when it is set")


@RULES.add("LabelSelectorRequirement", "NodeSelectorRequirement")
def _requirement(requirement: Node) -> Iterator[Problem]:
    if requirement["operator"].raw in ("Exists", "DoesNotExist"):
        if requirement["values"].items:
            yield from forbidden(requirement["values"], "may not be specified for 'Exists' or 'DoesNotExist'")
    elif not requirement["values"].value:
        yield required(requirement, "values")
