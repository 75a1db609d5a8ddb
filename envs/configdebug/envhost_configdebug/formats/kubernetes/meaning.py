"""Extracts a manifest's facts, ignoring the order of objects, units, and defaults that are written out."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator

from envhost_configdebug.common import cron
from envhost_configdebug.common.base import Fact, Facts, Path
from envhost_configdebug.common.text import closest
from envhost_configdebug.documents.syntax.nodes import Node, Route, add_facts, leaf
from envhost_configdebug.formats.kubernetes.syntax import values
from envhost_configdebug.formats.kubernetes.syntax.catalog import DEFAULTS, catalog
from envhost_configdebug.formats.kubernetes.syntax.manifest import Field, Manifest, Resource
from envhost_configdebug.formats.kubernetes.validation.schema import decoded

# Unordered lists. `_ITEM_KEYS` has the keys that identify their items, and `_SETS` has the lists of strings.
_ITEM_KEYS = {
    **dict.fromkeys(["containers", "env", "volumes", "imagePullSecrets", "subjects", "httpHeaders"], ("name",)),
    "ports": ("containerPort", "port"),
    "volumeMounts": ("mountPath",),
    "paths": ("path",),
    "rules": ("host",),
    **dict.fromkeys(["tolerations", "matchExpressions", "items"], ("key",)),
}
_SETS = {"accessModes", "add", "drop", "hosts", "policyTypes", "values"}
_SETS |= {"apiGroups", "resourceNames", "resources", "verbs"}
_DESCRIPTORS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def facts_of(manifest: Manifest) -> Facts:
    facts: Facts = {}
    seen: Counter[Path] = Counter()
    for resource, top in _tops(manifest):
        paths: dict[Route, Path] = {(): top}
        for field in resource.fields:
            if field.route:
                path = (*paths[field.route[:-1]], _step(field))
                paths[field.route] = _distinct(path, seen) if field.parent.items else path
            _add(facts, field, paths[field.route])
    return facts


def in_lookalike_kinds(manifest: Manifest, facts: Facts) -> set[Path]:
    """Returns the non-metadata facts of objects that use a built-in kind's name in an unknown API group."""
    names = {resource.kind_name.lower() for resource in manifest.resources if not resource.kind}
    alike = {name for name in names if name in catalog().kinds or closest(name, catalog().kinds, cutoff=0.9)}
    tops = {top for resource, top in _tops(manifest) if not resource.kind and resource.kind_name.lower() in alike}
    depths = {len(top) for top in tops}
    return {path for depth in depths for path in facts if path[:depth] in tops and "metadata" not in path[: depth + 1]}


def _tops(manifest: Manifest) -> Iterator[tuple[Resource, Path]]:
    """Yields each object with the prefix of its facts' paths: its kind, and also its name if the kind occurs twice."""
    kinds = Counter(resource.kind_name for resource in manifest.resources)
    seen: Counter[Path] = Counter()
    for resource in manifest.resources:
        top: Path = (resource.kind_name,)
        if kinds[resource.kind_name] > 1:
            top = (*top, resource.namespace, _folded(resource.name))
        yield resource, _distinct(top, seen)


def _distinct(path: Path, seen: Counter[Path]) -> Path:
    seen[path] += 1
    return (*path, seen[path]) if seen[path] > 1 else path


def _folded(name: str) -> str:
    """Removes the case and punctuation from a name, since repairing an invalid name changes those."""
    return re.sub(r"[\W_]", "", name).lower()


def _step(field: Field) -> Hashable:
    step, node = field.route[-1], field.node
    if isinstance(step, str):
        return "data" if step == "stringData" and field.owner == "Secret" else step
    if field.name in _SETS and node.is_scalar:
        return node.raw
    keys = _ITEM_KEYS.get(field.name)
    if not keys or (field.name in ("containers", "ports", "paths", "rules") and len(field.parent.items) == 1):
        return step
    if field.name == "containers":
        return _folded(node["name"].raw)
    return next((node[key].raw for key in keys if node[key]), step)


def _add(facts: Facts, field: Field, path: Path) -> None:
    node, its_type = field.node, field.type
    if node.fields or node.items:
        walked = its_type[:2] == "[]" if node.items else its_type[:2] == "{}" or its_type in catalog().structs
        if not walked:
            add_facts(facts, node, path)
        elif its_type == "[]EnvVar":
            _add_order(facts, node, path)
    elif (field.owner, field.name) == ("Volume", "name"):
        facts[path] = Fact(True, node.head.line)  # The path has the name, so a rename counts only once.
    elif not _says_nothing(field):
        facts[path] = Fact(_value(field), node.head.line)


def _add_order(facts: Facts, variables: Node, path: Path) -> None:
    """Records which earlier variables each variable uses, because `$(NAME)` expands only an earlier variable."""
    earlier = set()
    for variable in variables.items:
        if expanded := [name for name in re.findall(r"\$\((\w+)\)", variable["value"].raw) if name in earlier]:
            facts[(*path, variable["name"].raw, "expands")] = Fact(tuple(expanded), variable["value"].line)
        earlier.add(variable["name"].raw)


def _says_nothing(field: Field) -> bool:
    value = field.node.value
    if not field.type or field.type == "any" or field.route[-1:] != (field.name,):
        return False
    if field.name == "targetPort":
        return value in (None, field.parent["port"].value)
    if isinstance(value, dict | list):
        return field.type[:2] in ("[]", "{}") or field.type == "ResourceRequirements"
    return value is None or leaf(value) == leaf(DEFAULTS.get((field.owner, field.name)))


def _value(field: Field) -> Hashable:
    node = field.node
    if field.type == "quantity" and (amount := values.quantity(str(node.value))) is not None:
        return amount
    if field.type == "byte" and (content := decoded(node.raw)) is not None:
        return leaf(content.decode(errors="surrogateescape"))
    if field.name == "schedule":
        try:
            return cron.parse(_DESCRIPTORS.get(node.raw, node.raw))
        except cron.CronError:
            return node.raw
    return leaf(node.value)
