"""Converts a model's tool call into an environment's action, for MCP, the client and evaluation."""

from collections.abc import Iterable
from typing import Any

from envhost import parsing, wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.tools.schemas import Schema, without_metadata

MODEL_MISTAKES = ("invalid", "too_large", "episode_over")
"""The error codes that a model's own call can cause. These errors are shown to the model."""


class UnknownTool(EnvhostError):
    def __init__(self, name: object, known: Iterable[str]) -> None:
        super().__init__("invalid", f"there is no tool {str(name)[:100]!r}; the tools are {', '.join(known)}")


def read_arguments(arguments: object) -> dict[str, Any]:
    """Parse a tool call's arguments, which a model may send as an object, as JSON text, or not at all."""
    if isinstance(arguments, str):
        text = arguments.strip().encode(errors="backslashreplace")
        try:
            return {} if text in (b"", b"null") else parsing.read_object(text, "arguments", wire.MAX_OUTCOME_BYTES)
        except EnvhostError as error:
            # The enclosing request was readable, so report `invalid` instead of `unreadable`.
            raise EnvhostError("invalid", error.message) from None
    if not isinstance(arguments, dict | None):
        raise EnvhostError("invalid", "arguments: expected an object")
    return arguments or {}


def is_tool_environment(env: Description) -> bool:
    """Return whether this is a `ToolEnvironment`, in which an invalid call also counts as a step."""
    return any(action == {"tool": name, "arguments": {}} for name, action in env.tool_actions.items())


def is_mcp_server(env: Description) -> bool:
    """Return whether this is a third-party server whose actions are calls of its MCP tools."""
    return bool(env.schemas.get("tools"))


def acts_by_tools(env: Description) -> bool:
    """Return whether every action is a tool call, and every observation is a tool's result."""
    return is_tool_environment(env) or is_mcp_server(env)


def action_schema(env: Description) -> Schema:
    """Return the action schema to show a model.

    For an MCP server, it is built from the tools, because the server's own schema allows any name and arguments.
    """
    if not is_mcp_server(env):
        return dict(without_metadata(env.schemas.get("action", {})))
    calls, definitions = [], Schema()
    for function in (tool["function"] for tool in env.tools):
        arguments = dict(function["parameters"])
        definitions |= arguments.pop("$defs", {})
        fields = {"type": {"const": "call_tool"}, "tool_name": {"const": function["name"]}, "arguments": arguments}
        calls.append(
            {"description": function["description"], "type": "object", "properties": fields, "required": [*fields]}
        )
    return {"anyOf": calls} | ({"$defs": definitions} if definitions else {})


def accepts_full_reply(env: Description) -> bool:
    """Return whether the environment extracts the answer from a model's full reply, as the `qa` scaffold does.

    An environment without a data set opts in by setting `contentMediaType` on its `answer` field.
    """
    fields = env.action_fields
    is_text = [*fields] == ["answer"] and fields["answer"].get("type") == "string" and "enum" not in fields["answer"]
    has_rows = any(task.rows_in("test") is not None for task in env.tasks)
    return is_text and (has_rows or fields["answer"].get("contentMediaType") == "text/plain")


def is_tool_error(env: Description, observation: dict[str, Any]) -> bool:
    """Whether a step's observation tells the model that its call failed."""
    if is_mcp_server(env):
        return observation.get("error") is not None
    return is_tool_environment(env) and observation.get("error") is True


def action_for_call(env: Description, name: object, arguments: object) -> dict[str, Any]:
    """Return the action for a tool call.

    Raises `EnvhostError`, with a message for the model, if the call is invalid.
    """
    if is_tool_environment(env) and isinstance(name, str):
        try:
            return {"tool": name, "arguments": read_arguments(arguments)}
        except EnvhostError:
            return {"tool": name, "arguments": arguments}
    if not isinstance(name, str) or name not in env.tool_actions:
        raise UnknownTool(name, env.tool_actions)
    action, given = env.tool_actions[name], read_arguments(arguments)
    if action.get("arguments") == {}:
        return action | {"arguments": given}
    if clash := next((key for key, value in action.items() if given.get(key, value) != value), None):
        raise EnvhostError("invalid", f"{clash}: the tool {name} sets it; leave it out")
    if not action and len(env.tools) > 1:
        _require_parameters(env, name, given)
    return given | action


def action_for_reply(env: Description, text: str) -> dict[str, Any]:
    """Return the action for a model's reply that contains no tool call."""
    if accepts_full_reply(env):
        return {"answer": text}
    if env.reply_tool is None:
        raise EnvhostError("invalid", f"the reply calls no tool; call one of {', '.join(env.tool_actions)}")
    return action_for_call(env, env.reply_tool, {_parameters(env, env.reply_tool)["required"][0]: text})


def _parameters(env: Description, name: str) -> Any:
    return next(tool["function"]["parameters"] for tool in env.tools if tool["function"]["name"] == name)


def _require_parameters(env: Description, name: str, given: dict[str, Any]) -> None:
    """Check the arguments' names. In an untagged union, wrong arguments for one tool could match another tool."""
    schema = _parameters(env, name)
    problems = [f"{key}: {name} needs it" for key in schema.get("required", ()) if key not in given]
    problems += [f"{key[:100]}: {name} has no such parameter" for key in given if key not in schema["properties"]]
    if problems:
        raise EnvhostError("invalid", "; ".join(problems[:10]))
