"""The tools that an action's schema makes, and a call of one. Every transport ends up here."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from envhost import wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost_gateway.episodes import sessions
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.cursors import SessionRef, StepResult
from envhost_gateway.episodes.step import take_step

Schema = dict[str, Any]
OBSERVE, NEW_EPISODE, ACT = "observe", "new_episode", "act"
_TAKEN = {OBSERVE, NEW_EPISODE, "reset", "step", "state", "close"}  # OpenEnv reserves the last four.
_NAME = re.compile("[a-z0-9_-]{1,64}")


class UnknownTool(EnvhostError):
    def __init__(self, name: object, tools: "dict[str, Tool]") -> None:
        super().__init__("invalid", f"there is no tool {str(name)[:100]!r}; the tools are {', '.join(tools)}")


@dataclass(frozen=True)
class Tool:
    """`fixed` holds the fields of the action that the tool's name stands for."""

    description: str
    schema: Schema
    fixed: dict[str, Any] = field(default_factory=dict)
    is_own: bool = False


def tools_of(env: Description, may_reset: bool = False) -> dict[str, Tool]:
    if own := env.schemas.get("tools"):  # A foreign server whose actions are calls of its own tools.
        tools = {name: Tool(each["description"], each["input_schema"], is_own=True) for name, each in own.items()}
    else:
        tools = _actions({**env.schemas.get("action", {}), "type": "object"})
    tools.setdefault(
        OBSERVE, Tool("Show the episode as it stands. This is not a step, and costs nothing.", _object({}))
    )
    if may_reset:
        fields = {
            "task": {"type": "string", "enum": [task.id for task in env.tasks]},
            "split": {"type": "string", "enum": ["train", "validation", "test"]},
            "seed": {"type": "integer", "minimum": 0},
        }
        options = env.schemas.get("options", {})
        schema = {**options, **_object(options.get("properties", {}) | fields)}
        tools[NEW_EPISODE] = Tool("Leave this episode and begin another.", schema)
    return tools


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _actions(schema: Schema) -> dict[str, Tool]:
    """A tool for each kind of action, if one required field lists the kinds; otherwise one tool for all."""
    properties, required = schema.get("properties", {}), schema.get("required", [])
    lists = {name: kinds for name in required if (kinds := _listed(properties.get(name, {}), schema))}
    if len(lists) == 1:
        ((key, kinds),) = lists.items()
        names = {kind.lower(): kind for kind in kinds}
        if len(names) == len(kinds) and not names.keys() & _TAKEN and all(map(_NAME.fullmatch, names)):
            rest = {name: each for name, each in properties.items() if name != key}
            shared = schema | {"properties": rest, "required": [name for name in required if name != key]}
            about = properties[key].get("description", "")
            return {
                name: Tool(f"Take a step with {key} {kind}. {about}".strip(), shared, {key: kind})
                for name, kind in names.items()
            }
    return {ACT: Tool(f"Take a step. {schema.get('description', '')}".strip(), schema)}


def _listed(part: Schema, whole: Schema) -> list[str]:
    """The strings that a field is limited to."""
    branches = (whole.get("$defs", {}).get(each.get("$ref", "").rpartition("/")[2], each) for each in _branches(part))
    return [value for branch in branches for value in branch.get("enum", ()) if isinstance(value, str)]


def _branches(part: Schema) -> list[Schema]:
    return [each for each in part.get("anyOf", [part]) if isinstance(each, dict)]


def require(tools: dict[str, Tool], name: object, arguments: object) -> tuple[Tool, dict[str, Any]]:
    if not isinstance(name, str) or name not in tools:
        raise UnknownTool(name, tools)
    if not isinstance(arguments, dict | None):
        raise EnvhostError("invalid", "arguments: expected an object")
    tool, given = tools[name], arguments or {}
    if clash := next((key for key, value in tool.fixed.items() if given.get(key, value) != value), None):
        raise EnvhostError("invalid", f"{clash}: the tool {name} sets it; leave it out")
    return tool, given


async def call(
    core: Core, ref: SessionRef, name: str, tool: Tool, arguments: Schema, step: int | None = None
) -> StepResult:
    """Take a step, or for `observe` read the last."""
    if tool.is_own:
        action = {"type": "call_tool", "tool_name": name, "arguments": arguments}
        return await take_step(core, ref, wire.encode(action), step)
    if name == OBSERVE:
        return await core.counted(sessions.latest(core, ref))
    return await take_step(core, ref, wire.encode(arguments | tool.fixed), step)


async def content(core: Core, result: StepResult) -> list[dict[str, str]]:
    """A step as a model reads it. The step is already committed, so a failure to render it is not an error."""
    header, turn = result.header, result.turn
    try:
        backend = await core.backends.find(header.env, header.env_version)
        (text,) = await backend.ask(wire.RenderRequest("text", [turn.observation]), header.owner)
    except (EnvhostError, TypeError, ValueError):
        text = bytes(turn.observation).decode(errors="replace")
    facts: dict[str, Any] = {"step": result.step, "reward": turn.reward, "done": turn.done}
    if turn.done:
        facts["score"] = turn.score
    return [{"type": "text", "text": str(text)}, {"type": "text", "text": json.dumps(facts)}]


async def openenv_result(core: Core, result: StepResult) -> dict[str, Any]:
    """The shape in which OpenEnv passes on a tool's result. Its clients return `data`."""
    if any("tools" in each.description.schemas for each in core.backends.versions(result.header.env)):
        observation = json.loads(bytes(result.turn.observation))
        if isinstance(observation.get("result"), dict):
            return dict(observation["result"])
        if observation.get("error"):
            raise EnvhostError("environment_failed", f"the tool failed: {json.dumps(observation['error'])[:2000]}")
    data = result.body()
    return {"content": await content(core, result), "structured_content": data, "data": data, "is_error": False}
