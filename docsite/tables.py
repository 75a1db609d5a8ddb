"""Writes Markdown tables, and describes a JSON Schema's type and default in words."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

Schema = dict[str, Any]

_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} items",
    "maxProperties": "up to {} entries",
}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table. A cell may contain line breaks and vertical bars."""
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "&#124;")


def type_of(schema: Schema) -> str:
    """Describe the values that a schema allows, except null. A named schema links to the heading of that name."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(filter(None, map(type_of, schema["anyOf"])))
    if "enum" in schema:
        return " or ".join(f"`{each}`" for each in schema["enum"])
    kind: str = schema.get("type", "any")
    if kind == "null" or schema.get("const") == "":
        return ""
    bounds = [text.format(_number(schema[key])) for key, text in _BOUNDS.items() if key in schema]
    if bounds:
        kind += f" ({', '.join(bounds)})"
    return f"{kind} of {type_of(schema['items'])}" if schema.get("items") else kind


def default_of(schema: Schema, required: bool = False) -> str:
    """Return a schema's default as it is written in JSON or TOML. An empty or missing default is left blank."""
    default = schema.get("default")
    if required:
        return "Required"
    if default in (None, "", [], {}):
        return ""
    if isinstance(default, float) and default.is_integer():
        default = int(default)
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _number(value: float) -> str:
    return "2⁵³" if value == 2**53 else f"{value:,.12g}"
