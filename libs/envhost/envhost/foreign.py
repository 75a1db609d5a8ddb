"""What hosts and clients agree on about somebody else's OpenEnv server, and how a model reads its observations."""

from typing import Any

from envhost.description import Description

DROPPED_IN_STEP = "the server closed the socket while it took the next step"
"""Begins the reason of a lost episode whose own action may have killed the server."""
FORK_LABEL = "envhost.fork"
"""The label of a fork that may be another game than its parent."""
SEED_BITS = 31
"""The size of a seed that is drawn for such a server. It may give the seed to NumPy, which refuses much larger ones."""


def observed(env: Description, observation: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """What an agent is shown of a step. That is its observation, unless a foreign server left that empty.

    OpenEnv's plain `Observation` has no field but its metadata, so that is where such a server states the task.
    """
    return metadata if env.foreign and not observation else observation


def text_of_call(observation: dict[str, Any]) -> str | None:
    """What an MCP tool answered, which OpenEnv wraps and repeats three times. None for any other observation."""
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
