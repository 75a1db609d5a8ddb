"""The kinds of fault in Compose files."""

import contextlib
import random
import re
from collections.abc import Callable, Iterator
from functools import partial

from envhost_configdebug.common.base import Fault, FaultKind
from envhost_configdebug.common.equivalence import MultiRepairFault
from envhost_configdebug.common.text import Edit, misspell
from envhost_configdebug.documents.schemas import schema_faults
from envhost_configdebug.documents.schemas.json_schema import JsonSchema, shipped
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node, Place, dotted, written
from envhost_configdebug.documents.syntax.yaml_syntax import syntax_faults
from envhost_configdebug.formats.compose.syntax import values
from envhost_configdebug.formats.compose.syntax.references import references

_RENAMES_OFFERED = 20


def _by_schema(
    inject: Callable[[JsonSchema, str, Node, random.Random], Iterator[Fault]], text: str, root: Node, rng: random.Random
) -> Iterator[Fault]:
    return inject(shipped("compose-spec"), text, root, rng)


def _settings(root: Node, name: str | None = None) -> Iterator[Place]:
    """Yields the scalars in all services, or only those under the setting `name`."""
    places = written(root["services"], ("services",))
    return (each for each in places if len(each.route) > 2 and each.node.raw and name in (None, each.route[2]))


def _changed(text: str, place: Place, new: str) -> Fault:
    """Returns a fault that replaces a value, with a hint that gives the original."""
    return Fault([edits.set_string(place.node, new)], {dotted(place.route): edits.source(text, place.node)})


def _missing_image(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for route, node, parent in _settings(root, "image"):
        if len(parent.fields) > 1:
            yield Fault([edits.delete(text, node, parent)], {dotted(route): edits.source(text, node)})


def _misspelt_reference(sections: tuple[str, ...], text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    """Misspells a reference.

    A correct repair either corrects the reference, or renames the declaration and its other references. It may then
    also update the addresses and paths that contain a renamed service or secret.
    """
    found = [each for each in references(root) if each.section in sections and root[each.section][each.name]]
    for wrong in rng.sample(found, min(len(found), _RENAMES_OFFERED)):
        name = misspell(wrong.name, rng)
        renames = {each.renamed(name) for each in found if (each.section, each.name) == (wrong.section, wrong.name)}
        declaration = edits.set_string(root[wrong.section][wrong.name].head, name)
        renamed = [declaration, *sorted(renames)]
        lead = {"services": "://|@", "secrets": "/run/secrets/"}.get(wrong.section)
        addresses = re.finditer(rf"(?:{lead})({re.escape(wrong.name)})(?![\w.-])", text) if lead else ()
        followed = [*renamed, *(Edit(*each.span(1), name) for each in addresses)]
        yield MultiRepairFault([wrong.renamed(name)], alternatives=[renamed], valid=text, others=[followed])


def _undeclared(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for section in (root["volumes"], root["networks"]):
        for node in section.fields.values():
            if not node.value:
                yield Fault([edits.delete(text, *((node, section) if len(section.fields) > 1 else (section, root)))])


def _cycle(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for each in references(root):
        target = root["services"][each.name]
        if each.setting == "depends_on" and target.fields and not target["depends_on"]:
            edit = edits.add_entry(text, target, "depends_on", f"[{each.service}]")
            yield Fault([edit], {f"services.{each.name}.depends_on": "[]"})


def _bad_port(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for place in _settings(root, "ports"):
        if match := re.fullmatch(r"(\d+):(\d+)", place.node.raw):
            host, target = match.groups()
            wrong = (
                f"{host}0{host[-2:]}:{target}",
                f"{host};{target}",
                f"{host}:{target}/http",
                f"localhost:{match[0]}",
            )
            yield _changed(text, place, rng.choice(wrong))


def _port_taken(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    taken: list[str] = []
    for place in _settings(root, "ports"):
        with contextlib.suppress(ValueError):
            if (port := values.port(place.node.value)).published:
                if taken:
                    yield _changed(text, place, place.node.raw.replace(f"{port.published}:", f"{rng.choice(taken)}:"))
                taken.append(port.published)


def _bad_duration(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for place in _settings(root):
        if values.reader_of(place.route[2:]) is values.duration and re.fullmatch(r"\d+s", place.node.raw):
            yield _changed(text, place, place.node.raw[:-1] + rng.choice(("", "sec", " seconds")))


def _kubernetes_unit(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for route, node, _ in _settings(root):
        if values.reader_of(route[2:]) is values.size and re.fullmatch(r"[\d.]+[mgMG]", node.raw):
            yield Fault([edits.set_string(node, node.raw.upper() + "i")])


def _test_without_cmd(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for _, node, parent in _settings(root, "healthcheck"):
        if node is parent[0] and node.raw == ("CMD" if len(parent.items) > 2 else "CMD-SHELL"):
            yield Fault([edits.delete(text, node, parent)])


def _mixed_environment(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    """Writes `- NAME: value` or `- NAME = value` in a list of `NAME=value` items."""
    for _, node, parent in _settings(root, "environment"):
        if parent.items and not node.style and re.fullmatch(r"\w+=[A-Za-z/][\w./:@-]*", node.raw):
            yield Fault([edits.set_source(node, node.raw.replace("=", rng.choice((": ", " = ")), 1))])


def _unclosed_variable(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for _, node, _ in _settings(root):
        if re.search(r"\$\{[^${}]+\}$", node.raw):
            yield Fault([edits.set_string(node, node.raw[:-1])])


def _unknown_restart(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for _, node, _ in _settings(root, "restart"):
        if len(node.raw) > 2:
            wrong = (misspell(node.raw, rng), node.raw.replace("-", "_"), node.raw.capitalize())
            yield Fault([edits.set_string(node, rng.choice(wrong))])


def _relative_mount(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for _, node, parent in _settings(root, "volumes"):
        if parent.items and ":/" in node.raw:
            yield Fault([edits.set_string(node, node.raw.replace(":/", ":", 1))])


def _unquoted_version(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for _, node, _ in _settings(root, "environment"):
        if re.fullmatch(r"\d+\.\d+0", node.raw):
            yield Fault([edits.set_source(node, node.raw)])


KINDS: list[FaultKind[Node]] = [
    *syntax_faults(lambda root: [root]),
    FaultKind("misspelt-key", "easy", partial(_by_schema, schema_faults.misspelt_key)),
    FaultKind("missing-image", "easy", _missing_image),
    FaultKind("undeclared-volume-or-network", "easy", _undeclared),
    FaultKind(
        "misspelt-volume-network-or-secret", "easy", partial(_misspelt_reference, ("volumes", "networks", "secrets"))
    ),
    FaultKind("misspelt-service", "medium", partial(_misspelt_reference, ("services",))),
    FaultKind("misspelt-choice", "medium", partial(_by_schema, schema_faults.misspelt_choice)),
    FaultKind("value-for-list", "medium", schema_faults.value_for_list),
    FaultKind("bad-port", "medium", _bad_port),
    FaultKind("bad-duration", "medium", _bad_duration),
    FaultKind("mixed-environment", "medium", _mixed_environment),
    FaultKind("unclosed-variable", "medium", _unclosed_variable),
    FaultKind("outdented-key", "hard", schema_faults.outdented_key),
    FaultKind("dependency-cycle", "hard", _cycle),
    FaultKind("kubernetes-memory-unit", "hard", _kubernetes_unit),
    FaultKind("healthcheck-without-cmd", "hard", _test_without_cmd),
    FaultKind("unknown-restart-policy", "medium", _unknown_restart, "The engine refuses to create the container."),
    FaultKind("relative-mount-path", "hard", _relative_mount, "The engine refuses to create the container."),
    FaultKind("host-port-taken", "hard", _port_taken, "The second service fails to start: the port is allocated."),
    FaultKind("unquoted-version", "hard", _unquoted_version, "A variable set to `3.10` is `3.1` in the container."),
]
