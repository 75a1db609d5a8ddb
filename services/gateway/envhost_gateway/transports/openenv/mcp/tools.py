"""Lists and calls the MCP tools: the environment's own, and the gateway's tools to observe and to start an episode."""

from typing import Any, NamedTuple

from envhost import wire
from envhost.description import Description
from envhost.environment import SPLITS
from envhost.tools.calling import UnknownTool, action_for_call, is_tool_environment
from envhost.tools.listing import NEW_EPISODE, OBSERVE
from envhost.tools.schemas import Schema
from envhost_gateway.episodes import sessions
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.step import take_step
from envhost_gateway.episodes.types import SessionRef, StepResult


class Tool(NamedTuple):
    description: str
    schema: Schema


def tools_of(env: Description, may_reset: bool = False) -> dict[str, Tool]:
    functions = (tool["function"] for tool in env.tools)
    tools = {each["name"]: Tool(each["description"], each["parameters"]) for each in functions}
    tools.setdefault(
        OBSERVE, Tool("Show the episode as it stands. This is not a step, and costs nothing.", _object({}))
    )
    if may_reset:
        fields = {
            "task": {"type": "string", "enum": [task.id for task in env.tasks]},
            "split": {"type": "string", "enum": list(SPLITS)},
            "seed": {"type": "integer", "minimum": 0},
        }
        options = env.schemas.get("options", {})
        schema = {**options, **_object(options.get("properties", {}) | fields)}
        tools[NEW_EPISODE] = Tool("Leave this episode and begin another.", schema)
    return tools


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def is_observe(env: Description, name: object) -> bool:
    """Return whether `name` is the gateway's `observe` tool. A hosted OpenEnv server may have its own of that name."""
    return name == OBSERVE and name not in env.tool_actions


def require(env: Description, offered: dict[str, Tool], name: object) -> None:
    """Raise `UnknownTool` unless the tool is offered, or the environment handles unknown tools itself."""
    if not isinstance(name, str) or not (name in offered or is_tool_environment(env)):
        raise UnknownTool(name, offered)


async def call(
    core: Core, ref: SessionRef, env: Description, name: object, arguments: Any, step: int | None = None
) -> StepResult:
    """Take a step with the tool's action. For `observe`, return the latest step instead."""
    if is_observe(env, name):
        return await core.counted(sessions.latest(core, ref))
    return await take_step(core, ref, wire.encode(action_for_call(env, name, arguments)), step)
