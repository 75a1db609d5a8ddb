"""The server's rules for networking, scaling, storage and access."""

import ipaddress
import re
from collections.abc import Iterator
from itertools import combinations

from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.kubernetes.syntax import values
from envhost_configdebug.formats.kubernetes.syntax.catalog import catalog
from envhost_configdebug.formats.kubernetes.syntax.manifest import Problem, is_set, number
from envhost_configdebug.formats.kubernetes.validation.rules import Rules, forbidden, one_of, unique
from envhost_configdebug.formats.kubernetes.validation.schema import invalid, required, unsupported

_SECRET_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
}
_NOT_A_SOURCE = """accessModes capacity claimRef mountOptions nodeAffinity persistentVolumeReclaimPolicy
    storageClassName volumeAttributesClassName volumeMode"""

RULES = Rules()
RULES.exclusive("IngressBackend", "service", "resource")
RULES.exclusive("ServiceBackendPort", "number", "name")
RULES.exclusive("MetricTarget", "averageUtilization", "averageValue", "value")


@RULES.add("ServiceSpec")
def _service(spec: Node) -> Iterator[Problem]:
    ports, kind, headless = spec["ports"].items, spec["type"].value or "ClusterIP", spec["clusterIP"].raw == "None"
    if kind == "ExternalName":
        if not is_set(spec["externalName"]):
            yield required(spec, "externalName")
        yield from forbidden(spec["clusterIP"], "may not be set for ExternalName services")
    elif not spec["ports"].value and not headless and spec["clusterIPs"][0].raw != "None":
        yield required(spec, "ports")
    if headless and kind in ("NodePort", "LoadBalancer"):
        yield invalid(spec["clusterIP"], f"may not be set to 'None' for {kind} services", "forbidden")
    if kind in ("ClusterIP", "NodePort"):
        for key in ("loadBalancerSourceRanges", "loadBalancerClass", "allocateLoadBalancerNodePorts"):
            if spec[key].value != []:
                yield from forbidden(spec[key], "may only be used when `type` is 'LoadBalancer'", spec["type"])
    if kind == "ClusterIP" and not spec["externalIPs"].items:
        yield from forbidden(spec["externalTrafficPolicy"], "may only be set for externally-accessible services")
    yield from unique(ports, "name")
    yield from unique(ports, "port", "protocol")
    yield from unique((port for port in ports if port["nodePort"].value), "nodePort", "protocol")
    for port in ports:
        if len(ports) > 1 and not is_set(port["name"]):
            yield required(port, "name", "a Service with several ports must name each")
        if node_port := number(port["nodePort"]):
            if kind == "ClusterIP":
                yield from forbidden(port["nodePort"], "may not be used when `type` is 'ClusterIP'", spec["type"])
            elif not 30000 <= node_port <= 32767:
                yield invalid(port["nodePort"], "provided port is not in the valid range, 30000-32767")._replace(
                    silent=True
                )


@RULES.add("IngressSpec")
def _ingress(spec: Node) -> Iterator[Problem]:
    if not spec["rules"].value and not is_set(spec["defaultBackend"]):
        yield required(spec, "rules", "either `defaultBackend` or `rules` must be specified")


@RULES.add("HTTPIngressPath")
def _ingress_path(entry: Node) -> Iterator[Problem]:
    path, strict = entry["path"], entry["pathType"].raw in ("Exact", "Prefix")
    if not is_set(path):
        yield from [required(entry, "path")] * strict
    elif not path.raw.startswith("/"):
        yield invalid(path, "must be an absolute path", "replace", ["/" + path.raw])
    elif strict and re.search(r"//|/\.\.?(/|$)|%2[fF]", path.raw):
        yield invalid(path, "must not contain '//', '/./', '/../' or '%2f'")


@RULES.add("NetworkPolicyPeer")
def _peer(peer: Node) -> Iterator[Problem]:
    selector = "podSelector" if is_set(peer["podSelector"]) else "namespaceSelector"
    return one_of(peer, ("ipBlock", selector))


@RULES.add("IPBlock")
def _ip_block(block: Node) -> Iterator[Problem]:
    for part in block["except"].items:
        try:
            whole, excepted = (ipaddress.ip_network(each.raw, strict=False) for each in (block["cidr"], part))
        except ValueError:
            continue
        if excepted.network_address not in whole or excepted.prefixlen <= whole.prefixlen:
            yield invalid(part, "must be a strict subset of `cidr`")


@RULES.add("autoscaling.v1.HorizontalPodAutoscalerSpec", "autoscaling.v2.HorizontalPodAutoscalerSpec")
def _autoscaler(spec: Node) -> Iterator[Problem]:
    least, most = number(spec["minReplicas"]), number(spec["maxReplicas"])
    if least and most and most < least:
        why = "must be greater than or equal to `minReplicas`"
        yield invalid(spec["maxReplicas"], why)._replace(clashes_with=spec["minReplicas"])
    target = spec["scaleTargetRef"]
    if target["kind"].raw in ("Deployment", "StatefulSet", "ReplicaSet") and "/" not in target["apiVersion"].raw:
        yield required(target, "apiVersion", "it must specify the API group, as apps/v1 does")


@RULES.add("MetricSpec")
def _metric(metric: Node) -> Iterator[Problem]:
    sources = ("containerResource", "external", "object", "pods", "resource")
    named = metric["type"].raw[:1].lower() + metric["type"].raw[1:]
    if named in sources and not is_set(metric[named]):
        yield required(metric, named, "must populate information for the given metric source")
    yield from one_of(metric, sources, needed=False)


@RULES.add("Secret")
def _secret(secret: Node) -> Iterator[Problem]:
    for key in _SECRET_KEYS.get(secret["type"].raw, ()):
        if not secret["data"][key] and not secret["stringData"][key]:
            yield required(secret["data"] or secret["stringData"] or secret, key)
    login = (secret[part][key] for part in ("data", "stringData") for key in ("username", "password"))
    if secret["type"].raw == "kubernetes.io/basic-auth" and not any(login):
        yield required(secret["data"] or secret, "password")


@RULES.add("PersistentVolumeClaimSpec")
def _claim(spec: Node) -> Iterator[Problem]:
    requests = spec["resources"]["requests"]
    if requests and not is_set(requests["storage"]):
        yield required(requests, "storage")
    elif values.quantity(requests["storage"].raw) == 0:
        yield invalid(requests["storage"], "must be greater than zero")


@RULES.add("PersistentVolumeSpec")
def _persistent_volume(spec: Node) -> Iterator[Problem]:
    sources = [key for key in catalog().structs["PersistentVolumeSpec"].fields if key not in _NOT_A_SOURCE.split()]
    yield from one_of(spec, sources)
    if spec["local"] and not spec["nodeAffinity"]:
        yield required(spec, "nodeAffinity", "Local volume requires node affinity")
    if spec["capacity"] and not spec["capacity"]["storage"].value:
        yield required(spec["capacity"], "storage")


@RULES.add("PolicyRule")
def _policy_rule(policy: Node) -> Iterator[Problem]:
    if not policy["nonResourceURLs"].value:
        yield from (required(policy, key) for key in ("apiGroups", "resources") if not policy[key].value)
    elif policy["resources"].value:
        yield from forbidden(policy["nonResourceURLs"], "rules cannot apply to both resources and non-resource URLs")


@RULES.add("ClusterRoleBinding")
def _cluster_binding(binding: Node) -> Iterator[Problem]:
    if binding["roleRef"]["kind"].raw == "Role":
        yield unsupported(binding["roleRef"]["kind"], ["ClusterRole"])
    for subject in binding["subjects"].items:
        if subject["kind"].raw == "ServiceAccount" and not is_set(subject["namespace"]):
            yield required(subject, "namespace")


@RULES.add("rbac.v1.Subject")
def _subject(subject: Node) -> Iterator[Problem]:
    if subject["kind"].raw == "ServiceAccount":
        yield from forbidden(subject["apiGroup"], "a ServiceAccount has no API group")
        if subject["name"].raw and (why := values.subdomain(subject["name"].raw)):
            yield invalid(subject["name"], why, "name")


@RULES.add("CustomResourceDefinition")
def _definition(definition: Node) -> Iterator[Problem]:
    spec, name = definition["spec"], definition["metadata"]["name"]
    wanted = f"{spec['names']['plural'].raw}.{spec['group'].raw}"
    if name and name.raw != wanted:
        yield invalid(name, 'must be spec.names.plural+"."+spec.group', "replace", [wanted])
    versions = spec["versions"].items
    if versions and sum(version["storage"].value is True for version in versions) != 1:
        yield invalid(spec["versions"], "must have exactly one version marked as storage version")
    yield from (required(version, "schema") for version in versions if not version["schema"]["openAPIV3Schema"])


@RULES.add("NetworkPolicyPort")
def _port_range(port: Node) -> Iterator[Problem]:
    first, last = number(port["port"]), number(port["endPort"])
    if last is not None and (first is None or last < first):
        yield invalid(port["endPort"], "needs a numeric `port` that is no greater")


@RULES.add("LimitRangeItem")
def _limit_range(item: Node) -> Iterator[Problem]:
    for lower, upper in combinations(("min", "defaultRequest", "default", "max"), 2):
        for name, node in item[lower].fields.items():
            least, most = values.quantity(node.raw), values.quantity(item[upper][name].raw)
            if least is not None and most is not None and least > most:
                yield invalid(node, f"{lower} value is greater than {upper} value {item[upper][name].raw}")
