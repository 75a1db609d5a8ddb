"""The smallest useful environment, so that a benchmark measures the host and not the environment."""

import random
from collections.abc import Mapping
from typing import Any

from envhost import Environment, Model, Outcome, Policy, Setup, Task

TEXT = ("The counter goes up by the amount that the action names. " * 9)[:480]


class Options(Model):
    goal: int | None = None


class State(Model):
    count: int = 0


class Action(Model):
    inc: int = 1


class Observation(Model):
    count: int
    text: str


class Counter(Environment[Options, State, Action, Observation]):
    """Adds `inc` to `count`. It ends only if the option `goal` is set and reached."""

    name = "counter"
    version = "1"
    description = "Adds to a number."
    tasks = (Task("count", "Count", "easy"),)
    max_steps = 10**12
    options_type = Options

    def scenario(self, setup: Setup[Any]) -> Options:
        options: Options = setup.options
        return options

    def reset(self, scenario: Options) -> tuple[State, Observation]:
        return State(), Observation(count=0, text=TEXT)

    def step(self, scenario: Options, state: State, action: Action) -> tuple[State, Outcome[Observation]]:
        count = state.count + action.inc
        observation = Observation(count=count, text=TEXT)
        if scenario.goal is not None and count >= scenario.goal:
            return State(count=count), Outcome(observation, 1.0, done=True, score=1.0, success=True)
        return State(count=count), Outcome(observation, 1.0)

    def oracle(self) -> Policy[Observation, Action]:
        return lambda observation: Action()

    def cheats(self, rng: random.Random) -> Mapping[str, Policy[Observation, Action]]:
        return {"random": lambda observation: Action(inc=rng.randint(0, 2))}
