"""Checks of the connections between services, their published ports, and their startup order."""

from collections.abc import Iterator

from envhost_configdebug.common.base import Hints
from envhost_configdebug.documents.changes import Part, add, add_member, remove, remove_member, swap, together, write
from envhost_configdebug.documents.checks import Check, Mistake, agree, intact, replaced
from envhost_configdebug.formats.compose.expert import needs
from envhost_configdebug.formats.compose.expert.stack import Service, Stack

_LOOPBACK = ("127.0.0.1", "[::1]", "::1")


def _other_ports(stack: Stack, service: Service) -> list[str]:
    """Returns plausible wrong values for the port that a service listens on."""
    own = [*(port.published.text for port in service.ports), service.image.port]
    others = [each.port for each in stack.services if each.port and not each.image.port]
    return [each for each in own if each not in ("", service.port)] or others[:4]


def addresses(stack: Stack, required: Hints) -> Iterator[Check]:
    for client, server, _, user, host, port, database in stack.links:
        if server.port.isdigit():
            symptom = client.logs(f"dial tcp {host.text}:{port.text}: connect: connection refused")
            understood = [write({port._replace(start=port.start - 1): ""})] * (server.port == server.image.port)
            wrong = _other_ports(stack, server)
            mistakes = [Mistake("wrong-port-in-url", write({port: each}), understood) for each in wrong]
            yield agree({port: server.port}, symptom, mistakes)
        account = {user: server.variable(server.image.user).text, database: server.variable(server.image.database).text}
        if all(part.text and value and "$" not in value for part, value in account.items()):
            symptom = server.logs(f'access denied for user "{user.text}" of {client.name} to "{database.text}"')
            mistakes = replaced("wrong-account", database, [server.name.replace("-", "_")])
            yield agree(account, symptom, [Mistake("wrong-account", swap(user, database)), *mistakes])


def published_ports(stack: Stack, required: Hints) -> Iterator[Check]:
    for service in stack.services:
        if len(service.ports) != 1 or not service.port.isdigit():
            continue
        ((node, address, published, target),) = service.ports
        private = required.get(needs.PRIVATE_PORT.format(service.name))
        wanted = private or required.get(needs.PUBLIC_PORT.format(service.name), published.text)
        mistakes = replaced("wrong-published-port", target, [published.text])
        mistakes.append(Mistake("wrong-published-port", swap(published, target)))
        symptom = f"curl: (7) Failed to connect to {service.name} through the host's published port"
        yield agree({published: wanted, target: service.port}, symptom, mistakes)
        closed = address.text.removesuffix(":") in _LOOPBACK
        opened = remove(node, "host_ip") if node.fields else write({address: ""})
        close = together(write({address: "127.0.0.1" + ":" * (not node.fields)}), add(node, "host_ip", "127.0.0.1"))
        symptom = f"port scan from another machine: {published.text}/tcp open"
        yield Check(closed or not private, node, symptom, close, [Mistake("private-port-open", opened)] * closed)


def networks(stack: Stack, required: Hints) -> Iterator[Check]:
    """Checks that connected services share a network.

    If a requirement restricts one of them to a single network, the repair adds the other service to that network.
    """
    for client, server, _, _, host, _, _ in stack.links:
        if not client.networks or not server.networks:
            continue
        shared = [name for name in client.networks if name in server.networks]
        held = needs.ONLY_NETWORK.format(client.name) in required
        joiner, network = (server, next(iter(client.networks))) if held else (client, next(iter(server.networks)))
        repair = together(add_member(joiner.node, "networks", network), remove(joiner.node, "network_mode"))
        symptom = client.logs(f"dial tcp: lookup {host.text} on 127.0.0.11:53: no such host")
        mistakes = []
        for leaver, other in ((client, server), (server, client)):
            if len(shared) == len(other.networks) == 1 < len(leaver.networks):
                leave = remove_member(leaver.node, "networks", leaver.networks[shared[0]])
                workaround = together(leave, add(leaver.node, "network_mode", "host"))
                mistakes.append(Mistake("no-shared-network", leave))
                mistakes += [Mistake("host-network-workaround", workaround)] * leaver.runs_by_default
        yield Check(bool(shared) or not required, host.node, symptom, repair, mistakes)
    for service in stack.services:
        if only := required.get(needs.ONLY_NETWORK.format(service.name)):
            for name, node in service.networks.items():
                symptom = f"network audit: {service.name} can be reached from the network {name}"
                yield Check(name == only, node, symptom, remove_member(service.node, "networks", node))


def dependencies(stack: Stack, required: Hints) -> Iterator[Check]:
    for client, server, *_ in stack.links:
        dependants = [each.name for each in stack.services if client.name in each.dependencies]
        if waits := client.dependencies.get(server.name):
            mistakes = replaced("dependency-reversed", Part(waits.head), dependants[:3])
            mistakes += replaced("alias-for-service", Part(waits.head), server.aliases)
            yield intact(mistakes * client.runs_by_default)
            continue
        strays = [node for name, node in client.dependencies.items() if name in (*dependants, *server.aliases)]
        repair = write({Part(node.head): server.name for node in strays[:1]})
        symptom = client.logs(f"cannot start: {server.name} is not accepting connections")
        yield Check(not strays and needs.START_ORDER not in required, client.node, symptom, repair)


def conditions(stack: Stack, required: Hints) -> Iterator[Check]:
    for client in stack.services:
        for name, node in client.dependencies.items():
            target, condition = stack.root["services"][name], Part(node["condition"])
            if target["healthcheck"]:
                wrong = ["service_started", "service_healthy"]
                right = "service_started" if needs.EARLY_START.format(client.name) in required else "service_healthy"
            elif target["restart"].raw == "no":
                right, wrong = "service_completed_successfully", ["service_started", "service_healthy"]
            else:
                continue
            if condition.text == "service_healthy" and not target["healthcheck"]:
                symptom = f"dependency failed to start: {client.name}: {name} has no healthcheck configured"
            elif condition.text in ("service_healthy", "service_completed_successfully"):
                symptom = f"Container {client.name}-1  Created, and still waiting although {name}-1 is running"
            else:
                symptom = client.logs(f"exited with code 1 on a cold start, while {name} was still busy")
            right = right if needs.START_ORDER in required else condition.text
            mistakes = replaced("wrong-condition", condition, wrong)
            yield agree({condition: right}, symptom, mistakes, lambda text: text or "service_started")


def health_checks(stack: Stack, required: Hints) -> Iterator[Check]:
    for service in stack.services:
        test = service.node["healthcheck"]["test"]
        command = Part(test.items[-1] if test.items else test)
        for port in command.groups(r"(?:localhost:|-cli -p )(\d+)") if service.port.isdigit() else ():
            symptom = f"dependency failed to start: container {service.name}-1 is unhealthy"
            mistakes = replaced("wrong-health-check-port", port, _other_ports(stack, service))
            yield agree({port: service.port}, symptom, mistakes)
        for use in command.groups(r"(?<!\$)(\$\$?(?:\w+|\{\w+\}))"):
            name = use.text.strip("${}")
            if (value := service.variable(name).text) and "$" not in value:
                symptom = f'{service.name}: The "{name}" variable is not set. Defaulting to a blank string.'
                forms = (f"$${name}", f"$${{{name}}}")
                also_right = [*forms, *(f'"{form}"' for form in forms), value]
                mistakes = replaced("variable-read-on-host", use, [use.text[1:]], also_right)
                yield agree({use: "$$" + use.text.lstrip("$")}, symptom, mistakes)


def profiles(stack: Stack, required: Hints) -> Iterator[Check]:
    by_default = [each for each in stack.services if each.runs_by_default]
    needed = [each for each in by_default if any(each.name in other.dependencies for other in by_default)]
    for service in stack.services:
        node, present = service.node, service.node["profiles"][0].raw
        wanted = required.get(needs.ON_REQUEST.format(service.name), "") if required else present
        repair = add(node, "profiles", f"[{wanted}]") if wanted else remove(node, "profiles")
        moves = [
            together(remove(node, "profiles"), add(to.node, "profiles", f"[{present}]")) for to in needed if present
        ]
        symptom = f"after docker compose up, {service.name} is {'missing' if present else 'running'}"
        yield Check(present == wanted, node, symptom, repair, [Mistake("profile-on-wrong-service", m) for m in moves])


RULES = (addresses, published_ports, networks, dependencies, conditions, health_checks, profiles)
