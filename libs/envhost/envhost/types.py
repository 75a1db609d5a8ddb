"""The data types of the environment contract: tasks, setups, outcomes, and the base class of models."""

import hashlib
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, get_args

from msgspec import Struct
from pydantic import BaseModel, ConfigDict

if TYPE_CHECKING:
    from envhost.datasets import Dataset

Split = Literal["train", "validation", "test"]
"""The name of a split: a set of scenarios that is kept apart from the other two."""
SPLITS: tuple[Split, ...] = get_args(Split)


class Model(BaseModel):
    """Base of options, states, actions and observations: immutable, with no unknown field and no NaN."""

    # A NaN can bypass validation, for example through `model_copy`. It is serialized as NaN instead of null, so that
    # the host detects it.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, ser_json_inf_nan="constants")


OptionsT = TypeVar("OptionsT", bound=BaseModel)
ScenarioT = TypeVar("ScenarioT")
StateT = TypeVar("StateT", bound=BaseModel)
ActionT = TypeVar("ActionT", bound=BaseModel)
ObservationT = TypeVar("ObservationT", bound=BaseModel)

Policy = Callable[[ObservationT], ActionT]
"""A function from an observation to an action. It plays one episode, and may remember earlier observations."""


class InvalidOptions(ValueError):
    """Raise this in `scenario` to reject the options of a reset. The caller receives a 422 response.

    Args:
        option: The name of the invalid option. Separate nested names with dots, as in `fleet.resources`.
        message: What is wrong with the option's value.

    Example:
        ```python
        if setup.options.mines >= setup.options.cells:
            raise InvalidOptions("mines", "there must be fewer mines than cells")
        ```
    """

    def __init__(self, option: str, message: str) -> None:
        super().__init__(f"options.{option}: {message}")
        self.option = option
        self.message = message


@dataclass(frozen=True)
class Task:
    """A family of scenarios, such as one level of difficulty. The agent chooses a task when it resets.

    Attributes:
        id: The identifier that a reset uses to choose the task. It must be unique within the environment.
        name: A short title for people to read.
        difficulty: A label such as `easy`, `medium` or `hard`.
        description: A longer explanation of the task.
        one_decision: Set this if guessing succeeds too often for `cheat_limit`. The checker then compares each cheat
            with the best constant policy instead.
        grader: The function that `openenv.yaml` lists for this task. It scores a submission on the scenario of
            seed 0. When it is called with no argument, it scores the untouched task.
        details: Additional fields for the task's entry in the `/tasks` route.
        dataset: The task's rows. If it is set, each episode plays one row.

    Example:
        ```python
        tasks = (Task("easy", "Six entries", "easy"), Task("hard", "Thirty entries", "hard"))
        ```
    """

    id: str
    name: str
    difficulty: str
    description: str = ""
    one_decision: bool = False
    grader: Callable[[], float] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    dataset: "Dataset | None" = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Setup(Generic[OptionsT]):
    """The inputs from which `scenario` builds an episode. The same setup must always produce the same scenario.

    Attributes:
        task: The task's id, or None for an episode that spans several tasks.
        split: `train`, `validation` or `test`.
        seed: The episode's seed. If the task has a `Dataset`, this is the index of the row in its split.
        options: The reset options, as an instance of the environment's `options_type`.
        row: The episode's row if the task has a `Dataset`, and otherwise an empty mapping.
    """

    task: str | None
    split: Split
    seed: int
    options: OptionsT
    row: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)

    def rng(self, *stream: str | int) -> random.Random:
        """Return a new random generator that is seeded from the task, the split and the seed.

        Each call starts the same sequence again, so call it once and keep the generator.

        Args:
            *stream: Names that select an independent sequence. For example, drawing more numbers from `rng("map")`
                does not change the numbers from `rng("weather")`.

        Returns:
            A generator that produces the same numbers in every process.
        """
        name = repr((self.task, self.split, self.seed, *stream))
        return random.Random(int.from_bytes(hashlib.sha256(name.encode()).digest()))


class Outcome(Struct, Generic[ObservationT]):
    """The result of a step, as the agent receives it.

    Attributes:
        observation: What the agent sees next.
        reward: The reward for this step. It must be within the environment's `reward_range`.
        done: Whether the episode has ended, for any reason.
        truncated: Whether a limit, such as the number of steps, ended the episode. It requires `done`. Gymnasium's
            `terminated` corresponds to `done and not truncated`.
        score: The score of the whole episode, from 0 to 1. Set it exactly when `done` is true.
        success: Whether the agent achieved the task. Set it exactly when `done` is true.
        metadata: JSON data, which the agent can also read. Its key `reward_components` maps names to the parts that
            add up to `reward`.

    Example:
        ```python
        Outcome(observation, 1.0, done=True, score=1.0, success=True, metadata={"reward_components": {"right": 1.0}})
        ```
    """

    observation: ObservationT
    reward: float
    done: bool = False
    truncated: bool = False
    score: float | None = None
    success: bool | None = None
    metadata: dict[str, Any] = {}


@dataclass(frozen=True)
class Demonstration(Generic[ObservationT, ActionT]):
    """One episode as the oracle played it. The checker passes these to `learned_cheats`.

    Attributes:
        observations: Every observation, including the one that followed the last action.
        actions: The oracle's actions. `actions[i]` is its response to `observations[i]`.
    """

    observations: Sequence[ObservationT]
    actions: Sequence[ActionT]
