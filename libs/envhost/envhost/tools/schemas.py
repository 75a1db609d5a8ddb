"""Reads the JSON Schema of an action, which may be a union's. It knows nothing of the classes behind it."""

from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]
_OPENENV_METADATA = "Additional metadata for the action"


def followed(part: Schema, whole: Schema) -> Schema:
    """`part`, or the definition that it refers to."""
    if not isinstance(part.get("$ref"), str):
        return part
    found: Schema = whole.get("$defs", {}).get(part["$ref"].rpartition("/")[2], part)
    return found


def members(whole: Schema, part: Schema | None = None) -> list[Schema]:
    """The schema of each member of a union, however deeply it is nested. Any other schema is its own only member."""
    part = followed(whole if part is None else part, whole)
    branches = part.get("oneOf") or part.get("anyOf")
    if not branches or part.get("properties"):
        return [part]
    return [member for each in branches if isinstance(each, dict) for member in members(whole, each)]


def listed_values(field: Schema, whole: Schema) -> list[Any]:
    """The values that a field lists, as an enum or a constant."""
    branches = [followed(each, whole) for each in field.get("anyOf", [field]) if isinstance(each, dict)]
    return [value for each in branches for value in ([each["const"]] if "const" in each else each.get("enum", ()))]


def tag_of(union: list[Schema], whole: Schema) -> str | None:
    """The field that tells these members apart: each of them limits it to values of its own."""
    for name in union[0].get("properties", {}):
        lists = [listed_values(member.get("properties", {}).get(name, {}), whole) for member in union]
        values = [repr(value) for each in lists for value in each]
        if all(lists) and len(set(values)) == len(values):
            return str(name)
    return None


def with_definitions(part: Schema, whole: Schema) -> Schema:
    """`part` as a schema that stands alone: it has those of the `$defs` of `whole` that it refers to."""
    part = {key: value for key, value in part.items() if key != "$defs"}
    known, needed, waiting = whole.get("$defs", {}), {}, list(_references(part))
    while waiting:
        if (name := waiting.pop()) in known and name not in needed:
            needed[name] = known[name]
            waiting += _references(known[name])
    return part | {"$defs": dict(sorted(needed.items()))} if needed else part


def without_metadata(part: Any) -> Any:
    """`part` without the field `metadata` that every OpenEnv action inherits, which is of no use to a model."""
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
