"""`Environment` and `AsyncEnvironment`, the classes that an author subclasses.

Their shared members are in `base_environment`, and their data types are in `types`. This module exports those too, so
it provides the whole contract. The contract does not depend on sockets, sessions or storage.
"""

from abc import abstractmethod
from typing import Any, ClassVar

from envhost.base_environment import BaseEnvironment
from envhost.calls.context import Context
from envhost.types import (
    SPLITS,
    ActionT,
    Demonstration,
    InvalidOptions,
    Model,
    ObservationT,
    OptionsT,
    Outcome,
    Policy,
    ScenarioT,
    Setup,
    Split,
    StateT,
    Task,
)

__all__ = [
    "SPLITS",
    "ActionT",
    "AnyEnvironment",
    "AsyncEnvironment",
    "BaseEnvironment",
    "Demonstration",
    "Environment",
    "InvalidOptions",
    "Model",
    "ObservationT",
    "OptionsT",
    "Outcome",
    "Policy",
    "ScenarioT",
    "Setup",
    "Split",
    "StateT",
    "Task",
]


class Environment(BaseEnvironment[ScenarioT, StateT, ActionT, ObservationT]):
    """The base class of environments: a deterministic function from a state and an action to a new state and a reward.

    Subclass it as `Environment[Scenario, State, Action, Observation]`. The scenario can be of any type. Derive the
    other three from `Model`. Then define:

    - `name`, `version` and `tasks`.
    - `scenario`, which builds everything that stays fixed during an episode.
    - `reset`, which returns the first state and observation.
    - `step`, which applies an action.

    `envhost check` also requires `description`, `instructions`, `oracle` and `cheats`.

    One instance serves every episode, and any step may run again in another process. A method must therefore not read
    the clock or a global random generator, keep anything that changes on `self`, or modify its arguments.

    Example:
        ```python
        class Number(Model):
            value: int

        class Double(Environment[int, Model, Number, Number]):
            name, version, tasks = "double", "1", (Task("small", "Small numbers", "easy"),)

            def scenario(self, setup):
                return setup.rng().randrange(1000)

            def reset(self, scenario):
                return Model(), Number(value=scenario)

            def step(self, scenario, state, action):
                score = float(action.value == 2 * scenario)
                return state, Outcome(Number(value=scenario), score, done=True, score=score, success=score == 1)
        ```
    """

    @abstractmethod
    def reset(self, scenario: ScenarioT) -> tuple[StateT, ObservationT]:
        """Start an episode.

        Args:
            scenario: The object that `scenario` returned.

        Returns:
            The first state and the first observation. The host stores the state at every step, so keep only what
            changes in it.
        """

    @abstractmethod
    def step(self, scenario: ScenarioT, state: StateT, action: ActionT) -> tuple[StateT, Outcome[ObservationT]]:
        """Apply one action.

        A mistaken action, such as an illegal move, is an ordinary step whose observation explains the mistake. If this
        method raises an exception, the request fails with `environment_failed` and the episode is unchanged.

        Args:
            scenario: The episode's scenario. Do not modify it.
            state: The state that `reset` or the previous step returned. Do not modify it.
            action: The agent's action, which has already been validated as an `action_type`.

        Returns:
            The next state and the step's `Outcome`.
        """


class AsyncEnvironment(BaseEnvironment[ScenarioT, StateT, ActionT, ObservationT]):
    """An environment whose `reset` and `step` can wait for a model or another service, through `ctx`.

    Every other member is the same as in `Environment`. Given the results of its calls, a step must still be
    deterministic. The host stores those results with the step, so the episode survives a crash, and can be forked and
    replayed.

    Example:
        ```python
        async def step(self, scenario, state, action, ctx):
            verdict = await ctx.llm("judge", "Is this polite? Say yes or no: " + action.text)
            polite = verdict.text.lower().startswith("yes")
            return state, Outcome(Observation(), float(polite), done=True, score=float(polite), success=polite)
        ```
    """

    steps_per_process: ClassVar[int] = 1024
    """How many steps share one process and its event loop. With 1, a step that blocks the loop delays no other."""

    @abstractmethod
    async def reset(self, scenario: ScenarioT, ctx: Context) -> tuple[StateT, ObservationT]:
        """Start an episode, as `Environment.reset` does.

        Args:
            scenario: The object that `scenario` returned.
            ctx: Makes recorded calls. It is valid only until this method returns.

        Returns:
            The first state and the first observation.
        """

    @abstractmethod
    async def step(
        self, scenario: ScenarioT, state: StateT, action: ActionT, ctx: Context
    ) -> tuple[StateT, Outcome[ObservationT]]:
        """Apply one action, as `Environment.step` does.

        Args:
            scenario: The episode's scenario. Do not modify it.
            state: The state that `reset` or the previous step returned. Do not modify it.
            action: The agent's action, which has already been validated as an `action_type`.
            ctx: Makes recorded calls. Every call must finish before this method returns.

        Returns:
            The next state and the step's `Outcome`.
        """


AnyEnvironment = Environment[Any, Any, Any, Any] | AsyncEnvironment[Any, Any, Any, Any]
