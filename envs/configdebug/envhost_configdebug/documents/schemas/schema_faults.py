"""Injects and repairs the faults that a schema detects in YAML or JSON.

The injectors offer every place in a document, and only the faults that the validator detects are kept. A hint's subject
is the node's dotted route, and its value is source text.
"""

import json
import random
from collections.abc import Iterator, Sequence

from envhost_configdebug.common.base import Fault, Finding, Hints
from envhost_configdebug.common.text import Edit, closest, misspell
from envhost_configdebug.documents.schemas.json_schema import JsonSchema, Violation
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import Node, dotted, written
from envhost_configdebug.documents.syntax.yaml_reader import resolve


def misspelt_key(schema: JsonSchema, text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for parent_route, parent, _ in [((), root, root), *written(root)]:
        known = schema.keys_at(parent_route) if parent.fields else []
        for key, node in parent.fields.items():
            if key in known and len(key) > 3 and node.start >= parent.start:
                yield Fault([edits.set_string(node.head, misspell(key, rng))])


def misspelt_choice(schema: JsonSchema, text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for route, node, _ in written(root):
        if isinstance(node.value, str) and any(node.value in part.get("enum", ()) for part in schema.at(route)):
            wrong = rng.choice((misspell(node.value, rng), misspell(node.value, rng), node.value.capitalize()))
            yield Fault([edits.set_string(node, wrong)])


def missing_key(schema: JsonSchema, text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    for route, node, parent in written(root):
        value = edits.source(text, node)
        removable = node.key and node.is_scalar and value and "\n" not in value and len(parent.fields) > 1
        if removable and any(route[-1] in part.get("required", ()) for part in schema.at(route[:-1])):
            yield Fault([edits.delete(text, node, parent)], {dotted(route): value})


def quoted_value(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    """Puts a number or a boolean in quotes."""
    for _, node, _ in written(root):
        if isinstance(node.value, int | float):
            yield Fault([edits.set_source(node, json.dumps(node.raw))])


def unquoted_value(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    """Removes the quotes from a string that is then read as a number or a boolean."""
    for _, node, _ in written(root):
        if node.style in ("'", '"') and isinstance(resolve(node.raw), int | float):
            yield Fault([edits.set_source(node, node.raw)])


def value_for_list(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    """Replaces a list of one item with the item."""
    for _, node, _ in written(root):
        if node.key and len(node.items) == 1 and node[0].raw and "\n" not in (item := edits.source(text, node[0])):
            yield Fault([Edit(node.head.end, node.end, f": {item}")])


def outdented_key(text: str, root: Node, rng: random.Random) -> Iterator[Fault]:
    """Outdents the last entry of a YAML block, so that the entry leaves the block."""
    for _, node, parent in written(root):
        last = node.key and parent.key and len(parent.fields) > 1 and node.end == parent.end and not parent.style
        if last and edits.starts_line(text, node):
            yield Fault([edits.shift(text, node, edits.column(text, parent) - edits.column(text, node))])


def schema_repairs(text: str, finding: Finding, hints: Hints) -> Iterator[Sequence[Edit]]:
    """Yields candidate repairs for a finding whose data is a `Violation`, and nothing for any other finding."""
    if not isinstance(finding.data, Violation):
        return
    route, node, parent, expected = finding.data
    if dotted(route) in hints:
        yield [edits.set_source(node, hints[dotted(route)])]
    if finding.code == "unknown-key":
        unused = [key for key in expected if key not in parent.fields]
        yield from ([edits.set_string(node.head, key)] for key in closest(node.head.raw, unused))
        yield from _into_block_above(text, node, parent)
    elif finding.code == "required":
        if (subject := dotted((*route, expected))) in hints:
            yield [edits.add_entry(text, node, expected, hints[subject])]
        yield from ([edits.set_string(node[key].head, expected)] for key in closest(expected, node.fields))
    elif finding.code == "enum" and node.is_scalar:
        choices = [choice for choice in expected if isinstance(choice, str)]
        yield from ([edits.set_string(node, choice)] for choice in closest(node.raw, choices))
    elif finding.code == "type" and node.raw:
        if "string" in expected:
            yield [edits.set_source(node, json.dumps(node.raw))]
        if isinstance(node.value, str) and not isinstance(resolve(node.raw), str):
            yield [edits.set_source(node, node.raw)]
        if "array" in expected:
            yield [edits.set_source(node, f"[{json.dumps(node.value, ensure_ascii=False)}]")]


def _into_block_above(text: str, node: Node, parent: Node) -> Iterator[Sequence[Edit]]:
    above = [each for each in parent.fields.values() if parent.start <= each.start < node.head.start]
    if above and above[-1].fields and not parent.style and not above[-1].style:
        inner = list(above[-1].fields.values())[-1]
        yield [edits.shift(text, node, edits.column(text, inner) - edits.column(text, node))]
