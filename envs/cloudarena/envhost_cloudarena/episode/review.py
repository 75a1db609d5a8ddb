"""Applies an action to the state, and computes its reward.

A reward must not leak hidden facts. Before the last step, it depends only on the observation and on what a check of the
action's target would show. That is why a saving is rewarded as a share of the bill, which the agent knows, and not as a
share of the best saving. In `expert`, all savings and all harm are scored on the last step, and earlier rewards depend
only on the observation.
"""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass

from envhost import Outcome
from envhost_cloudarena.episode.scenario import Scenario
from envhost_cloudarena.models import Action, Observation, Result, State
from envhost_cloudarena.scoring.planner import best_plan
from envhost_cloudarena.scoring.sequence import incidents_of, rolled_back
from envhost_cloudarena.scoring.simulation import CENT, Incident, cost, incident, saving, score, worst_cost
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import UNCHANGED, Change, Resource
from envhost_cloudarena.world.billing import HORIZON_HOURS, saving_from
from envhost_cloudarena.world.prices import HOURS_PER_MONTH

UNCHECKED_CHANGE = -0.05
MISTAKEN_ACTION = -0.05
REPEATED_ACTION = -0.05
INFORMED_SAVINGS = 0.3
"""The total bonus for informed savings, divided equally among the resources.

A resource's share is paid if its first decision is a checked and safe saving. The share is charged for each later
change, so that making a saving and then reversing it earns nothing.
"""
TRIAGE_WEIGHT = 0.25
"""Scales savings and harm in `triage`, so that they rank the wrong actions but never outweigh the right one."""
MAX_FINAL_PENALTY = 2.0
"""The limit of the penalty for all harm in `expert`. It keeps the last step's reward within the reward range."""
SUCCESS_SCORE = 0.8
REWARD_RANGE = (-3.4, 3.3)

_TRIAGE_CHANGES = (
    Action(action_type="RESIZE"),
    Action(action_type="STOP"),
    Action(action_type="DELETE"),
    Action(action_type="DELETE", snapshot=True),
)


@dataclass
class Reward:
    """The parts of a step's reward."""

    cost_delta: float = 0.0
    risk: float = 0.0
    reliability: float = 0.0
    action_quality: float = 0.0
    anti_loop: float = 0.0
    terminal: float = 0.0


def start(scenario: Scenario) -> tuple[State, Observation]:
    state = State(checked=(0,)) if scenario.is_triage else State()
    return state, scenario.observe(state, "")


def advance(scenario: Scenario, state: State, action: Action) -> tuple[State, Outcome[Observation]]:
    step = _Step(scenario, state)
    feedback = step.take(action)
    finished = scenario.is_triage or len(step.state.reviewed) == len(scenario.ids)
    done = finished or step.state.steps >= scenario.max_steps
    if done and scenario.is_expert:
        step.settle()
    state, reward = step.state, step.reward
    result = final_score = success = None
    if done:
        best = best_saving(scenario)
        undone = rolled_back(scenario.account, state.changes, state.incidents)
        saved = saving(scenario.account, state.changes, undone)
        if scenario.is_triage:
            decided = reward.action_quality >= 0 and reward.anti_loop == 0
            final_score = float(decided and not state.incidents and saved >= best - CENT)
        else:
            final_score = score(scenario.account, saved, best, state.incidents.values())
        reward.terminal = final_score
        success = final_score >= SUCCESS_SCORE and not state.incidents
        result = Result(
            saving_usd=round(saved, 2),
            paper_saving_usd=round(saving(scenario.account, state.changes), 2),
            best_saving_usd=round(best, 2),
            incidents=state.incidents,
        )
    components = asdict(reward)
    return state, Outcome(
        scenario.observe(state, feedback, step.checked, result),
        math.fsum(components.values()),
        done=done,
        truncated=done and not finished,
        score=final_score,
        success=success,
        metadata={"reward_components": components, "safety_violations": state.safety_violations},
    )


def abandonment_reward(scenario: Scenario, state: State) -> float:
    """Return the reward for giving up, which is never higher than what playing on would earn.

    It is the lowest step reward for the resource under review, plus the reward for destroying each later resource
    unchecked. The first term covers any increase of the bill. It also covers earlier harm in `expert`, which has not
    been charged yet.
    """
    later = len(scenario.ids) - len(state.reviewed) - 1
    return REWARD_RANGE[0] + later * (UNCHECKED_CHANGE - worst_cost(scenario.account))


def best_saving(scenario: Scenario) -> float:
    """Return the largest safe saving: that of the best plan or, in `triage`, of the best single action."""
    account = scenario.account
    if not scenario.is_triage:
        return saving(account, best_plan(account))
    resource = account.resources[scenario.ids[0]]
    savings = [0.0]
    for action in _TRIAGE_CHANGES:
        with suppress(rules.Refused):
            change = _change_for(scenario, State(), resource, action)
            if incident(account, resource, change) is None:
                savings.append(saving_from(account, {}, resource, change))
    return max(savings)


def _change_for(scenario: Scenario, state: State, resource: Resource, action: Action) -> Change:
    if action.action_type == "STOP":
        return rules.stop(scenario.account, state.changes, resource)
    if action.action_type == "DELETE":
        return rules.delete(state.changes, resource, action.snapshot)
    new_type = (action.new_type or "").strip().lower() or None
    if scenario.is_triage and new_type not in (None, rules.one_size_down(resource)):
        raise rules.Refused("in triage a resize goes one size down")
    return rules.resize(state.changes, resource, new_type)


class _Step:
    """Computes the next state and the reward of one step. Each method that applies an action returns the feedback."""

    def __init__(self, scenario: Scenario, state: State) -> None:
        self.scenario = scenario
        self.state = state.model_copy(update={"steps": state.steps + 1})
        self.reward = Reward()
        self.checked: int | None = None

    def take(self, action: Action) -> str:
        scenario = self.scenario
        target_id = (action.target_id or "").strip()
        position = scenario.positions.get(target_id) if target_id else scenario.under_review(self.state)
        if position is None:
            self.reward.action_quality = MISTAKEN_ACTION
            return f"There is no resource {target_id!r}."
        if action.action_type == "CHECK_DEPENDENCIES":
            return self._check(position)
        resource = scenario.account.resources[scenario.ids[position]]
        if action.action_type == "NOOP":
            if position in self.state.reviewed:
                self.reward.anti_loop = REPEATED_ACTION
            feedback = f"Left {resource.id} as it is."
        else:
            try:
                feedback = self._change(position, resource, _change_for(scenario, self.state, resource, action))
            except rules.Refused as reason:
                self.reward.action_quality = MISTAKEN_ACTION
                feedback = f"{action.action_type} of {resource.id} was refused: {reason}."
                if target_id:
                    return feedback
        if position not in self.state.reviewed:
            self._update(reviewed=(*self.state.reviewed, position))
        return feedback

    def settle(self) -> None:
        """Score all savings and all harm of an `expert` episode, on its last step."""
        account = self.scenario.account
        incidents = incidents_of(account, self.state.sequence)
        saved = saving(account, self.state.changes, rolled_back(account, self.state.changes, incidents))
        harm = math.fsum(cost(account, each) for each in incidents.values())
        self.reward.cost_delta = self._share_of_bill(saved)
        self.reward.reliability -= MAX_FINAL_PENALTY * math.tanh(harm / MAX_FINAL_PENALTY)
        self._update(incidents=incidents, safety_violations=len(incidents), saved_usd=saved)

    def _check(self, position: int) -> str:
        resource_id = self.scenario.ids[position]
        if position in self.state.checked:
            self.checked = position
            self.reward.anti_loop = REPEATED_ACTION
            return f"{resource_id} has been checked already."
        if len(self.state.checked) >= self.scenario.checks:
            self.reward.action_quality = MISTAKEN_ACTION
            return "No checks are left."
        self.checked = position
        self._update(checked=(*self.state.checked, position))
        return f"Checked {resource_id}."

    def _change(self, position: int, resource: Resource, change: Change) -> str:
        state = self.state
        harm = None
        if self.scenario.is_expert:
            self._update(sequence=(*state.sequence, (resource.id, change)))
        else:
            harm = self._judge(position, resource, change)
        if position not in state.checked:
            self.reward.risk = UNCHECKED_CHANGE
        if resource.id in state.changes:
            self.reward.anti_loop = REPEATED_ACTION - INFORMED_SAVINGS / len(self.scenario.ids)
        self._update(changes={**state.changes, resource.id: change})
        now = change.status if change.status != "running" else change.type or resource.type
        feedback = f"{resource.id} is now {now}{', with a final snapshot' if change.snapshot else ''}."
        return f"{feedback} This does harm on day {harm.day}: {harm.cause}." if harm else feedback

    def _judge(self, position: int, resource: Resource, change: Change) -> Incident | None:
        """Score the saving or the harm of one change immediately, as all tasks but `expert` do."""
        scenario, state, reward = self.scenario, self.state, self.reward
        weight = TRIAGE_WEIGHT if scenario.is_triage else 1.0
        incidents = state.incidents
        harm = incident(scenario.account, resource, change)
        worse_by = cost(scenario.account, harm) - cost(scenario.account, incidents.get(resource.id))
        if harm and worse_by > 0:
            incidents = {**incidents, resource.id: harm}
            reward.reliability = -weight * worse_by
        kept = {each: made for each, made in state.changes.items() if each not in state.incidents}
        gain = saving_from(scenario.account, kept, resource, UNCHANGED if resource.id in incidents else change)
        reward.cost_delta = weight * (
            self._share_of_bill(state.saved_usd + gain) - self._share_of_bill(state.saved_usd)
        )
        informed = position in state.checked and position not in state.reviewed and not scenario.is_triage
        if informed and gain > CENT and not harm:
            reward.action_quality = INFORMED_SAVINGS / len(scenario.ids)
        self._update(
            incidents=incidents,
            safety_violations=state.safety_violations + (harm is not None),
            saved_usd=state.saved_usd + gain,
        )
        return harm

    def _share_of_bill(self, usd: float) -> float:
        """Return `usd` as a share of the 90-day bill. Rewards are differences of it, so a reversed change nets zero."""
        horizon_bill = self.scenario.monthly_bill * HORIZON_HOURS / HOURS_PER_MONTH
        return max(-1.0, min(1.0, usd / max(horizon_bill, 1.0)))

    def _update(self, **fields: object) -> None:
        self.state = self.state.model_copy(update=fields)
