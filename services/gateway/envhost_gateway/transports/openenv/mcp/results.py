"""Formats a step as a tool result, for standard MCP and for OpenEnv's dialect."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from msgspec import structs

from envhost import wire
from envhost.description import Description
from envhost.errors import EnvhostError
from envhost.tools.calling import is_tool_environment, is_tool_error
from envhost_gateway.episodes.core import Core
from envhost_gateway.episodes.types import StepResult

Json = dict[str, Any]
_REWARD_FIELD = re.compile(r"(.*_)?rewards?(_.*)?|(final_|total_)?score", re.IGNORECASE)


class Display(NamedTuple):
    """The options in the URL's query that control what a tool result shows.

    Attributes:
        hide_rewards: Omit the reward, the score and the metadata.
        only_new: Show the observation only as text, and omit what the previous step already showed.
    """

    hide_rewards: bool = False
    only_new: bool = False


def read_display(query: str) -> Display:
    """Parse the query parameters `rewards` and `observations`.

    Unknown parameters are ignored, unless they look like a misspelling of `rewards`. Ignoring that would reveal the
    rewards.
    """
    given = parse_qsl(query, keep_blank_values=True)
    if misspelt := [name for name, _ in given if "reward" in name.lower() and name != "rewards"]:
        raise EnvhostError("invalid", f"{misspelt[0][:100]}: there is no such parameter; write rewards=hidden")

    def is_on(parameter: str, on: str, off: str) -> bool:
        values = {value for name, value in given if name == parameter}
        if len(values) > 1 or not values <= {on, off}:
            raise EnvhostError("invalid", f"{parameter}: expected {on} or {off}")
        return on in values

    return Display(is_on("rewards", "hidden", "shown"), is_on("observations", "new", "whole"))


def failed(env: Description, result: StepResult) -> bool:
    """Return whether the step is a `ToolEnvironment`'s response to an invalid tool call."""
    return is_tool_environment(env) and is_tool_error(env, json.loads(bytes(result.turn.observation)))


async def standard(core: Core, result: StepResult, is_error: bool, display: Display) -> Json:
    """Return a tool result in standard MCP."""
    turn, text = result.turn, await _text(core, result, display.only_new)
    data = structs.asdict(result.body())
    facts: Json = {"step": result.step, "reward": turn.reward, "done": turn.done}
    if display.hide_rewards:
        del facts["reward"]
        observation = json.loads(bytes(turn.observation))
        shown = _without_rewards(observation)
        data = {"session_id": data["session_id"], "episode_id": data["episode_id"], **facts}
        data |= {"truncated": turn.truncated, "observation": shown}
        if shown != observation:
            text = _json_without_rewards(text)
    elif turn.done:
        facts["score"] = turn.score
    if display.only_new:  # Many clients show the model the structured content, so replace that too.
        data["observation"] = text
    content = [{"type": "text", "text": text}, {"type": "text", "text": json.dumps(facts)}]
    return {"content": content, "structuredContent": data, "isError": is_error}


async def openenv(core: Core, result: StepResult, is_error: bool, display: Display) -> Json:
    """Return a tool result in OpenEnv's dialect. OpenEnv's clients return its `data` field."""
    if any("tools" in each.description.schemas for each in core.backends.versions(result.header.env)):
        observation = json.loads(bytes(result.turn.observation))
        if isinstance(observation.get("result"), dict):
            return dict(observation["result"])
        if observation.get("error"):
            raise EnvhostError("environment_failed", f"the tool failed: {json.dumps(observation['error'])[:2000]}")
    shown = await standard(core, result, is_error, display)
    data = shown["structuredContent"]
    return {"content": shown["content"], "structured_content": data, "data": data, "is_error": is_error}


async def _text(core: Core, result: StepResult, only_new: bool) -> str:
    """Render the observation as text. If that fails, return its JSON, because the step is already committed."""
    header, observation = result.header, result.turn.observation
    try:
        backend = await core.backends.find(header.env, result.version)
        request = wire.RenderRequest("text", [observation])
        # Step 1 is shown in full, because the model sees the reset's observation only if it calls `observe`.
        if only_new and result.step > 1 and backend.description.has_text_since:
            request.previous = [(await core.result_of(header.episode_id, result.step - 1)).turn.observation]
        (text,) = await backend.ask(request, header.owner)
    except (EnvhostError, TypeError, ValueError):
        return bytes(observation).decode(errors="replace")
    return str(text)


def _without_rewards(observation: Json) -> Json:
    """Remove fields such as `previous_reward`, in which some environments repeat the reward."""
    return {name: value for name, value in observation.items() if not _REWARD_FIELD.fullmatch(name)}


def _json_without_rewards(text: str) -> str:
    """Remove reward fields from a text that is JSON. That is the default text form of an observation."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return wire.encode(_without_rewards(fields)).decode() if isinstance(fields, dict) else text
