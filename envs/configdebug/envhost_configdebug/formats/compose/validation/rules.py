"""The rules that Compose applies beyond its schema, and the mistakes that it accepts but cannot run."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from envhost_configdebug.common.base import Finding
from envhost_configdebug.documents.schemas.json_schema import Violation, shipped
from envhost_configdebug.documents.syntax.nodes import Node, Route, dotted, everything
from envhost_configdebug.formats.compose.syntax import values
from envhost_configdebug.formats.compose.syntax.parts import WITH_IMAGE, Project, has_image
from envhost_configdebug.formats.compose.syntax.references import Reference, references

RESTART_POLICIES = ("no", "always", "on-failure", "unless-stopped")
_EXCLUSIVE = (
    ("network_mode", "networks"),
    ("build.dockerfile", "build.dockerfile_inline"),
)
_SAME_SETTING = (
    ("scale", "deploy.replicas", values.count),
    ("cpus", "deploy.resources.limits.cpus", values.number),
    ("mem_limit", "deploy.resources.limits.memory", values.size),
    ("mem_reservation", "deploy.resources.reservations.memory", values.size),
    ("pids_limit", "deploy.resources.limits.pids", values.integer),
)
_MAY_REPEAT = {"annotations", "args", "cap_add", "cap_drop", "dns", "dns_opt", "dns_search", "environment", "expose"}
_MAY_REPEAT |= {"labels", "links", "ports", "profiles", "sysctls", "tmpfs", "volumes"}
_SOURCES = {"secrets": ("file", "environment"), "configs": ("file", "environment", "content")}


def findings(root: Node, project: Project) -> list[Finding]:
    if not root.value:
        return [Finding(1, "empty compose file", may_add=10)]
    by_schema = shipped("compose-spec").findings(root)
    found = [each for each in by_schema if not _is_harmless_repeat(each) and not _is_filled_in(each)]
    mistyped = {each.data.route for each in found if each.code == "type"}
    for route, node, parent in everything(root):
        if node.key and not isinstance(node.key.value, str):
            found.append(Finding(node.key.line, f"non-string key in {dotted(route[:-1])}: {node.key.raw}"))
        if route not in mistyped:
            found += _value(Violation(route, node, parent))
    for name, service in root["services"].fields.items():
        if isinstance(service.value, dict):
            found += [*_source(name, service, project), *_service(name, service)]
    return [*found, *_declarations(root, project), *_references(root, project), *_clashes(root)]


def _is_filled_in(finding: Finding) -> bool:
    """Returns whether the finding is about a value with a variable.

    Compose interpolates before it applies its schema.
    """
    return (
        finding.code in ("enum", "invalid")
        and finding.data is not None
        and values.has_variable(finding.data.node.value)
    )


def _is_harmless_repeat(finding: Finding) -> bool:
    """Returns whether the finding is about a repeated item that Compose removes before it applies its schema."""
    route: Route = finding.data.route if finding.code == "repeated" else ()
    return route[:1] == ("services",) and route[2:-1] in ((), ("build",)) and route[-1] in _MAY_REPEAT


def _finding(at: Violation, message: str, code: str = "invalid", **options: Any) -> Finding:
    return Finding(at.node.head.line, f"{dotted(at.route)}: {message}", code, at, **options)


def _value(at: Violation) -> Iterator[Finding]:
    route, node = at.route, at.node
    try:
        if "${" in node.raw:
            values.check_interpolation(node.raw)
    except ValueError as error:
        yield _finding(at, str(error), "interpolation")
    if route[0] != "services" or len(route) < 3 or values.has_variable(node.value):
        return
    reader = values.reader_of(route[2:]) if node.raw else None
    try:
        if reader:
            reader(node.value)
        elif len(route) == 4 and route[2] in _ITEMS:
            yield from _ITEMS[str(route[2])](at)
    except ValueError as error:
        yield _finding(at, str(error), "size" if reader is values.size else "invalid")


def _port(at: Violation) -> Iterable[Finding]:
    if at.parent.items and not any(values.has_variable(each.value) for each in at.node.fields.values()):
        values.port(at.node.value)
    return ()


def _mount(at: Violation) -> Iterator[Finding]:
    target = values.mount(at.node.value).target if at.parent.items else "/"
    if not re.match(r"[/\\$]|[A-Za-z]:", target):
        yield _finding(at, f"invalid mount path: '{target}' mount path must be absolute", "relative", silent=True)


def _variable(at: Violation) -> Iterator[Finding]:
    node = at.node
    if node.key is None and (name := node.raw.partition("=")[0]).endswith((" ", "\t")):
        yield _finding(at, f"environment variable {name.strip()} is declared with a trailing space", "spaced")
    if isinstance(node.value, float) and re.fullmatch(r"[1-9]\d*\.[1-9]\d*0", node.raw):
        yield _finding(at, f"{node.raw} is read as the number {node.value}", "unquoted", silent=True)


def _host(at: Violation) -> Iterator[Finding]:
    if at.parent.items and not re.search("[:=]", at.node.raw):
        yield _finding(at, f"invalid additional host, missing IP: {at.node.raw}")


def _device(at: Violation) -> Iterator[Finding]:
    if at.node.raw.count(":") > 2:
        yield _finding(at, f"confusing device mapping, please use long syntax: {at.node.raw}")


_ITEMS: dict[str, Callable[[Violation], Iterable[Finding]]] = {
    "ports": _port,
    "volumes": _mount,
    "environment": _variable,
    "extra_hosts": _host,
    "devices": _device,
}


def _source(name: str, service: Node, project: Project) -> Iterator[Finding]:
    """Checks that the service has an image, from this file or another, and that the service it extends exists."""
    if not has_image(service) and name not in project.names(WITH_IMAGE):
        message = f'service "{name}" has neither an image nor a build context specified'
        yield Finding(service.head.line, message, "required", Violation(("services", name), service, service, "image"))
    file, base = service["extends"]["file"], service["extends"]["service"]
    known = project.services_of(file.raw) if file.raw and base.raw and "$" not in base.raw else None
    if known is not None and base.raw not in known:
        at = Violation(("services", name, "extends", "service"), base, service["extends"], known)
        yield _finding(at, f'cannot extend service "{name}": service "{base.raw}" not found in {file.raw}', "enum")


def _service(name: str, service: Node) -> Iterator[Finding]:
    def at(setting: str, expected: Any = None) -> Violation:
        steps: Route = tuple(setting.split("."))
        return Violation(("services", name, *steps), service.at(steps), service.at(steps[:-1]), expected)

    def line_of(setting: str) -> tuple[int]:
        return (at(setting).node.head.line,)

    for one, other in _EXCLUSIVE:
        if at(one).node.value and at(other).node.value:
            yield _finding(at(one), f"mutually exclusive with {other}", may_delete=True, other_lines=line_of(other))
            yield _finding(at(other), f"mutually exclusive with {one}", may_delete=True, other_lines=line_of(one))
    for one, other, reader in _SAME_SETTING:
        with contextlib.suppress(ValueError):
            if service[one] and reader(service[one].value) != reader(at(other).node.value):
                message = f"can't set distinct values on '{one}' and '{other}'"
                yield _finding(at(one), message, may_delete=True, other_lines=line_of(other))
    replicas = "scale" if service["scale"] else "deploy.replicas"
    if service["container_name"] and re.fullmatch(r"[2-9]|\d\d+", at(replicas).node.raw):
        message = "can't be set on a service with several replicas"
        yield _finding(at("container_name"), message, may_delete=True, other_lines=line_of(replicas))
    test = service["healthcheck"]["test"]
    if test.items and test[0].raw not in ("CMD", "CMD-SHELL", "NONE") and "$" not in test[0].raw:
        yield _finding(at("healthcheck.test"), 'must start either by "CMD", "CMD-SHELL" or "NONE"', "test")
    restart = service["restart"].value
    if isinstance(restart, str) and "$" not in restart and restart.partition(":")[0] not in ("", *RESTART_POLICIES):
        message = f"invalid restart policy: unknown policy '{restart}'; use one of {', '.join(RESTART_POLICIES)}"
        yield _finding(at("restart", RESTART_POLICIES), message, "enum", silent=True)
    platforms = [each.raw for each in service["build"]["platforms"].items]
    if platforms and service["platform"].raw not in ("", *platforms):
        yield _finding(at("build.platforms"), f'must include the platform "{service["platform"].raw}"', may_add=1)
    for watch in service["develop"]["watch"].items:
        if watch["action"].raw.startswith("sync") and not watch["target"]:
            yield Finding(watch.line, f"services.{name}.develop.watch: target is required for non-rebuild actions")
    for key in service["build"]["ssh"].items:
        if key.raw != "default" and not re.search("[=$]", key.raw):
            yield Finding(key.line, f'invalid ssh key "{key.raw}"')
    for device in at("deploy.resources.reservations.devices").node.items:
        if device["count"] and device["device_ids"]:
            message = f'services.{name}: "count" and "device_ids" attributes are exclusive'
            yield Finding(device["count"].line, message, may_delete=True, other_lines=(device["device_ids"].head.line,))


def _declarations(root: Node, project: Project) -> Iterator[Finding]:
    for section, sources in _SOURCES.items():
        for name, node in root[section].fields.items():
            given = [node[key] for key in sources if node[key]]
            if len(given) > 1:
                message = f"{section}.{name}: {'|'.join(sources)} attributes are mutually exclusive"
                yield Finding(given[-1].line, message, may_delete=True, other_lines=(given[0].line,))
            elif isinstance(node.value, dict) and not (
                given or node["external"] or node["driver"] or name in project.names(section)
            ):
                yield Finding(node.head.line, f"{section}.{name}: one of {'|'.join(sources)} must be set")
    for name, node in root["volumes"].fields.items():
        for key in ("driver", "driver_opts", "labels") if node["external"].value else ():
            if node[key]:
                message = f'volumes.{name}: conflicting parameters "external" and "{key}" specified'
                yield Finding(node[key].head.line, message, may_delete=True, other_lines=(node["external"].head.line,))


def _references(root: Node, project: Project) -> Iterator[Finding]:
    """Checks references and cycles. An unknown name is allowed if an included file is missing from the context."""
    services, found, is_whole = root["services"], references(root), project.is_whole(root)
    for each in found:
        target, is_service = root[each.section][each.name], each.section == "services"
        if not target and is_whole and each.name not in project.names(each.section):
            verb = "depends on" if is_service else "refers to"
            message = f'service "{each.service}" {verb} undefined {each.section[:-1]} "{each.name}"'
            yield Finding(each.node.line, message, "undefined", each, may_add=each.section in _SOURCES)
        elif is_service and _is_switched_off(target, each, services[each.service]):
            message = f'service "{each.service}" depends on service "{each.name}", which its profiles switch off'
            yield Finding(each.node.line, message, may_delete=True, other_lines=(target["profiles"].head.line,))
    for inheriting in (True, False):
        yield from _cycle([e for e in found if e.section == "services" and (e.setting == "extends") == inheriting])


def _is_switched_off(target: Node, reference: Reference, user: Node) -> bool:
    optional = user["depends_on"][reference.name]["required"].value is False
    optional |= reference.setting in ("extends", "additional_contexts")
    return bool(target["profiles"].items) and not user["profiles"].items and not optional


def _cycle(edges: list[Reference]) -> Iterator[Finding]:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for edge in edges:
        sorter.add(edge.name, edge.service)
    try:
        sorter.prepare()
    except CycleError as error:
        names = error.args[1]
        after = dict(pairwise(names))
        shown = " -> ".join(names[:20])
        for edge in edges:
            if after.get(edge.service) == edge.name:
                message = f'service "{edge.service}": dependency cycle detected: {shown}'
                yield Finding(edge.node.line, message, "cycle", edge, may_delete=True)


def _clashes(root: Node) -> Iterator[Finding]:
    """Reports a container name or host port that two services use, if both start by default."""
    owners: dict[Any, tuple[str, int]] = {}
    for name, service in root["services"].fields.items():
        if service["profiles"].items:
            continue
        container = service["container_name"]
        owner, line = owners.setdefault(container.raw, (name, container.line))
        if container.raw and owner != name:
            at = Violation(("services", name, "container_name"), container, service)
            message = f'container name "{container.raw}" is already in use by service "{owner}"'
            yield _finding(at, message, other_lines=(line,))
        for index, node in enumerate(service["ports"].items):
            with contextlib.suppress(ValueError):
                port = values.port(node.value)
                claim = (port.address, port.published, port.protocol)
                owner, line = owners.setdefault(claim, (name, (node["published"] or node).line))
                if port.published.isdigit() and int(port.published) and owner != name:
                    at = Violation(("services", name, "ports", index), node, service["ports"])
                    message = f'host port {port.published} is already allocated to service "{owner}"'
                    yield _finding(at, message, silent=True, other_lines=(line,))
