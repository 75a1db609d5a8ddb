"""Converts an action's JSON Schema to a Python signature and docstring, from which TRL builds a tool's schema."""

import functools
import inspect
import keyword
import operator
from collections.abc import Callable
from typing import Any, Literal

from envhost.tools.schemas import Schema

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None), "array": list}
WHOLE = "action"


def has_plain_fields(schema: Schema) -> bool:
    """Return whether each field can be a parameter. If not, a single parameter, `action`, takes the whole action."""
    names = schema.get("properties", {})
    is_closed = schema.get("additionalProperties") is False
    return bool(names or is_closed) and all(
        name.isidentifier() and not keyword.iskeyword(name) and name != "self" for name in names
    )


def describe(method: Callable[..., str], description: str, schema: Schema) -> None:
    """Give `method`, which takes keyword arguments, the action's fields as its parameters."""
    if not has_plain_fields(schema):
        whole = {"type": "object", "description": f"The action, which fits this JSON Schema: {schema}"}
        schema = {"properties": {WHOLE: whole}, "required": [WHOLE]}
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
    fields = schema.get("properties", {})
    lines = [_one_line(description), *(["", "Args:"] if fields else [])]
    for name, field in fields.items():
        default = inspect.Parameter.empty if name in schema.get("required", ()) else field.get("default")
        hint = _hint(field, schema.get("$defs", {}))
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint))
        lines.append(f"    {name}: {_one_line(field.get('description') or field.get('title') or name)}")
    method.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    method.__annotations__ = {each.name: each.annotation for each in parameters[1:]}
    method.__doc__ = "\n".join(lines)


def _hint(field: Schema, definitions: Schema) -> Any:
    """Return a field's type hint. A nested object becomes `dict`, and the gateway still validates its contents."""
    if name := field.get("$ref", "").rpartition("/")[2]:
        return _hint(definitions.get(name, {}), {})
    if values := field.get("enum") or ([field["const"]] if "const" in field else None):
        return Literal[tuple(values)]
    if branches := field.get("anyOf") or field.get("oneOf"):
        return functools.reduce(operator.or_, (_hint(branch, definitions) for branch in branches))
    kind = field.get("type")
    if kind == "array" and isinstance(items := field.get("items"), dict):
        return list[_hint(items, definitions)]  # type: ignore[misc]
    return _TYPES.get(kind, dict) if isinstance(kind, str) else Any


def _one_line(text: str) -> str:
    return " ".join(text.split())
