"""Handles the OpenEnv steps that use tools: the actions `{"type": "list_tools"}` and `{"type": "call_tool", ...}`."""

from typing import Any

from msgspec import Raw

from envhost import parsing, wire
from envhost.errors import EnvhostError
from envhost.tools.calling import UnknownTool
from envhost_gateway import limits
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.types import SessionRef
from envhost_gateway.transports.openenv import dialect
from envhost_gateway.transports.openenv.mcp import results, tools


def tool_request(core: Core, env: str, data: Raw) -> dict[str, Any] | None:
    """Return the parsed action if it is a tool request for the gateway to handle, and otherwise None.

    For most ordinary steps, this costs only a substring search.
    """
    if b"_tool" not in bytes(data):
        return None
    action = parsing.read_object(data, "action", limits.ACTION_BYTES)
    if action.get("type") not in ("list_tools", "call_tool"):
        return None
    backends = core.backends.versions(env)
    has_own_tools = backends and "tool_name" in backends[-1].description.action_fields
    is_listed = backends and "tools" in backends[-1].description.schemas and action["type"] == "list_tools"
    return None if has_own_tools and not is_listed else action


async def list_tools(core: Core, env: str) -> dict[str, Any]:
    """List the tools. This needs no episode, and does not count as a step."""
    description = (await core.backends.find(env)).description
    offered = tools.tools_of(description)
    if own := description.schemas.get("tools"):  # For a hosted OpenEnv server, list only the server's own tools.
        offered = {name: offered[name] for name in own}
    listed = [
        {"name": name, "description": each.description, "input_schema": each.schema} for name, each in offered.items()
    ]
    return {"observation": {"tools": listed, "metadata": {}}, "reward": None, "done": False}


async def call_tool(core: Core, ref: SessionRef, request: dict[str, Any]) -> dict[str, Any]:
    """Call a tool. An invalid call returns an observation with the error and no reward. Other errors are raised."""
    name = str(request.get("tool_name"))[:100]
    env = (await core.backends.find(ref.env or "")).description
    try:
        tools.require(env, tools.tools_of(env), name)
        result = await tools.call(core, ref, env, name, request.get("arguments"))
    except EnvhostError as error:
        if error.code not in ("invalid", "too_large"):
            raise
        kind = "tool_not_found" if isinstance(error, UnknownTool) else "invalid_args"
        mistake = {"tool_name": name, "result": None, "error": {"error_type": kind, "message": error.message}}
        return {"observation": mistake | {"metadata": {}}, "reward": None, "done": False}
    outcome, is_observe = dialect.outcome(result), tools.is_observe(env, name)
    shown = await results.openenv(core, result, not is_observe and results.failed(env, result), results.Display())
    observation = wire.encode({"tool_name": name, "result": shown, "error": None, "metadata": outcome.metadata})
    # Trainers add rewards up, so `observe` must not repeat the last step's reward.
    reward = None if is_observe else outcome.reward
    return {"observation": Raw(observation), "reward": reward, "done": outcome.done, "metadata": outcome.metadata}
