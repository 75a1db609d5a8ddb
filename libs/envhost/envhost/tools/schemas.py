"""Helpers for reading the JSON Schema of an action, which may be a union. They do not use the Python classes."""

from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]
_OPENENV_METADATA = "Additional metadata for the action"


def resolve_ref(part: Schema, whole: Schema) -> Schema:
    """Return the definition that `part` refers to, or `part` itself if it is not a `$ref`."""
    if not isinstance(part.get("$ref"), str):
        return part
    found: Schema = whole.get("$defs", {}).get(part["$ref"].rpartition("/")[2], part)
    return found


def members(whole: Schema, part: Schema | None = None) -> list[Schema]:
    """Return the schema of each member of a union, flattening nested unions. A non-union is its own only member."""
    part = resolve_ref(whole if part is None else part, whole)
    branches = part.get("oneOf") or part.get("anyOf")
    if not branches or part.get("properties"):
        return [part]
    return [member for each in branches if isinstance(each, dict) for member in members(whole, each)]


def listed_values(field: Schema, whole: Schema) -> list[Any]:
    """Return the values that a field allows, if it is an enum or a constant."""
    branches = [resolve_ref(each, whole) for each in field.get("anyOf", [field]) if isinstance(each, dict)]
    return [value for each in branches for value in ([each["const"]] if "const" in each else each.get("enum", ()))]


def tag_of(union: list[Schema], whole: Schema) -> str | None:
    """Return the discriminator of a union: a field for which no two members allow the same value."""
    for name in union[0].get("properties", {}):
        lists = [listed_values(member.get("properties", {}).get(name, {}), whole) for member in union]
        values = [repr(value) for each in lists for value in each]
        if all(lists) and len(set(values)) == len(values):
            return str(name)
    return None


def with_definitions(part: Schema, whole: Schema) -> Schema:
    """Return `part` as a standalone schema, with the `$defs` from `whole` that it refers to."""
    part = {key: value for key, value in part.items() if key != "$defs"}
    known, needed, waiting = whole.get("$defs", {}), {}, list(_references(part))
    while waiting:
        if (name := waiting.pop()) in known and name not in needed:
            needed[name] = known[name]
            waiting += _references(known[name])
    return part | {"$defs": dict(sorted(needed.items()))} if needed else part


def without_metadata(part: Any) -> Any:
    """Return `part` without the `metadata` field that every OpenEnv action inherits. A model has no use for it."""
    if not isinstance(part, dict):
        return [without_metadata(each) for each in part] if isinstance(part, list) else part
    return {
        key: without_metadata(value)
        for key, value in part.items()
        if not (key == "metadata" and isinstance(value, dict) and value.get("description") == _OPENENV_METADATA)
    }


def _references(part: Any) -> Iterator[str]:
    if isinstance(part, dict) and isinstance(part.get("$ref"), str):
        yield part["$ref"].removeprefix("#/$defs/").partition("/")[0]
    for child in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _references(child)
