"""An environment that misbehaves when an action asks it to."""

import os
import time

from pydantic import field_validator

from envhost import Environment, Model, Outcome, Task


class Options(Model):
    goal: int = 1000
    padding: str = ""


class State(Model):
    total: int = 0
    ballast: str = ""
    mood: float = 0


class Action(Model):
    add: int = 1
    do: str = ""
    seconds: float = 0
    size: int = 0
    extra: dict = {}

    @field_validator("add")
    @classmethod
    def not_thirteen(cls, add):
        if add == 13:
            raise ValueError("thirteen is unlucky")
        return add


class Observation(Model):
    total: int
    luck: int
    padding: int


class Progress(Model):
    total: int
    nested: dict[str, list[int]]


def grade():
    return 0.5


class Moody(Environment[tuple, State, Action, Observation]):
    name = "moody"
    version = "1"
    description = "Adds numbers, and fails on request."
    tasks = (Task("add", "Add", "easy", grader=grade), Task("more", "Add more", "hard", grader=grade))
    max_steps = 200
    reward_range = (-1000.0, 1000.0)
    options_type = Options
    progress_type = Progress

    def scenario(self, setup):
        return setup.options, setup.rng().randrange(10**9)

    def reset(self, scenario):
        return State(), self._observe(scenario, 0)

    def step(self, scenario, state, action):
        if action.do == "raise":
            raise RuntimeError("as asked")
        if action.do == "exit":
            os._exit(3)
        while action.do == "hang":
            time.sleep(1)
        time.sleep(action.seconds)
        total = state.total + action.add
        reward = float("nan" if action.do == "nan" else action.add)
        done = total >= scenario[0].goal
        ending = {"done": True, "score": 1.0, "success": True} if done else {}
        metadata = {"reward_components": {"added": action.add}, "nested": {"totals": [state.total, {"now": total}]}}
        outcome = Outcome(self._observe(scenario, total), reward, metadata=metadata, **ending)
        state = State(total=total, ballast="x" * action.size)
        if action.do == "nan in the metadata":
            metadata["mood"] = float("inf")
        if action.do == "nan for an integer":
            outcome.observation = outcome.observation.model_copy(update={"total": float("nan")})
        return state.model_copy(update={"mood": float("nan")}) if action.do == "nan in the state" else state, outcome

    def progress(self, scenario, state):
        return Progress(total=state.total, nested={"seen": [state.total]})

    def _observe(self, scenario, total):
        options, luck = scenario
        return Observation(total=total, luck=luck * (total + 1) % 1_000_003, padding=len(options.padding))


class MoodyTwo(Moody):
    version = "2"
