"""The kinds of fault that JSON and YAML share, and the edits that give a setting another value."""

import json
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from envhost_configdebug.common.base import Fault, FaultKind
from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.expert.rules import UNSET, Mistake, Rule
from envhost_configdebug.documents.schemas.schema_format import Documents
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node, Route

Writer = Callable[[Any], str]
"""Writes a scalar, or a list of them, on one line."""

HARMS = {
    "missing-companion": "",
    "wrong-variant": "",
    "conflicting-options": "",
    "repeated-item": "",
    "out-of-range": "",
    "misplaced-key": "",
    "wrong-reference": "A setting names a real entry, but not the one that is meant.",
    "wrong-unit": "A limit or an interval is off by the factor between two units.",
    "missing-link": "A list lacks a member, which is never served or admitted.",
    "extra-link": "A list has a member that must not be served or admitted.",
    "wrong-order": "An item of a list takes what was meant for the next.",
    "swapped-values": "Two settings each have the other's value.",
    "stale-total": "A computed setting no longer follows from its inputs, so another part of the system fails.",
    "local-time": "A daily task runs hours early or late.",
    "wrong-environment": "Production calls a host of another environment.",
    "botched-workaround": "A safeguard was switched off to silence a fault that is still there.",
}


class Settings(Documents):
    """Parsed documents with the rules of their system. A user's file has no rules."""

    rules: list[Rule]
    mistakes: list[Mistake]
    unrecognised = ""


def shared_kinds(write: Writer) -> list[FaultKind[Any]]:
    return [FaultKind(name, "expert", partial(_planned, name, write), harm) for name, harm in HARMS.items()]


def _planned(kind: str, write: Writer, text: str, tree: Settings, rng: random.Random) -> Iterator[Fault]:
    for mistake in tree.mistakes:
        if mistake.kind == kind:
            changes = mistake.changes.items()
            yield Fault([edit for route, new in changes for edit in change(text, tree.roots[0], route, new, write)])


def is_merged(node: Node, parent: Node) -> bool:
    """Returns whether the node is written under an anchor further up, and only merged into its parent."""
    return bool(node) and node.start < parent.start


def change(text: str, root: Node, route: Route, new: Any, write: Writer) -> list[Edit]:
    """Sets the value at `route`.

    A value that comes from a merge key is overridden, so that no other setting changes.
    """
    node, parent = root.at(route), root.at(route[:-1])
    if not node or is_merged(node, parent):
        return [] if new is UNSET else _added(text, parent, str(route[-1]), write(new))
    if new is UNSET:
        return [edits.delete(text, node, parent)]
    if isinstance(new, list) and any(isinstance(each, dict) for each in new):
        moved = [next(item for item in node.items if item.value is each) for each in new]
        pairs = zip(node.items, moved, strict=False)
        return [edits.set_source(old, edits.source(text, item)) for old, item in pairs if old is not item]
    return [edits.set_source(node, write(new))]


def _added(text: str, parent: Node, key: str, value: str) -> list[Edit]:
    """Inserts an entry on its own line, before the mapping's last entry."""
    own = [child for child in parent.fields.values() if not is_merged(child, parent)]
    if not own:
        return []
    entry = f"{json.dumps(key)}: {value}," if parent.style == "flow" else f"{key}: {value}"
    at = own[-1].head.start
    return [Edit(at, at, f"{entry}\n{' ' * edits.column(text, own[-1])}")]
