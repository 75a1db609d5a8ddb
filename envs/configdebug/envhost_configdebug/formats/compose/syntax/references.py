"""Finds the places where a Compose service names another service, a network, a volume, a secret or a config."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.compose.syntax import values


class Reference(NamedTuple):
    """A use of `name`, which must be declared in the top-level `section`.

    It follows `prefix` in the scalar or key `node`.
    """

    service: str
    setting: str
    section: str
    name: str
    node: Node
    prefix: str = ""

    def renamed(self, name: str) -> Edit:
        return edits.set_string(self.node, self.prefix + name + self.node.raw[len(self.prefix) + len(self.name) :])


def references(root: Node) -> list[Reference]:
    """Returns the references whose names contain no variable."""
    found = [each for name, service in root["services"].fields.items() for each in _of_service(name, service)]
    return [each for each in found if each.name and "$" not in each.name]


def _of_service(name: str, service: Node) -> Iterator[Reference]:
    def reference(setting: str, section: str, node: Node, prefix: str = "") -> Reference:
        target = node.raw.removeprefix(prefix) if node.raw.startswith(prefix) else ""
        return Reference(name, setting, section, target.partition(":")[0], node, prefix)

    for setting, section in (("depends_on", "services"), ("networks", "networks"), ("models", "models")):
        for _, node in service[setting].children():
            if setting != "networks" or node.head.raw != "default":
                yield Reference(name, setting, section, node.head.raw, node.head)
    for setting in ("links", "volumes_from"):
        yield from (reference(setting, "services", n) for n in service[setting].items if n.raw[:10] != "container:")
    for setting in ("network_mode", "pid", "ipc", "uts", "cgroup"):
        yield reference(setting, "services", service[setting], "service:")
    for node in service["build"]["additional_contexts"].fields.values():
        yield reference("additional_contexts", "services", node, "service:")
    if not (extends := service["extends"])["file"]:
        yield reference("extends", "services", extends["service"] or extends)
    for section, holder in (("secrets", service), ("configs", service), ("secrets", service["build"])):
        yield from (reference(section, section, node["source"] or node) for node in holder[section].items)
    for node in service["volumes"].items:
        with contextlib.suppress(ValueError):
            if (mount := values.mount(node.value)).type == "volume" and mount.source:
                yield reference("volumes", "volumes", node["source"] or node)
