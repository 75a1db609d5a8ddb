"""Extracts a Compose file's facts. The short and long forms of a setting give the same facts."""

import re
from collections.abc import Hashable

from envhost_configdebug.common.base import Fact, Facts, Path
from envhost_configdebug.documents.syntax.nodes import Node, Route, add_facts, leaf
from envhost_configdebug.formats.compose.syntax import values

_DECLARATIONS = ("networks", "volumes", "secrets", "configs", "models")
_PAIRS = {"environment", "labels", "annotations", "sysctls", "args", "options", "driver_opts", "additional_contexts"}
_SETS = {"cap_add", "cap_drop", "expose", "profiles", "links", "security_opt", "tmpfs", "group_add", "aliases"}
_ONE_OR_MANY = {"dns", "dns_search", "env_file", "label_file"}
_SHORT_FOR = {"build": "context", "extends": "service"}
_DEFAULTS = {("build", "dockerfile"): "Dockerfile"}
_PORT_KEYS = ("target", "published", "host_ip", "protocol")


def facts_of(root: Node) -> Facts:
    """Returns the file's facts. `version` is omitted, because Compose ignores it."""
    facts: Facts = {}
    for section, node in root.fields.items():
        if section == "services" and node.fields:
            for name, service in node.fields.items():
                _Service(facts, (section, name)).add(service, ())
        elif section in _DECLARATIONS and isinstance(node.value, dict):
            for name, declared in node.fields.items():
                _add_named(facts, declared, (section, name))
        elif section != "version":
            add_facts(facts, node, (section,))
    return facts


def is_extension(path: Path) -> bool:
    """Returns whether the path is under an `x-` extension key.

    A service or variable whose name starts so is not one.
    """
    return any(
        str(step).startswith("x-") and depth != 1 and (not depth or path[depth - 1] not in _PAIRS)
        for depth, step in enumerate(path)
    )


def _add_named(facts: Facts, node: Node, path: Path) -> None:
    """Adds a name and any settings under it. Null and `{}` are equivalent."""
    facts[path] = Fact(None if node.fields or node.value == {} else str(node.value or "") or None, node.head.line)
    for key, child in node.fields.items():
        if key in _PAIRS:
            _add_pairs(facts, child, (*path, key))
        else:
            add_facts(facts, child, (*path, key))


def _add_pairs(facts: Facts, node: Node, path: Path) -> None:
    """Adds a mapping, or a list of `NAME=value` items. Every value is converted to a string."""
    if node.is_scalar:
        add_facts(facts, node, path)
    for step, child in node.children():
        if not child.is_scalar:
            add_facts(facts, child, (*path, step))
        elif child.key:
            facts[*path, step] = Fact(_as_string(child.value), child.key.line)
        else:
            name, equals, value = child.raw.partition("=")
            facts[*path, name] = Fact(leaf(value) if equals else None, child.line)


def _as_string(value: object) -> Hashable:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return None if value is None else leaf(str(value).lower() if isinstance(value, bool) else str(value))


class _Service:
    def __init__(self, facts: Facts, path: Path) -> None:
        self._facts, self._path = facts, path

    def add(self, node: Node, route: Route) -> None:
        """Adds a setting. A setting that cannot be parsed is added as it is written."""
        try:
            known = bool(route) and self._add_known(node, route)
        except ValueError:
            known = False
        if known:
            return
        for step, child in node.children():
            self.add(child, (*route, step))
        if node.is_scalar and (route not in _DEFAULTS or node.value != _DEFAULTS[route]):
            self._set(node, route, leaf(node.value))

    def _set(self, node: Node, route: Path, value: Hashable) -> bool:
        self._facts[*self._path, *route] = Fact(value, node.head.line)
        return True

    def _add_known(self, node: Node, route: Route) -> bool:
        key, path = route[-1], (*self._path, *route)
        if len(route) == 2 and route[0] in ("ports", "volumes", "depends_on", "networks", "secrets", "configs"):
            return self._add_member(node, str(route[0]))
        if key in _PAIRS:
            _add_pairs(self._facts, node, path)
            return True
        if route == ("healthcheck", "test"):
            return self._set(node, route, _test(node))
        if route in (("command",), ("entrypoint",)) and not (node.is_scalar or node.fields):
            parts = tuple(item.value if item.is_scalar else str(item.value) for item in node.items)
            return self._set(node, route, parts or leaf([]))
        return self._add_scalar(node, route) if node.raw else False

    def _add_scalar(self, node: Node, route: Route) -> bool:
        key = route[-1]
        if len(route) > 1 and route[-2] in _SETS and isinstance(key, int):
            return self._set(node, (*route[:-1], node.raw.removesuffix("/tcp")), None)
        if len(route) > 1 and route[-2] == "extra_hosts" and isinstance(key, int):
            host, *address = re.split("[:=]", node.raw, maxsplit=1)
            return self._set(node, (*route[:-1], host), "".join(address))
        if route == ("tmpfs",):
            return self._set(node, (*route, node.raw), None)
        if len(route) == 1 and (key in _ONE_OR_MANY or key in _SHORT_FOR):
            return self._set(node, (*route, _SHORT_FOR.get(str(key), 0)), _without_dot(node.raw))
        if route == ("build", "context") or (len(route) > 1 and route[0] in _ONE_OR_MANY and key in (route[1], "path")):
            return self._set(node, route[:2], _without_dot(node.raw))
        reader = values.reader_of(route)
        return reader is not None and self._set(node, route, reader(node.value))

    def _add_member(self, node: Node, setting: str) -> bool:
        """Adds an item of an unordered list, keyed by the value that identifies it."""
        rest = {key: child.value for key, child in node.fields.items()}
        if setting == "ports":
            name = node.raw if values.has_variable(node.value) else str(values.port(node.value))
            rest = {key: item for key, item in rest.items() if key not in _PORT_KEYS and item != "ingress"}
        elif setting == "volumes":
            mount = values.mount(node.value)
            return self._set(node, (setting, mount.target), (mount.type, _without_dot(mount.source), *mount.options))
        elif setting == "networks":
            _add_named(
                self._facts, node if node.key else Node(None, node.line, 0, 0), (*self._path, setting, node.head.raw)
            )
            return True
        elif setting == "depends_on":
            name = node.head.raw
            defaults = {"condition": "service_started", "required": True, "restart": False}
            rest = {key: item for key, item in rest.items() if key not in defaults or item != defaults[key]}
        else:
            name = str(rest.pop("source", node.raw))
            rest = {key: item for key, item in rest.items() if item not in (name, f"/run/secrets/{name}")}
        return self._set(node, (setting, name), tuple(sorted((key, str(item)) for key, item in rest.items())))


def _without_dot(path: str) -> str:
    return path.removeprefix("./").removesuffix("/") or ("/" if path == "/" else ".")


def _test(node: Node) -> Hashable:
    """Normalises a health check's test. A shell command that uses no shell feature is equivalent to its exec form."""
    parts = ("CMD-SHELL", node.raw) if node.raw else tuple(item.raw for item in node.items)
    if len(parts) == 2 and parts[0] == "CMD-SHELL" and re.fullmatch(r"[\w ./:@,-]+", parts[1]):
        return ("CMD", *parts[1].split())
    return parts or None
