"""Deferred edits to a YAML document. A `Change` is built from the tree, and returns edits when given the text."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

from envhost_configdebug.common.text import Edit, apply
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node

Change = Callable[[str], list[Edit]]


class Part(NamedTuple):
    """A scalar, a key, or a slice of either, such as the port in a URL. If `end` is None, it runs to the end."""

    node: Node
    start: int = 0
    end: int | None = None

    @property
    def text(self) -> str:
        return self.node.raw[self.start : self.end]

    def groups(self, pattern: str) -> list[Self]:
        """Returns a part for each group of the pattern's first match. A group that did not match is an empty part."""
        match = re.search(pattern, self.text)
        spans = [match.span(group + 1) for group in range(match.re.groups)] if match else []
        return [type(self)(self.node, self.start + max(start, 0), self.start + max(end, 0)) for start, end in spans]


def write(values: Mapping[Part, str]) -> Change:
    """Replaces the text of each part. Digits that replace an unquoted scalar are written as a number."""

    def change(text: str) -> list[Edit]:
        pieces: dict[Node, list[Edit]] = defaultdict(list)
        for part, value in values.items():
            if part.node.is_scalar and part.text != value:
                pieces[part.node].append(Edit(part.start, part.start + len(part.text), value))
        return [_set(node, apply(node.raw, inside)) for node, inside in pieces.items()]

    return change


def _set(node: Node, value: str) -> Edit:
    return edits.set_source(node, value) if value.isdigit() and not node.style else edits.set_string(node, value)


def swap(one: Part, other: Part) -> Change:
    return write({one: other.text, other: one.text})


def together(*changes: Change) -> Change:
    return lambda text: [edit for change in changes for edit in change(text)]


def add(parent: Node, key: str, source: str) -> Change:
    """Adds an entry to a mapping, unless it has that key."""
    return lambda text: [edits.add_entry(text, parent, key, source)] if parent.fields and not parent[key] else []


def remove(parent: Node, key: str) -> Change:
    """Removes an entry from a mapping, if it has that key."""
    return lambda text: [edits.delete(text, parent[key], parent)] if parent[key] else []


def add_member(parent: Node, key: str, name: str) -> Change:
    """Adds a name to the list or mapping under `key`, which need not exist."""

    def change(text: str) -> list[Edit]:
        members = parent[key]
        if not members.items:
            return (add(members, name, "{}") if members else add(parent, key, f"[{name}]"))(text)
        last = members.items[-1]
        if members.style:
            return [Edit(last.end, last.end, f", {name}")]
        at = edits.line_end(text, last.end)
        return [Edit(at, at, f"{text[edits.line_start(text, last.start) : last.start]}{name}\n")]

    return change


def remove_member(parent: Node, key: str, member: Node) -> Change:
    """Removes a member from the list or mapping under `key`, and the key with its last member."""
    if len(parent[key].items or parent[key].fields) == 1:
        return remove(parent, key)
    return lambda text: [edits.delete(text, member, parent[key])]


def exchange(one: Node, other: Node) -> Change:
    """Swaps two items of a list."""
    return lambda text: [edits.set_source(a, edits.source(text, b)) for a, b in ((one, other), (other, one))]
