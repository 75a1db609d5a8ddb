"""Parses a manifest, and pairs each field with its expected type. `validation.schema` checks the types."""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from envhost_configdebug.documents.syntax.nodes import Node, Route
from envhost_configdebug.documents.syntax.yaml_reader import load_all
from envhost_configdebug.formats.kubernetes.syntax.catalog import UNKNOWN, Kind, catalog, find_kind


class Field(NamedTuple):
    """A value and its expected type. The type is "" if `owner` has no such key.

    `owner` and `name` are the nearest enclosing structure and its key. The items of a list or a map inherit them.
    """

    route: Route
    node: Node
    parent: Node
    type: str
    owner: str
    name: str


class Problem(NamedTuple):
    """An error at a node.

    `code` and `expected` have the same meaning as for a `Violation`, or select the repair to try.
    """

    node: Node
    message: str
    code: str = "invalid"
    expected: Any = None
    silent: bool = False
    clashes_with: Node | None = None


@dataclass(frozen=True)
class Resource:
    """One object. `label` is its kind, with a number from the second object of that kind on: `Service`, `Service#2`."""

    root: Node
    kind: Kind | None
    label: str
    fields: list[Field] = field(default_factory=list)

    @property
    def kind_name(self) -> str:
        return self.label.partition("#")[0]

    @property
    def name(self) -> str:
        return self.root["metadata"]["name"].raw

    @property
    def namespace(self) -> str:
        return self.root["metadata"]["namespace"].raw or "default"

    def of_type(self, *types: str) -> Iterator[Node]:
        return (each.node for each in self.fields if each.type in types)


class Manifest(NamedTuple):
    documents: list[Node]
    resources: list[Resource]


def read(text: str, tolerated: Container[str] = ()) -> Manifest:
    documents = [each for each in load_all(text, old_booleans=True, tolerated=tolerated) if each.value is not None]
    resources = []
    seen: Counter[str] = Counter()
    for root in _objects(documents):
        kind = find_kind(root["apiVersion"].raw, root["kind"].raw)
        name = kind.name if kind else root["kind"].raw[:63] or "object"
        seen[name] += 1
        resource = Resource(root, kind, f"{name}#{seen[name]}" if seen[name] > 1 else name)
        _walk(Field((), root, root, kind.type if kind else UNKNOWN, "", ""), resource.fields)
        resources.append(resource)
    return Manifest(documents, resources)


def _objects(nodes: list[Node]) -> Iterator[Node]:
    """Yields the objects, treating each item of a `List` as an object, as kubectl does."""
    for node in nodes:
        if node["apiVersion"].raw and node["kind"].raw.endswith("List") and isinstance(node["items"].value, list):
            yield from _objects(node["items"].items)
        else:
            yield node


def _walk(here: Field, found: list[Field]) -> None:
    found.append(here)
    route, node, _, its_type, owner, name = here
    if node.fields and (struct := catalog().structs.get(its_type)):
        other = "any" if its_type == UNKNOWN else ""
        for key, child in node.fields.items():
            _walk(Field((*route, key), child, node, struct.fields.get(key, other), its_type, key), found)
    elif (node.items and its_type[:2] == "[]") or (node.fields and its_type[:2] == "{}"):
        for step, child in node.children():
            _walk(Field((*route, step), child, node, its_type[2:], owner, name), found)


def is_set(node: Node) -> bool:
    """Returns whether the field has a value. The server treats a null or an empty string as an absent field."""
    return node.value is not None and node.value != ""


def is_empty_item(field: Field) -> bool:
    """Returns whether a list item is null or empty. The server validates it as an empty structure or string."""
    return bool(field.parent.items) and not is_set(field.node)


def number(node: Node) -> float | None:
    return node.value if type(node.value) in (int, float) else None
