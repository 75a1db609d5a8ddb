"""What is kept of each episode of an evaluation, and its form as a point of the gateway's run."""

from collections.abc import Mapping
from typing import Literal, get_args

from pydantic import BaseModel

from envhost.client import Point
from envhost.runs.evaluation import Slot

Ending = Literal["finished", "forfeited", "crashed", "failed"]


class Usage(BaseModel):
    """What was asked of the model for an episode, in all its tries."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    mistakes: int = 0
    """Replies that could not be used."""
    cut_off: int = 0
    """Of the `mistakes`, the replies that met the token limit."""
    shortened: int = 0
    """Prompts that the server refused, and that were sent again without their history."""
    unanswered: int = 0
    """Requests that were open when the run was interrupted, so that their tokens are unknown."""
    untraced: int = 0
    """Calls whose trace the gateway did not store."""


class Played(Usage):
    """An episode of an evaluation.

    A `forfeited` one did not reach its end by the policy's own fault. In a `crashed` one, the policy's action made the
    environment fail again and again. Both have the lowest score, where the environment has scores. A `failed` one met
    an outage, and has no score. `counts` are the environment's own.
    """

    index: int
    task: str | None
    seed: int
    status: Ending
    tries: int = 1
    episode_id: str | None = None
    score: float | None = None
    reward: float | None = None
    success: bool | None = None
    steps: int = 0
    counts: dict[str, float] = {}
    reason: str | None = None


def point_of(index: int, played: Played | None, usage: Mapping[str, int]) -> Point:
    """An episode that has not ended has a point too, which holds only its usage."""
    numbers: dict[str, float] = {**usage, "under_way": played is None}
    if played:
        numbers |= played.model_dump(include={"score", "reward", "success", "steps", "tries"}, exclude_none=True)
        numbers |= {ending: played.status == ending for ending in get_args(Ending) if ending != "finished"}
        numbers |= {f"counts.{name}": value for name, value in played.counts.items()}
    return Point(step=index, values={name: float(value) for name, value in numbers.items()})


def played_at(slot: Slot, point: Point) -> Played | None:
    """The episode that a point stands for, or None if it has not ended."""
    values = point.values
    if values.get("under_way"):
        return None
    status = next((ending for ending in get_args(Ending) if values.get(ending)), "finished")
    counts = {name.removeprefix("counts."): value for name, value in values.items() if name.startswith("counts.")}
    fields = {"index": slot.index, "task": slot.task, "seed": slot.seed, "status": status, "counts": counts}
    return Played.model_validate(values | fields)
