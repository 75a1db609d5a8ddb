"""The record of each episode of an evaluation, and its conversion to and from a point of the gateway's run."""

from collections.abc import Mapping
from typing import Literal, get_args

from pydantic import BaseModel

from envhost.client import Point
from envhost.runs.evaluation import Slot

Ending = Literal["finished", "forfeited", "crashed", "failed"]


class Usage(BaseModel):
    """The use of the model in one episode, over all attempts at that episode.

    Attributes:
        prompt_tokens: The tokens in the prompts, as the server counted them.
        completion_tokens: The tokens in the replies, as the server counted them.
        mistakes: The number of replies that could not be used.
        cut_off: How many of the `mistakes` were replies that reached the token limit.
        shortened: The number of prompts that the server rejected, and that were sent again without their history.
        unanswered: The number of requests that were open when the run was interrupted. Their tokens are unknown.
        untraced: The number of calls whose trace the gateway did not store.
    """

    prompt_tokens: int = 0
    completion_tokens: int = 0
    mistakes: int = 0
    cut_off: int = 0
    shortened: int = 0
    unanswered: int = 0
    untraced: int = 0


class Played(Usage):
    """One episode of an evaluation.

    It also has the counts `prompt_tokens`, `completion_tokens`, `mistakes`, `cut_off`, `shortened`, `unanswered` and
    `untraced`, which mean the same as in a `Report`.

    Attributes:
        index: The episode's position in the run, from 0.
        task: The task that was played.
        seed: The scenario's seed.
        status: `finished` if the episode reached its end. `forfeited` if the policy had no usable action or took too
            many steps. `crashed` if its action repeatedly made the environment fail. `failed` after an outage.
        tries: How often the episode was started. Resuming a run starts its failed episodes again.
        episode_id: The id of the stored episode.
        score: The score. A forfeited or crashed episode has the lowest score, and a failed episode has none.
        reward: The sum of the rewards, including any forfeit.
        success: Whether the episode counts as solved.
        steps: The number of steps taken.
        counts: The environment's own totals, such as safety violations.
        reason: Why the episode did not finish.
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
    """Return the point for an episode. If the episode has not ended, the point contains only its usage."""
    numbers: dict[str, float] = {**usage, "under_way": played is None}
    if played:
        numbers |= played.model_dump(include={"score", "reward", "success", "steps", "tries"}, exclude_none=True)
        numbers |= {ending: played.status == ending for ending in get_args(Ending) if ending != "finished"}
        numbers |= {f"counts.{name}": value for name, value in played.counts.items()}
    return Point(step=index, values={name: float(value) for name, value in numbers.items()})


def played_at(slot: Slot, point: Point) -> Played | None:
    """Return the episode that a point represents, or None if the episode has not ended."""
    values = point.values
    if values.get("under_way"):
        return None
    status = next((ending for ending in get_args(Ending) if values.get(ending)), "finished")
    counts = {name.removeprefix("counts."): value for name, value in values.items() if name.startswith("counts.")}
    fields = {"index": slot.index, "task": slot.task, "seed": slot.seed, "status": status, "counts": counts}
    return Played.model_validate(values | fields)
