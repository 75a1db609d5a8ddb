"""A Compose file as a running system: what each service listens on, reads and connects to."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envhost_configdebug.documents.changes import Part
from envhost_configdebug.documents.checks import MAX_CHECKED, items
from envhost_configdebug.documents.syntax.nodes import ABSENT, Node
from envhost_configdebug.formats.compose.expert.images import IMAGES, Image

_URL = r"^[\w+]+://(?:([\w-]+)(?::[^@/]*)?@)?([\w.-]+):([0-9]{1,5})(?:/([\w-]+))?"


class Mount(NamedTuple):
    """A volume, a tmpfs or a config. `mode` is what follows the target in the short form."""

    node: Node
    source: Part
    target: Part
    mode: Part

    @property
    def read_only(self) -> bool:
        return "ro" in re.split("[:,]", self.mode.text) or self.node["read_only"].value is True


class Port(NamedTuple):
    """A published port. In the short form, `address` ends with its colon."""

    node: Node
    address: Part
    published: Part
    target: Part


class Service:
    def __init__(self, name: str, node: Node) -> None:
        self.name, self.node = name, node
        self.image = IMAGES.get(node["image"].raw.partition(":")[0], Image())
        command = node["command"].raw or " ".join(word.raw for word in node["command"].items)
        self.flags: dict[str, str] = dict(re.findall(r"(?<!\S)--([\w-]+)[= ]([^\s-]\S*)", command))
        self.port = self.flags.get("port", self.image.port)
        """The port that the service listens on, or "" if it is unknown."""
        self.runs_by_default = not node["profiles"]
        """Compose does not check the references of a service that its profiles disable."""
        self.variables = dict(_variables(node["environment"]))
        self.networks, self.dependencies = _members(node["networks"]), _members(node["depends_on"])
        self.secrets = {(each["target"] or each["source"] or each).raw: each for each in items(node["secrets"])}
        """The service's secrets, keyed by file name."""
        self.ports, self.mounts = list(_ports(node["ports"])), list(_mounts(node))
        aliases = [alias for network in self.networks.values() for alias in items(network["aliases"])]
        self.aliases = [each.raw for each in (*aliases, node["container_name"]) if each.raw]

    def variable(self, name: str) -> Part:
        return self.variables.get(name, Part(ABSENT))

    def logs(self, message: str) -> str:
        return f"{self.name}-1  | {message}"


class Link(NamedTuple):
    """The URL of one service in a variable of another."""

    client: Service
    server: Service
    variable: str
    user: Part
    host: Part
    port: Part
    database: Part


class Stack:
    def __init__(self, root: Node) -> None:
        self.root = root
        declared = list(root["services"].fields.items())[:MAX_CHECKED]
        self.by_name = {name: Service(name, node) for name, node in declared}
        self.services = list(self.by_name.values())
        self._by_host = {alias: each for each in self.services for alias in each.aliases} | self.by_name
        self.links = [link for client in self.services for link in self._links(client)]

    def _links(self, client: Service) -> Iterator[Link]:
        """Yields the client's URLs that point at other services.

        For a sidecar, `localhost` is the service beside it.
        """
        shared = client.node["network_mode"].raw.partition("service:")[2]
        for name, value in client.variables.items():
            if "://" in value.text and (parts := value.groups(_URL)):
                server = self._by_host.get(shared if parts[1].text == "localhost" else parts[1].text)
                if server and server is not client:
                    yield Link(client, server, name, *parts)


def _members(node: Node) -> dict[str, Node]:
    return {child.head.raw: child for _, child in list(node.children())[:MAX_CHECKED]}


def _variables(environment: Node) -> Iterator[tuple[str, Part]]:
    for node in _members(environment).values():
        name = node.head.raw.partition("=")[0]
        yield name, Part(node, 0 if node.key else len(name) + 1)


def _ports(ports: Node) -> Iterator[Port]:
    for node in items(ports):
        if node["published"].raw and node["target"].raw:
            yield Port(node, Part(node["host_ip"]), Part(node["published"]), Part(node["target"]))
        elif parts := Part(node).groups(r"^((?:[\d.]+:)?)(\d+):(\d+)(?:/tcp)?$"):
            yield Port(node, *parts)


def _mounts(service: Node) -> Iterator[Mount]:
    for node in items(service["volumes"]) + items(service["configs"]):
        if node["target"].raw:
            yield Mount(node, Part(node["source"]), Part(node["target"]), Part(ABSENT))
        elif parts := Part(node).groups(r"^([^:]+):(/[^:]*)(.*)$"):
            yield Mount(node, *parts)
    for node in items(service["tmpfs"]):
        yield Mount(node, Part(ABSENT), Part(node, 0, len(node.raw.partition(":")[0])), Part(ABSENT))
