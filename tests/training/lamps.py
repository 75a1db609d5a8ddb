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


class LookOrPress(Model):
    press: Literal["red", "green", "look"]


class Dark(Environment[str, State, LookOrPress, Observation]):
    """One lamp, which is dark until a look. That costs a little, and pays only through the press that follows."""

    name = "dark"
    version = "1"
    instructions = Lamps.instructions
    tasks = Lamps.tasks
    reward_range = (-1.0, 1.0)
    choices = {name: {"press": name} for name in ("red", "green", "look")}

    def scenario(self, setup):
        return ("red", "green")[setup.seed % 2]

    def reset(self, scenario):
        return State(), Observation(lamp="dark")

    def step(self, scenario, state, action):
        if action.press == "look" and not state.step:
            return State(step=1), Outcome(Observation(lamp=scenario), -0.1)
        right = action.press == scenario
        return state, Outcome(Observation(lamp=scenario), 1.0 if right else -1.0, True, False, float(right), right)

    def abandonment_reward(self, scenario, state):
        """No more than random play earns, and yet more than a look."""
        return -0.05

    text = Lamps.text
