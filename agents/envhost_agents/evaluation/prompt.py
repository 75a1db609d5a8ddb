"""Builds the system prompt for an environment, and parses a model's reply as an action."""

import json
import re
from collections.abc import Iterator
from typing import Any

from envhost.calls.completions import replace_lone_surrogates, without_reasoning
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.tools.calling import (
    accepts_full_reply,
    action_for_call,
    action_for_reply,
    action_schema,
    acts_by_tools,
    is_mcp_server,
)
from envhost.tools.schemas import members

_FENCE = re.compile(r"^```[^\n]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_CALL = re.compile(r"""["'](tool|arguments)["']\s*:""")
_LAST_ANSWER = re.compile(r'"answer"\s*:\s*(?:"(?:[^"\\]|\\.)*"\s*|[^"{}]*)\}[\s`}.]*\Z', re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)


class Unusable(Exception):
    """A reply contains no usable action. The message is meant for the model."""


def system_prompt(env: Description) -> str:
    schema = json.dumps(_without(action_schema(env), "title"), separators=(",", ":"), ensure_ascii=False)
    demand = f"Reply with your action as one JSON object that fits this JSON Schema:\n{schema}"
    if accepts_full_reply(env):  # In JSON, a model's \boxed and \frac would begin with control characters.
        demand = f"Reply in plain text. {env.action_fields['answer'].get('description', '')}".strip()
    if env.reply_tool:
        demand += f"\nA reply in plain text, with no such object, is passed to the tool {env.reply_tool}."
    return f"{(env.instructions or env.description).strip()}\n\n{demand}"


def tools_prompt(env: Description) -> str:
    """Return the system message for a model that gets the environment's tools in the request."""
    demand = "Act by calling the tools."
    if accepts_full_reply(env):
        demand = "Call the tool, or give your answer in plain text."
    if env.reply_tool:
        demand += f" A reply that calls none is passed to the tool {env.reply_tool}."
    return f"{(env.instructions or env.description).strip()}\n\n{demand}"


def response_format(env: Description) -> dict[str, Any]:
    """Return the action's schema, for a server that supports constrained decoding.

    Size limits are removed, and left for the gateway to check. A server expands them into its grammar, and llama.cpp
    fails on large ones.
    """
    schema = _without(action_schema(env), "maxLength", "maxItems")
    return {"type": "json_schema", "json_schema": {"name": "action", "schema": schema}}


def read_action(env: Description, reply: str) -> dict[str, Any]:
    """Return the last JSON object in the reply that has one of the action's fields.

    The bare name of one of the `choices` is also accepted. If the action is a single free text, so is that text.
    """
    text = without_reasoning(reply).strip()
    if acts_by_tools(env):
        return _read_call(env, text)
    if text and accepts_full_reply(env) and not _LAST_ANSWER.search(text):  # A solution may mention an object.
        return action_for_reply(env, text)
    kinds = members(action_schema(env))
    fields = {name: field for kind in kinds for name, field in kind.get("properties", {}).items()}
    objects = [_unwrapped(each, fields) for each in _objects(text)]
    if fitting := [each for each in objects if each.keys() & fields.keys()]:
        return fitting[-1]
    for name, action in env.choices.items():
        if text.strip("`*\"'. ").casefold() == name.casefold():
            return action
    if text and len(fields) == 1 and len(kinds) == 1:
        ((name, field),) = fields.items()
        if field.get("type") == "string" and "enum" not in field:
            fenced = _FENCE.findall(text)
            return {name: fenced[-1] if fenced and not accepts_full_reply(env) else text}
    if objects:
        return objects[-1]
    raise Unusable("it holds no complete JSON object")


def read_plain_reply(env: Description, text: str) -> dict[str, Any]:
    """Return the action for a reply in which the model was offered tools, but called none."""
    if _CALL.search(text) and not accepts_full_reply(env):
        raise Unusable("it holds a call as text, which the server did not take for a tool call")
    if not text.strip():
        raise Unusable("it is empty")
    try:
        return action_for_reply(env, text.strip())
    except EnvhostError as error:
        raise Unusable(error.message) from None


def _read_call(env: Description, text: str) -> dict[str, Any]:
    """Return the last tool call in a reply. The common form `{"name": ..., "arguments": ...}` is accepted too.

    A malformed call, such as a truncated one, raises instead of being passed on as plain text.
    """
    key = "tool_name" if is_mcp_server(env) else "tool"
    for found in reversed([_unwrapped(each, {}) for each in _objects(text)]):
        if key == "tool" and key in found:
            return dict(found)
        name = found.get(key, found.get("tool", found.get("name")))
        if isinstance(name, str) and (key in found or "arguments" in found):
            try:
                return action_for_call(env, name, found.get("arguments"))
            except EnvhostError as error:
                raise Unusable(error.message) from None
    if not text or env.reply_tool is None or _CALL.search(text):
        raise Unusable(f'it holds no complete JSON object with "{key}" and "arguments"')
    return action_for_reply(env, text)


def _objects(text: str) -> Iterator[dict[str, Any]]:
    text = replace_lone_surrogates(text)
    start = text.find("{")
    while start >= 0:
        try:
            found, end = _DECODER.raw_decode(text, start)
        except RecursionError:
            return
        except ValueError as error:
            # Skip the objects inside the malformed one too, because a part of an action is not an action.
            end = max(start + 1, getattr(error, "pos", 0))
        else:
            yield found
        start = text.find("{", end)


def _unwrapped(found: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    inner = found.get("action")
    return inner if "action" not in fields and isinstance(inner, dict) else found


def _without(schema: Any, *keywords: str) -> Any:
    """Return the schema without these keywords. A field that happens to have a keyword's name is kept."""
    if isinstance(schema, dict):
        kept = {key: value for key, value in schema.items() if key not in keywords or isinstance(value, dict)}
        return {key: _without(value, *keywords) for key, value in kept.items()}
    return [_without(each, *keywords) for each in schema] if isinstance(schema, list) else schema
