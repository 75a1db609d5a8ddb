"""What a model is shown of a step, in both dialects, with or without its reward."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl

from envhost import wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.tools.calling import is_mistake, takes_any_call
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.cursors import StepResult

Json = dict[str, Any]
_REWARD_FIELD = re.compile(r"(.*_)?rewards?(_.*)?|(final_|total_)?score", re.IGNORECASE)


def hides_rewards(query: str) -> bool:
    """Read a URL's `rewards`. Other parameters are ignored, but a misspelling of this one would show the rewards."""
    given = [pair for pair in parse_qsl(query, keep_blank_values=True) if "reward" in pair[0].lower()]
    if misspelt := [name for name, _ in given if name != "rewards"]:
        raise EnvhostError("invalid", f"{misspelt[0][:100]}: there is no such parameter; write rewards=hidden")
    values = [value for _, value in given]
    if len(set(values)) > 1 or not set(values) <= {"hidden", "shown"}:
        raise EnvhostError("invalid", "rewards: expected hidden or shown")
    return "hidden" in values


def failed(env: Description, result: StepResult) -> bool:
    """Whether the step was a `ToolEnvironment`'s answer to a mistaken call."""
    return takes_any_call(env) and is_mistake(env, json.loads(bytes(result.turn.observation)))


async def standard(core: Core, result: StepResult, is_error: bool, hide_rewards: bool = False) -> Json:
    """The result of a tool in standard MCP."""
    turn, text = result.turn, await _text(core, result)
    data: Any = result.body()
    facts: Json = {"step": result.step, "reward": turn.reward, "done": turn.done}
    if hide_rewards:
        del facts["reward"]
        observation = json.loads(bytes(turn.observation))
        shown = _without_rewards(observation)
        data = {"session_id": data.session_id, "episode_id": data.episode_id, **facts}
        data |= {"truncated": turn.truncated, "observation": shown}
        if shown != observation:
            text = _json_without_rewards(text)
    elif turn.done:
        facts["score"] = turn.score
    content = [{"type": "text", "text": text}, {"type": "text", "text": json.dumps(facts)}]
    return {"content": content, "structuredContent": data, "isError": is_error}


async def openenv(core: Core, result: StepResult, is_error: bool, hide_rewards: bool = False) -> Json:
    """The shape in which OpenEnv passes on a tool's result. Its clients return `data`."""
    if any("tools" in each.description.schemas for each in core.backends.versions(result.header.env)):
        observation = json.loads(bytes(result.turn.observation))
        if isinstance(observation.get("result"), dict):
            return dict(observation["result"])
        if observation.get("error"):
            raise EnvhostError("environment_failed", f"the tool failed: {json.dumps(observation['error'])[:2000]}")
    shown = await standard(core, result, is_error, hide_rewards)
    data = shown["structuredContent"]
    return {"content": shown["content"], "structured_content": data, "data": data, "is_error": is_error}


async def _text(core: Core, result: StepResult) -> str:
    """The step is already committed, so a failure to render it is not an error."""
    header, observation = result.header, result.turn.observation
    try:
        backend = await core.backends.find(header.env, result.version)
        (text,) = await backend.ask(wire.RenderRequest("text", [observation]), header.owner)
    except (EnvhostError, TypeError, ValueError):
        return bytes(observation).decode(errors="replace")
    return str(text)


def _without_rewards(observation: Json) -> Json:
    """Some environments repeat the reward in the observation, in a field such as `previous_reward`."""
    return {name: value for name, value in observation.items() if not _REWARD_FIELD.fullmatch(name)}


def _json_without_rewards(text: str) -> str:
    """An environment with no text form of its own shows its observation as JSON."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return wire.encode(_without_rewards(fields)).decode() if isinstance(fields, dict) else text
