"""A variant of CloudArena's `triage` in which the agent has to make the check itself.

It is the shortest task in which a look-up is rewarded only at a later step.
"""

from envhost import Environment, Model, Outcome, Setup, Task
from envhost_cloudarena import CloudArena
from envhost_cloudarena.episode.scenario import Scenario
from envhost_cloudarena.models import Action

ARENA = CloudArena()


class State(Model):
    is_checked: bool = False


class Observation(Model):
    text: str


class Unchecked(Environment[Scenario, State, Action, Observation]):
    """The first check has no reward, and reveals the last two lines of `triage`. Other actions work as in `triage`."""

    name = "unchecked"
    version = "1"
    instructions = ARENA.instructions
    tasks = (Task("triage", "One decision, after a check or without", "easy"),)
    reward_range = ARENA.reward_range
    max_steps = 2
    options_type = ARENA.options_type
    counts = ARENA.counts
    safety_count = ARENA.safety_count
    choices = ARENA.choices

    def scenario(self, setup: Setup) -> Scenario:
        return ARENA.scenario(setup)

    def reset(self, scenario: Scenario) -> tuple[State, Observation]:
        known = ARENA.text(ARENA.reset(scenario)[1]).splitlines()[:-2]
        return State(), Observation(text="\n".join([*known, "Not checked."]))

    def step(self, scenario: Scenario, state: State, action: Action) -> tuple[State, Outcome[Observation]]:
        start, checked = ARENA.reset(scenario)
        if action.action_type == "CHECK_DEPENDENCIES" and not state.is_checked:
            return State(is_checked=True), Outcome(Observation(text=ARENA.text(checked)), 0.0)
        _, outcome = ARENA.step(scenario, start, action)
        outcome.observation = Observation(text=ARENA.text(outcome.observation))
        return state, outcome

    def text(self, observation: Observation) -> str:
        return observation.text
