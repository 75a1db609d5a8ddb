"""Derives tools from an action's schema: one for each member of a union, or for each kind of action."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic.alias_generators import to_snake

from envhost.tools.schemas import (
    Schema,
    listed_values,
    members,
    resolve_ref,
    tag_of,
    with_definitions,
    without_metadata,
)

ACT, OBSERVE, NEW_EPISODE = "act", "observe", "new_episode"
MCP_TOOLS = (OBSERVE, NEW_EPISODE)
"""The tools that the MCP transport adds to every environment."""
NAME = re.compile("[A-Za-z0-9_-]{1,64}")
"""The function names that OpenAI's API accepts."""
NO_DESCRIPTION = "Take the action {}."
"""The description of a union member that has no docstring."""
_RESERVED = {*MCP_TOOLS, "reset", "step", "state", "close"}  # OpenEnv reserves the last four.


class Tool(NamedTuple):
    """A tool. `action` is the action that calls it with no arguments, as in `Description.tool_actions`."""

    name: str
    description: str
    parameters: Schema
    action: dict[str, Any]


def description_fields(tools: Iterable[Tool]) -> dict[str, Any]:
    """Return the fields of a `Description` that list these tools."""
    functions, actions = [], {}
    for name, description, parameters, action in tools:
        function = {"name": name, "description": description, "parameters": parameters}
        functions.append({"type": "function", "function": function})
        actions[name] = action
    return {"tools": functions, "tool_actions": actions}


def tools_in(schemas: Mapping[str, Schema]) -> list[Tool]:
    """Derive the tools of an environment that publishes none: a protocol 1 replica or a third-party server."""
    if own := schemas.get("tools"):  # An OpenEnv server whose actions are calls of its own tools.
        calls = {name: {"type": "call_tool", "tool_name": name, "arguments": {}} for name in own}
        return [Tool(name, each["description"], each["input_schema"], calls[name]) for name, each in own.items()]
    schema = without_metadata(schemas.get("action", {}))
    try:
        return tools_of_model(schema)
    except (AttributeError, TypeError):  # A third-party schema may be malformed.
        return [Tool(ACT, "Take a step.", schema | {"type": "object"}, {})]


def tools_of_model(whole: Schema) -> list[Tool]:
    """Return one tool per kind of action if exactly one required field is an enum, and otherwise a single tool."""
    schema = resolve_ref(whole, whole)
    fields = schema.get("properties", {})
    enums = {name: _kinds(fields.get(name, {}), whole) for name in schema.get("required", ())}
    enums = {name: kinds for name, kinds in enums.items() if kinds}
    if len(enums) == 1:
        ((key, kinds),) = enums.items()
        names = {kind.lower(): kind for kind in kinds}
        if len(names) == len(kinds) and not names.keys() & _RESERVED and all(map(NAME.fullmatch, names)):
            about, parameters = fields[key].get("description", ""), _parameters(schema, whole, [key])
            return [
                Tool(name, f"Take a step with {key} {kind}. {about}".strip(), parameters, {key: kind})
                for name, kind in names.items()
            ]
    return [Tool(ACT, f"Take a step. {schema.get('description', '')}".strip(), _parameters(schema, whole), {})]


def tools_of_union(whole: Schema) -> list[Tool]:
    """Return one tool per union member, named after its tag or its class, and described by its docstring."""
    union = members(whole)
    tag = tag_of(union, whole)
    tools: dict[str, Tool] = {}
    for member in union:
        fields = member.get("properties", {})
        constants = {name: each["const"] for name, each in fields.items() if "const" in each}
        for action in [{tag: value} for value in listed_values(fields[tag], whole)] if tag else [constants]:
            value = action[tag] if tag else None
            is_name = isinstance(value, str) and NAME.fullmatch(value)
            name = _unused(str(value).lower() if is_name else to_snake(member.get("title", ACT)), tools)
            description = member.get("description") or NO_DESCRIPTION.format(name)
            tools[name] = Tool(name, description, _parameters(member, whole, action), action)
    return list(tools.values())


def with_help(tool: Tool, description: str, fields: Sequence[str]) -> Tool:
    """Return a copy of the tool with a new description, and with only its required parameters and `fields`."""
    schema = tool.parameters
    unused = schema["properties"].keys() - {*fields, *schema.get("required", ())}
    return tool._replace(description=description, parameters=_parameters(schema, schema, unused))


def _kinds(field: Schema, whole: Schema) -> list[str]:
    """Return the strings in a field's enum. A constant field has none."""
    return [] if "const" in field else [value for value in listed_values(field, whole) if isinstance(value, str)]


def _parameters(model: Schema, whole: Schema, without: Iterable[str] = ()) -> Schema:
    schema = {key: value for key, value in model.items() if key not in ("title", "description")} | {"type": "object"}
    if left_out := set(without):
        schema["properties"] = {name: each for name, each in model["properties"].items() if name not in left_out}
        schema["required"] = [name for name in model.get("required", ()) if name not in left_out]
    return with_definitions(schema, whole)


def _unused(name: str, taken: Mapping[str, Tool]) -> str:
    name = re.sub("[^a-z0-9_-]", "_", f"{name}_action" if name in MCP_TOOLS else name)
    numbered = (f"{name[:56]}_{number}" for number in range(2, len(taken) + 2))
    return next(each for each in (name[:64], *numbered) if each not in taken)
