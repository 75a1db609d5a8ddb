"""What a model is shown of a step, in both dialects, with or without its reward, whole or only what is new."""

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
    """What a URL asks to have left out of results.

    With `hide_rewards`, they have no reward, score or metadata. With `only_new`, an observation is given as text alone,
    which leaves out what the step before showed.
    """

    hide_rewards: bool = False
    only_new: bool = False


def read_display(query: str) -> Display:
    """Read `rewards` and `observations`. Other parameters are ignored, but misspelling the first would show rewards."""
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
    """Whether the step was a `ToolEnvironment`'s answer to a mistaken call."""
    return is_tool_environment(env) and is_tool_error(env, json.loads(bytes(result.turn.observation)))


async def standard(core: Core, result: StepResult, is_error: bool, display: Display) -> Json:
    """The result of a tool in standard MCP."""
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
    if display.only_new:  # Many clients give the model the structured content.
        data["observation"] = text
    content = [{"type": "text", "text": text}, {"type": "text", "text": json.dumps(facts)}]
    return {"content": content, "structuredContent": data, "isError": is_error}


async def openenv(core: Core, result: StepResult, is_error: bool, display: Display) -> Json:
    """The shape in which OpenEnv passes on a tool's result. Its clients return `data`."""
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
    """The step is already committed, so a failure to render it is not an error."""
    header, observation = result.header, result.turn.observation
    try:
        backend = await core.backends.find(header.env, result.version)
        request = wire.RenderRequest("text", [observation])
        # The model has seen the reset's observation only if it chose to look.
        if only_new and result.step > 1 and backend.description.has_text_since:
            request.previous = [(await core.result_of(header.episode_id, result.step - 1)).turn.observation]
        (text,) = await backend.ask(request, header.owner)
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
