"""What the services and the client share about third-party OpenEnv servers, which `Description.foreign` marks."""

from typing import Any

from envhost.description import Description

DROPPED_IN_STEP = "the server closed the socket while it took the next step"
"""The prefix of a lost episode's reason when the episode's own action may have crashed the server."""
FORK_LABEL = "envhost.fork"
"""The label on a fork whose scenario may differ from its parent's."""
SEED_BITS = 31
"""The size of a random seed for a third-party server, which may pass it to NumPy. NumPy rejects much larger seeds."""


def visible_observation(env: Description, observation: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the data to show an agent: the observation, or the metadata if a third-party observation is empty.

    OpenEnv's base `Observation` has only a metadata field, so a server that uses it describes the task there.
    """
    return metadata if env.foreign and not observation else observation


def tool_result_text(observation: dict[str, Any]) -> str | None:
    """Return the text of an MCP tool's result, or None for any other observation.

    OpenEnv wraps the result in an object that repeats it three times.
    """
    if observation.keys() != {"tool_name", "result", "error"}:
        return None
    match observation["error"], observation["result"]:
        case {"message": str(message)}, _:
            return f"Error: {message}"
        case None, {"content": [_, *_] as parts} if all(_is_text(part) for part in parts):
            return "\n".join(part["text"] for part in parts)
        case None, str(text):
            return text
    return None


def _is_text(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)
