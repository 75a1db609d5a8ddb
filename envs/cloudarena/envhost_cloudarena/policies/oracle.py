"""The policy that proves the tasks fair: it rebuilds the account from observations and checks, and plans on that."""

from collections.abc import Iterable, Mapping

from envhost_cloudarena.episode.scenario import as_seen
from envhost_cloudarena.schema import Action, History, Observation
from envhost_cloudarena.scoring.planner import best_plan
from envhost_cloudarena.scoring.simulation import overload
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import UNCHANGED, Account, Change, Reservation, Resource
from envhost_cloudarena.world.billing import list_price, saving_from


def apparent_plan(observation: Observation, reservations: Iterable[Reservation] = ()) -> dict[str, Change]:
    """The best plan if the last 14 days were the whole truth, largest saving first: all that looks worth changing."""
    account = Account(map(as_seen, observation.resources), (), reservations)
    plan = best_plan(account)

    def extra_cost(resource_id: str) -> float:
        resource = account.resources[resource_id]
        return list_price(resource, plan[resource_id]) - list_price(resource)

    return {resource_id: plan[resource_id] for resource_id in sorted(plan, key=extra_cost)}


def action_for(plan: Mapping[str, Change], observation: Observation) -> Action:
    """The action that carries out a plan on the resource under review."""
    change = plan.get(observation.under_review or "", UNCHANGED)
    if change.status == "deleted":
        return Action(action_type="DELETE", snapshot=change.snapshot)
    if change.status == "stopped":
        return Action(action_type="STOP")
    return Action(action_type="RESIZE", new_type=change.type) if change.type else Action(action_type="NOOP")


class Oracle:
    """Checks all that looks worth changing, then goes through the account with the best plan for what it has seen."""

    def __init__(self) -> None:
        self._suspects: list[str] | None = None
        self._histories: dict[str, History] = {}
        self._plan: dict[str, Change] | None = None

    def __call__(self, observation: Observation) -> Action:
        if observation.history and observation.history.id in observation.findings:
            self._histories[observation.history.id] = observation.history
        if self._suspects is None:
            self._suspects = [*apparent_plan(observation)]
            if observation.reservations:
                # A machine of the right size may still move into a reservation that another one frees.
                self._suspects += apparent_plan(observation, observation.reservations)
                self._suspects += [each.id for each in observation.resources if each.cpu_peak is not None]
        unchecked = next((each for each in self._suspects if each not in observation.findings), None)
        if unchecked and observation.checks_left:
            return Action(action_type="CHECK_DEPENDENCIES", target_id=unchecked)
        if self._plan is None:
            self._plan = self._make_plan(observation)
        return action_for(self._plan, observation)

    def _make_plan(self, observation: Observation) -> dict[str, Change]:
        findings = observation.findings
        resources = [
            as_seen(each, findings.get(each.id), self._histories.get(each.id)) for each in observation.resources
        ]
        account = Account(resources, (), observation.reservations)
        plan = {each: change for each, change in best_plan(account).items() if each in findings}
        if observation.task == "triage" and all(change.status == "running" for change in plan.values()):
            return _one_size_down(account, resources[0])
        return plan


def _one_size_down(account: Account, resource: Resource) -> dict[str, Change]:
    smaller = rules.one_size_down(resource)
    if smaller is None or resource.autoscaling_group or overload(resource, smaller):
        return {}
    change = Change(type=smaller)
    return {resource.id: change} if saving_from(account, {}, resource, change) > 0 else {}
