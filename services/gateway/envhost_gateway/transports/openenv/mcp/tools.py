"""The tools that MCP offers, which are the environment's and two of its own, and a call of one."""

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
    """Whether a call is of our `observe`. Somebody else's server may have a tool of that name itself."""
    return name == OBSERVE and name not in env.tool_actions


def require(env: Description, offered: dict[str, Tool], name: object) -> None:
    if not isinstance(name, str) or not (name in offered or is_tool_environment(env)):
        raise UnknownTool(name, offered)


async def call(
    core: Core, ref: SessionRef, env: Description, name: object, arguments: Any, step: int | None = None
) -> StepResult:
    """Take a step, or for `observe` read the last."""
    if is_observe(env, name):
        return await core.counted(sessions.latest(core, ref))
    return await take_step(core, ref, wire.encode(action_for_call(env, name, arguments)), step)
