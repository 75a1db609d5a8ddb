"""Checks of how a request reaches its pod: selectors, Services, Ingresses, URLs and network policies."""

from collections.abc import Iterator

from envhost_configdebug.common.base import Hints
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.changes import Change, Part, swap, together, write
from envhost_configdebug.documents.checks import Check, Mistake, agree, items, replaced
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.kubernetes.expert import needs
from envhost_configdebug.formats.kubernetes.expert.system import System, Workload

_URL = r"^\w+://(?:[^@/]*@)?([a-z0-9-]+)((?:\.[a-z0-9-]+(?:\.svc(?:\.cluster\.local\.?)?)?)?):([0-9]+)"
_SELECTORS = {
    "Service": (("selector",), "no request to it reaches a pod of its own"),
    "PodDisruptionBudget": (("selector", "matchLabels"), "a drain evicted all the pods that it protects at once"),
    "NetworkPolicy": (("podSelector", "matchLabels"), "any pod can connect to the pods that it guards"),
}


def _selects(system: System, selector: Node, workload: Workload, kind: str, symptom: str) -> Iterator[Check]:
    for key, value in selector.fields.items():
        if label := workload.labels[key].raw:
            wrong = [each.labels[key].raw for each in system.others(workload)] or [workload.main["name"].raw]
            yield agree({Part(value): label}, symptom, replaced(kind, Part(value), wrong))


def selectors(system: System, required: Hints) -> Iterator[Check]:
    for each in system.workloads:
        symptom = f"{each.kind} {each.name} owns no pods"
        yield from _selects(system, each.spec["selector"]["matchLabels"], each, "copied-workload-selector", symptom)
    for resource, owner in system.owned(*_SELECTORS):
        route, effect = _SELECTORS[resource.kind_name]
        symptom = f"{resource.kind_name} {resource.name}: {effect}"
        yield from _selects(system, resource.root["spec"].at(route), owner, "selects-other-workload", symptom)


def target_ports(system: System, required: Hints) -> Iterator[Check]:
    """Checks that a Service's port targets the container port of the same name, or the container's only port."""
    for service, owner in system.owned("Service"):
        for port in items(service.root["spec"]["ports"]):
            name, target = port["name"].raw, Part(port["targetPort"])
            name = next(iter(owner.ports)) if len(owner.main["ports"].items) == 1 else name
            if name in owner.ports and target.text:
                is_open = owner.port_number(target.text) in owner.ports.values()
                symptom = (
                    f"GET {service.name}:{port['port'].raw}: {'404 Not Found' if is_open else 'connection refused'}"
                )
                wrong = [port["port"].raw, *owner.ports]
                wrong = [each for each in wrong if owner.port_number(each) != owner.ports[name]]
                mistakes = replaced("wrong-target-port", target, wrong, (name, owner.ports[name]))
                yield agree({target: name or owner.ports[name]}, symptom, mistakes, owner.port_number)


def _served(system: System, namespace: str, name: str) -> tuple[list[str], list[str]]:
    """Returns the ports of a Service, and those of its pods."""
    ports = [port["port"].raw for port in items(system.find("Service", namespace, name)["spec"]["ports"])]
    behind = (each for each in system.workloads if (each.namespace, each.name) == (namespace, name))
    return ports, [number for each in behind for number in each.ports.values() if number not in ports][:1]


def _to_service(port: Part, served: list[str], symptom: str, mistakes: list[Mistake]) -> Check:
    return agree({port: port.text if port.text in served else served[0]}, symptom, mistakes)


def routes(system: System, required: Hints) -> Iterator[Check]:
    for ingress in system.all("Ingress"):
        earlier: list[Node] = []
        for rule in items(ingress.root["spec"]["rules"]):
            for path in items(rule["http"]["paths"]):
                url, backend = f"https://{rule['host'].raw}{path['path'].raw}", path["backend"]["service"]
                name, port = Part(backend["name"]), Part(backend["port"]["number"])
                wanted = required.get(needs.ANSWERS.format(url), name.text)
                served, behind = _served(system, ingress.namespace, wanted)
                if not served or not port.text:
                    continue
                swaps = [together(swap(name, Part(e["name"])), swap(port, Part(e["port"]["number"]))) for e in earlier]
                mistakes = [Mistake("backends-swapped", each) for each in swaps]
                repair = write({name: wanted, port: served[0]})
                yield Check(name.text == wanted, backend, f"GET {url}: 404 Not Found", repair, mistakes)
                if name.text == wanted:
                    key, names = (
                        Part(port.node.head),
                        system.find("Service", ingress.namespace, wanted)["spec"]["ports"],
                    )
                    by_name = [write({key: "name", port: names[0]["name"].raw})]
                    mistakes = [Mistake("pod-port-for-service-port", write({port: each}), by_name) for each in behind]
                    yield _to_service(port, served, f"GET {url}: 503 Service Unavailable", mistakes)
                earlier = [backend]


def _settings(system: System) -> Iterator[tuple[str, str, Node]]:
    """Yields each value of a variable or a ConfigMap, as (namespace, name of the workload that uses it, value)."""
    for each in system.workloads:
        yield from ((each.namespace, each.name, variable["value"]) for variable in items(each.main["env"]))
    for config in system.all("ConfigMap"):
        values = config.root["data"].fields.values()
        yield from ((config.namespace, config.name.removesuffix("-config"), value) for value in values)


def urls(system: System, required: Hints) -> Iterator[Check]:
    services = system.all("Service")
    for home, user, value in _settings(system):
        if "://" not in value.raw or not (parts := Part(value).groups(_URL)):
            continue
        host, domain, port = parts
        namespaces = [each.namespace for each in services if each.name == host.text]
        if len(namespaces) != 1:
            continue
        there, prefix = namespaces[0], f"[pod/{user}] dial tcp"
        forms = [f".{there}{end}" for end in ("", ".svc", ".svc.cluster.local", ".svc.cluster.local.")]
        wrong = ["", domain.text.replace(there, home)] if there != home else []
        others = [write({domain: form}) for form in forms]
        mistakes = [Mistake("wrong-namespace-in-url", write({domain: each}), others) for each in wrong]
        holds = domain.text in forms or (there == home and not domain.text)
        yield Check(holds, value, f"{prefix}: lookup {host.text}{domain.text}: no such host", others[0], mistakes)
        served, behind = _served(system, there, host.text)
        if served:
            symptom = f"{prefix} {host.text}:{port.text}: i/o timeout"
            is_default = port.text == "80" and value.raw.startswith("http:")
            equivalent = others + [write({port._replace(start=port.start - 1): ""})] * is_default
            mistakes = [Mistake("pod-port-for-service-port", write({port: each}), equivalent) for each in behind]
            yield _to_service(port, served, symptom, mistakes)


def policy_ports(system: System, required: Hints) -> Iterator[Check]:
    """Checks that a policy allows the pod's port. Policies apply after the Service has translated the port."""
    for policy, owner in system.owned("NetworkPolicy"):
        served, _ = _served(system, owner.namespace, owner.name)
        for rule in items(policy.root["spec"]["ingress"]) if owner.ports else ():
            port, (name, number) = Part(rule["ports"][0]["port"]), next(iter(owner.ports.items()))
            holds = not port.text or owner.port_number(port.text) in owner.ports.values()
            mistakes = replaced("service-port-in-policy", port, served[:1], (name, number))
            yield Check(holds, port.node, f"every request to {owner.name} times out", write({port: number}), mistakes)


def _dash(pods: Node, dash: str) -> Change:
    """Adds or removes the dash that makes a pod selector a separate list item."""

    def change(text: str) -> list[Edit]:
        before = text[edits.line_start(text, pods.head.start) : pods.head.start]
        return [Edit(pods.head.start - 2, pods.head.start, dash)] if before.strip(" -") == "" and before[1:] else []

    return change


def policy_peers(system: System, required: Hints) -> Iterator[Check]:
    for policy, owner in system.owned("NetworkPolicy"):
        caller = required.get(needs.ONLY_CALLER.format(owner.name))
        labels = next((each.labels for each in system.workloads if each.name == caller), None)
        peers = items(policy.root["spec"]["ingress"][0]["from"])
        for peer in peers:
            pods = peer["podSelector"]
            for key, value in pods["matchLabels"].fields.items():
                wrong = [each.labels[key].raw for each in (owner, *system.others(owner))]
                symptom = f"[pod/{caller}] dial tcp {owner.name}: i/o timeout"
                right = labels[key].raw if labels and labels[key] else value.raw
                yield agree({Part(value): right}, symptom, replaced("wrong-policy-peer", Part(value), wrong))
            is_split = bool(caller and pods) and len(peers) > 1 and not peer["namespaceSelector"]
            mistakes = [Mistake("policy-peer-split", _dash(pods, "- "))] if pods and peer["namespaceSelector"] else []
            symptom = f"network audit: a test pod with no labels could connect to {owner.name}"
            yield Check(not is_split, peer, symptom, _dash(pods, "  "), mistakes)


def peer_services(system: System, required: Hints) -> Iterator[Check]:
    """Only a headless Service gives a StatefulSet's pods their own names."""
    for each in (each for each in system.workloads if each.kind == "StatefulSet"):
        own = [service for service, owner in system.owned("Service") if owner is each]
        headless = [service.name for service in own if service.root["spec"]["clusterIP"].raw == "None"]
        if len(headless) == 1:
            name = Part(each.spec["serviceName"])
            symptom = each.logs(f"cannot join the cluster: lookup {each.name}-0: no such host")
            yield agree({name: headless[0]}, symptom, replaced("service-not-headless", name, (s.name for s in own)))


RULES = (selectors, target_ports, routes, urls, policy_ports, policy_peers, peer_services)
