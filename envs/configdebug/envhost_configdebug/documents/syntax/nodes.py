"""The tree of a YAML or JSON document. Every node records its position in the text."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from envhost_configdebug.common.base import Fact, Facts, Finding, Path

Route = tuple[str | int, ...]
"""The keys and indices that lead to a node."""


@dataclass(slots=True, eq=False)
class Node:
    """The value at `text[start:end]`. The span includes any quotes, anchor and tag.

    `node["a"]["b"]` never raises. A missing child is `ABSENT`, which is the only node that is false.

    Attributes:
        value: The value as plain data, in which every key is a string.
        style: "" for a plain scalar or a block collection, the quote or block indicator of any other scalar, "flow" for
            a collection in brackets, or "alias".
        raw: A scalar's text before type resolution, such as `3.10`.
        tag: An application's own tag, such as `!Ref`.
        key: The key that the node is the value of.
        fields: A mapping's entries.
        items: A list's items.
    """

    value: Any
    line: int
    start: int
    end: int
    style: str = ""
    raw: str = ""
    tag: str = ""
    key: "Node | None" = None
    fields: dict[str, "Node"] = field(default_factory=dict)
    items: list["Node"] = field(default_factory=list)

    def __getitem__(self, step: str | int) -> "Node":
        if isinstance(step, str):
            return self.fields.get(step, ABSENT)
        return self.items[step] if 0 <= step < len(self.items) else ABSENT

    __iter__ = None

    def __bool__(self) -> bool:
        return self is not ABSENT

    @property
    def is_scalar(self) -> bool:
        return self is not ABSENT and not isinstance(self.value, dict | list)

    @property
    def head(self) -> "Node":
        """The node at which this node's statement begins: its key if it has one, and otherwise itself."""
        return self.key or self

    def at(self, route: Iterable[str | int]) -> "Node":
        node = self
        for step in route:
            node = node[step]
        return node

    def children(self) -> Iterable[tuple[str | int, "Node"]]:
        return self.fields.items() if self.fields else enumerate(self.items)


ABSENT = Node(None, 1, 0, 0)


class Place(NamedTuple):
    route: Route
    node: Node
    parent: Node


def written(node: Node, route: Route = ()) -> Iterator[Place]:
    """Yields the descendants that are written in place and so can be edited. Aliases and merged values are skipped."""
    for step, child in node.children():
        if child.style != "alias" and child.start >= node.start:
            yield Place((*route, step), child, node)
            yield from written(child, (*route, step))


def everything(node: Node, route: Route = ()) -> Iterator[Place]:
    """Yields all descendants, with aliases expanded."""
    for step, child in node.children():
        yield Place((*route, step), child, node)
        if child.fields or child.items:
            yield from everything(child, (*route, step))


def dotted(route: Route) -> str:
    """Formats a route, as in `services.web.ports[0]`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in route).removeprefix(".")


def duplicate_key(first: Node, second: Node, message: str, silent: bool = False) -> Finding:
    """Returns the finding for two entries of one mapping with the same key."""
    pair, lines = (first, second), (first.head.line,)
    return Finding(second.head.line, message, "duplicate-key", pair, silent, may_delete=True, other_lines=lines)


def leaf(value: Any) -> Hashable:
    """Converts a scalar or an empty collection to a fact's value.

    `true` differs from 1, and trailing spaces are ignored.
    """
    if isinstance(value, str):
        return "\n".join(line.rstrip(" \t") for line in value.split("\n")) if "\n" in value else value
    if isinstance(value, bool | dict | list) or (isinstance(value, float) and math.isnan(value)):
        return ("literal", repr(value))
    number: float | None = value
    return number


def add_facts(facts: Facts, node: Node, path: Path = ()) -> Facts:
    """Adds a fact for every leaf of `node`, under `path`, and returns `facts`."""
    if node.tag:
        facts[*path, "!"] = Fact(node.tag, node.head.line)
    if node.fields or node.items:
        for step, child in node.children():
            add_facts(facts, child, (*path, step))
    else:
        facts[path] = Fact(leaf(node.value), node.head.line)
    return facts
