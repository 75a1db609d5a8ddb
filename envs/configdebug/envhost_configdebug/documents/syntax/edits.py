"""Edits to one node of a YAML or JSON document that leave the rest of its text as it was."""

import json
import re

from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.documents.syntax.writer import scalar_source


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def line_end(text: str, offset: int) -> int:
    """Returns the offset just past the newline that ends the line."""
    return text.find("\n", offset) + 1 or len(text)


def column(text: str, node: Node) -> int:
    return node.head.start - line_start(text, node.head.start)


def starts_line(text: str, node: Node) -> bool:
    """Returns whether the node's statement is the first thing on its line. A list's dash counts as something."""
    return not text[line_start(text, node.head.start) : node.head.start].strip()


def source(text: str, node: Node) -> str:
    return text[node.start : node.end]


def set_source(node: Node, new: str) -> Edit:
    """Replaces the node's source text with `new`, without quoting it."""
    return Edit(node.start, node.end, f" {new}" if node.start == node.end else new)


def set_string(node: Node, value: str) -> Edit:
    """Replaces a scalar or a key (`node.head`) with a string. The quoting style is kept where possible."""
    return set_source(node, scalar_source(value, node.style if node.style in ("'", '"') else ""))


def delete(text: str, node: Node, parent: Node) -> Edit:
    """Removes an entry of a mapping or an item of a list. Removing a block's only child leaves it null."""
    start = node.head.start
    if parent.style == "flow":
        if comma := re.compile(r"\s*,\s*").match(text, node.end):
            return Edit(start, comma.end(), "")
        return Edit(len(text[:start].rstrip().removesuffix(",")), node.end, "")
    if parent.items:
        start = text.rfind("-", 0, start)
    end = line_end(text, node.end)
    if not text[line_start(text, start) : start].strip():
        return Edit(line_start(text, start), end, "")
    if node.end == parent.end:
        return Edit(start, node.end, "")
    return Edit(start, len(text) - len(text[end:].lstrip(" ")), "")


def add_entry(text: str, parent: Node, key: str, value: str) -> Edit:
    """Adds `key` at the end of a mapping or a null value. `value` is source text.

    If it starts with a newline it is a block, whose lines are given the key's indentation.
    """
    if parent.style == "flow":
        inside = text[parent.start : parent.end - 1].rstrip()
        at = parent.start + len(inside)
        return Edit(at, at, f"{'' if inside.endswith(('{', ',')) else ', '}{json.dumps(key)}: {value}")
    own = [child for child in parent.fields.values() if child.start >= parent.start]
    indent = " " * (column(text, own[-1]) if own else column(text, parent) + 2)
    entry = f"{scalar_source(key)}:" + ("" if value[:1] in ("", "\n") else " ") + value
    at = line_end(text, parent.end)
    return Edit(at, at, indent + entry.replace("\n", "\n" + indent) + "\n")


def shift(text: str, node: Node, by: int) -> Edit:
    """Indents the lines of a node's statement by `by` more spaces, or fewer."""
    start, end = line_start(text, node.head.start), line_end(text, node.end)
    pattern = r"(?m)^(?=.)" if by > 0 else rf"(?m)^ {{0,{-by}}}"
    return Edit(start, end, re.sub(pattern, " " * by, text[start:end]))
