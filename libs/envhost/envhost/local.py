"""Plays an environment in this process, with no host: for tests, baselines and task graders."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

from envhost.actions import Actions
from envhost.attributes import declared
from envhost.calls.context import Context
from envhost.calls.local import LocalCalls, StandIns
from envhost.datasets.rows import decode_row
from envhost.environment import AnyEnvironment, AsyncEnvironment, Outcome, Policy, Setup, Split
from envhost.tools.environment import ToolEnvironment
from envhost.wire import CallRecord, Row

T = TypeVar("T")


class UnknownTask(ValueError):
    """A reset requested a task that the environment does not have."""


def make_setup(
    env: AnyEnvironment,
    task: str | None = None,
    *,
    split: Split = "train",
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
) -> Setup[Any]:
    """Validate the arguments of a reset as the host does, and return its `Setup`."""
    return prepare_reset(env, task, split, seed, options)[0]


def prepare_reset(
    env: AnyEnvironment,
    task: str | None,
    split: Split,
    seed: int,
    options: Mapping[str, Any] | None,
    row: Row | None = None,
) -> tuple[Setup[Any], Row | None]:
    """Return the `Setup` for a reset, and the data set row that its episode must store.

    If `row` is not given, it is drawn from the task's data set. A task without a data set has no row.
    """
    known = [each.id for each in env.tasks]
    if task is not None and task not in known and not row:
        # A replay supplies its own row, so it works even if its task has since been removed.
        if reason := declared(env, "left_out_tasks").get(task):
            raise UnknownTask(f"task: {env.name} leaves out the task {task!r}: {reason}")
        raise UnknownTask(f"task: {env.name} has no task {task!r}; choose one of {', '.join(known)}")
    parsed = env.options_type.model_validate(options or {})
    task = env.choose_task(task, parsed)
    row = row or next((each.dataset.draw(split, seed) for each in env.tasks if each.id == task and each.dataset), None)
    return Setup(task, split, row.index if row else seed, parsed, decode_row(row.values) if row else {}), row


def reference_actions(env: AnyEnvironment, scenario: Any) -> list[Any]:
    """Return the result of `env.reference` as a non-empty list of actions."""
    reference = env.reference(scenario)
    if reference == []:
        raise ValueError("reference() returned an empty list of actions")
    return reference if isinstance(reference, list) else [reference]


class Runner:
    """Runs the resets and steps of any environment in this process, one at a time. Close it, or use it in a `with`.

    `models` maps roles of `ctx.llm` to functions that replace the model. Other roles are read from `envhost.toml`.

    If a reset or step is given the `recorded` calls of an earlier run, it makes no real calls, and it raises
    `UnrecordedCall` if a request differs from the recorded one.
    """

    def __init__(self, env: AnyEnvironment, models: StandIns | None = None) -> None:
        self.env = env
        self.calls: tuple[CallRecord, ...] = ()
        """The calls that the last reset or step made."""
        self.snapshot: str | None = None
        """The workspace snapshot that the next step starts from. Set it to branch from an earlier state."""
        self._local = LocalCalls(env.name, models or {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._local.close()

    def reset(self, scenario: Any, recorded: Sequence[CallRecord] | None = None) -> tuple[Any, Any]:
        if not isinstance(self.env, AsyncEnvironment):
            return self.env.reset(scenario)
        self.snapshot = None
        return self._run(partial(self.env.reset, scenario), recorded)

    def step(
        self, scenario: Any, state: Any, action: Any, recorded: Sequence[CallRecord] | None = None
    ) -> tuple[Any, Outcome[Any]]:
        if not isinstance(self.env, AsyncEnvironment):
            return self.env.step(scenario, state, action)
        return self._run(partial(self.env.step, scenario, state, action), recorded)

    def _run(self, work: Callable[[Context], Awaitable[T]], recorded: Sequence[CallRecord] | None) -> T:
        ran = self._local.run(work, recorded, self.snapshot)
        self.calls, self.snapshot = ran.calls, ran.snapshot or self.snapshot
        return ran.result


def truncate_at_max_steps(env: AnyEnvironment, step: int, outcome: Outcome[Any]) -> None:
    """Truncate a `ToolEnvironment`'s episode at `max_steps`, as the host does. That class does not count steps."""
    if isinstance(env, ToolEnvironment) and step >= env.max_steps and not outcome.done:
        outcome.done = outcome.truncated = True
        outcome.score, outcome.success = env.score_range[0], False


@dataclass(frozen=True)
class Rollout:
    """An episode that `play` has run.

    Attributes:
        scenario: The episode's scenario.
        first_observation: The observation that the reset returned.
        states: The state after the reset and after each step, so there is one more state than there are actions.
        actions: The validated action of each step.
        outcomes: The outcome of each step.
    """

    scenario: Any
    first_observation: Any
    states: list[Any]
    actions: list[Any]
    outcomes: list[Outcome[Any]]

    @property
    def reward(self) -> float:
        """The sum of the rewards of all steps."""
        return math.fsum(outcome.reward for outcome in self.outcomes)

    @property
    def score(self) -> float | None:
        """The episode's score, or None if the episode had not ended after `max_steps`."""
        return self.outcomes[-1].score


def play(
    env: AnyEnvironment,
    policy: Policy[Any, Any],
    task: str | None = None,
    *,
    split: Split = "train",
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    models: StandIns | None = None,
) -> Rollout:
    """Play one episode in this process, without a service, until it ends or reaches `max_steps`.

    Args:
        env: An instance of the environment.
        policy: A function from an observation to an action. It may return a model or a dict.
        task: The task's id. By default, the environment chooses, which usually means its first task.
        split: `train`, `validation` or `test`.
        seed: The episode's seed, or the index of its row in a data set.
        options: The reset options.
        models: Functions that stand in for the models of `ctx.llm`, by role. Each takes the messages and returns the
            text of the reply. Any other role uses its model in `envhost.toml`.

    Returns:
        The episode, with every state, action and outcome.

    Raises:
        ValueError: If the task does not exist, or if the options or an action are invalid.
        EnvhostError: If a recorded call fails, or if the task's data set has no rows in the split.

    Example:
        ```python
        episode = play(env, env.oracle(), "hard", seed=3, models={"customer": lambda messages: "Yes, please."})
        assert episode.score == 1
        ```
    """
    scenario = env.scenario(make_setup(env, task, split=split, seed=seed, options=options))
    actions = Actions(env)
    with Runner(env, models) as runner:
        state, observation = runner.reset(scenario)
        rollout = Rollout(scenario, observation, [state], [], [])
        for step in range(1, env.max_steps + 1):
            action = actions.validate(policy(observation))
            state, outcome = runner.step(scenario, state, action)
            truncate_at_max_steps(env, step, outcome)
            rollout.states.append(state)
            rollout.actions.append(action)
            rollout.outcomes.append(outcome)
            if outcome.done:
                break
            observation = outcome.observation
    return rollout
