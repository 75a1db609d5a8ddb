"""Reads a Compose file as one tree. Several documents are merged as Compose merges an override file."""

from collections.abc import Container
from dataclasses import replace
from functools import reduce

from envhost_configdebug.common.base import Finding, ParseError
from envhost_configdebug.documents.syntax import yaml_reader
from envhost_configdebug.documents.syntax.nodes import Node

_REPLACED = ("command", "entrypoint", "test")
_MAX_DOCUMENTS = 20


def load(text: str, tolerated: Container[str] = ()) -> Node:
    documents = [each for each in yaml_reader.load_all(text, tolerated=tolerated) if each.value is not None]
    if len(documents) > _MAX_DOCUMENTS:
        raise ParseError(Finding(documents[_MAX_DOCUMENTS].line, f"more than {_MAX_DOCUMENTS} documents"))
    return reduce(_merged, documents) if documents else Node(None, 1, 0, 0)


def _merged(earlier: Node, later: Node) -> Node:
    """Merges mappings and concatenates lists. Any other value replaces the earlier one."""
    if not earlier or earlier.value is None or later.tag in ("!reset", "!override"):
        return later
    if later.value is None:
        return earlier
    name = later.key.raw if later.key else "the document"
    if (earlier.is_scalar and later.is_scalar) or (name in _REPLACED and not later.fields):
        return later
    if type(earlier.value) is not type(later.value):
        raise ParseError(Finding(later.head.line, f"cannot merge {name}: an earlier document has it in another form"))
    if isinstance(later.value, list):
        known = {item.raw for item in earlier.items if item.raw}
        items = earlier.items + [item for item in later.items if item.raw not in known]
        return replace(earlier, items=items, value=[item.value for item in items])
    fields = earlier.fields | {key: _merged(earlier[key], child) for key, child in later.fields.items()}
    return replace(earlier, fields=fields, value={key: child.value for key, child in fields.items()})
