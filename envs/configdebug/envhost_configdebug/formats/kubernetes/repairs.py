"""Candidate repairs for a manifest's findings."""

import base64
import re
from collections.abc import Iterator, Sequence

from envhost_configdebug.common.base import Finding, Hints
from envhost_configdebug.common.text import Edit, closest
from envhost_configdebug.documents.schemas.json_schema import Violation
from envhost_configdebug.documents.schemas.schema_faults import schema_repairs
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.documents.syntax.yaml_reader import resolve
from envhost_configdebug.documents.syntax.yaml_syntax import syntax_repairs

_UNITS = {"k": "Ki", "m": "Mi", "g": "Gi", "t": "Ti"}


def repairs(text: str, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
    yield from syntax_repairs(text, finding)
    yield from schema_repairs(text, finding, hints)
    if not isinstance(finding.data, Violation):
        return
    _, node, parent, expected = finding.data
    if node.is_scalar:
        yield from ([edits.set_string(node, value)] for value in _other_values(finding.code, node, expected))
    if finding.code == "type" and node.raw and isinstance(resolve(node.raw, old_booleans=True), bool):
        yield [edits.set_source(node, node.raw)]
    elif finding.code == "type" and node.fields and not node.style and "array" in expected and node.key:
        yield _dashed(text, node)
    elif finding.code == "forbidden" and node is not parent:
        yield [edits.delete(text, node, parent)]


def _other_values(code: str, node: Node, expected: object) -> list[str]:
    word = node.raw
    match code, expected:
        case "replace", list(values):
            return values
        case "selector", Node() as labels if labels[node.head.raw]:
            return [labels[node.head.raw].raw]
        case "volume", dict(declared):
            return closest(word, declared, cutoff=0.5) or list(declared)[:1]
        case "key-of", list(holders):
            return closest(word, (key for holder in holders for key in holder.fields))
        case "name", _:
            return [re.sub("[^a-z0-9.]+", "-", word.lower()).strip("-.")]
        case "base64", _:
            return [base64.b64encode(word.encode()).decode()]
        case "quantity", _ if found := re.fullmatch(r"([\d.]+) ?([kmgt]).{0,3}", word.lower()):
            return [found[1] + ("m" if node.head.raw == "cpu" else _UNITS[found[2]])]
    return []


def _dashed(text: str, node: Node) -> list[Edit]:
    """Makes a block mapping the only item of a list."""
    first = next(iter(node.fields.values()))
    if edits.column(text, first) - edits.column(text, node) >= 2:
        return [Edit(first.head.start - 2, first.head.start, "- ")]
    indent = " " * edits.column(text, node)
    at = edits.line_start(text, first.head.start)
    return [Edit(at, at, f"{indent}-\n")]
