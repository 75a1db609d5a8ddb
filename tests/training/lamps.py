"""An environment that a tiny model can learn: press the button of the lamp's colour."""

from typing import Literal

from envhost import Environment, Model, Outcome, Task


class Options(Model):
    lamps: int = 1
    broken: list[str] = []


class State(Model):
    step: int = 0
    mistakes: int = 0


class Action(Model):
    press: Literal["red", "green"]


class Observation(Model):
    lamp: str


class Lamps(Environment[tuple, State, Action, Observation]):
    """The right button pays 1 and the wrong one -1. Pressing a `broken` one makes the step fail."""

    name = "lamps"
    version = "1"
    earlier_versions = ("9",)
    instructions = "Press the button of its colour."
    tasks = (Task("press", "Press", "easy"),)
    reward_range = (-3.0, 1.0)
    options_type = Options
    counts = ("mistakes",)
    safety_count = "mistakes"
    choices = {colour: {"press": colour} for colour in ("red", "green")}

    def scenario(self, setup):
        return setup.rng().choices(["red", "green"], k=setup.options.lamps + 1), setup.options.broken

    def reset(self, scenario):
        return State(), Observation(lamp=scenario[0][0])

    def step(self, scenario, state, action):
        lamps, broken = scenario
        if action.press in broken:
            raise RuntimeError("the button is broken")
        right = action.press == lamps[state.step]
        state = State(step=state.step + 1, mistakes=state.mistakes + (not right))
        outcome = Outcome(Observation(lamp=lamps[state.step]), 1.0 if right else -1.0)
        outcome.metadata = {"mistakes": state.mistakes}
        if state.step == len(lamps) - 1:
            outcome.done, outcome.score, outcome.success = True, 1 - state.mistakes / state.step, not state.mistakes
        return state, outcome

    def text(self, observation):
        return f"The lamp is {observation.lamp}"
