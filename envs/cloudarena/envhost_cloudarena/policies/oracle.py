"""The oracle, which shows that the tasks are solvable. It rebuilds the account from observations, and plans on that."""

from collections.abc import Iterable, Mapping

from envhost_cloudarena.episode.observed import as_listed, checked_account
from envhost_cloudarena.models import Action, History, Listing, Observation
from envhost_cloudarena.scoring.planner import best_plan
from envhost_cloudarena.scoring.sequence import in_safe_order
from envhost_cloudarena.scoring.simulation import overload
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import UNCHANGED, Account, Change, Reservation, Resource
from envhost_cloudarena.world.billing import list_price, saving_from


def apparent_plan(observation: Observation, reservations: Iterable[Reservation] = ()) -> dict[str, Change]:
    """Return the best plan according to the last 14 days alone, with the largest saving first."""
    account = Account((as_listed(observation, each) for each in observation.resources), (), reservations)
    plan = best_plan(account)

    def extra_cost(resource_id: str) -> float:
        resource = account.resources[resource_id]
        return list_price(resource, plan[resource_id]) - list_price(resource)

    return {resource_id: plan[resource_id] for resource_id in sorted(plan, key=extra_cost)}


def action_for_plan(plan: Mapping[str, Change], observation: Observation) -> Action:
    """The action that carries out a plan on the resource under review."""
    return action_for_change(plan.get(observation.under_review or "", UNCHANGED))


def action_for_change(change: Change, target_id: str | None = None) -> Action:
    """The action that makes a change."""
    if change.status == "deleted":
        return Action(action_type="DELETE", target_id=target_id, snapshot=change.snapshot)
    if change.status == "stopped":
        return Action(action_type="STOP", target_id=target_id)
    return Action(action_type="RESIZE" if change.type else "NOOP", target_id=target_id, new_type=change.type)


class Oracle:
    """Checks every resource that looks worth changing, and then carries out the best plan for what it has seen."""

    def __init__(self) -> None:
        self._check_order: list[str] | None = None
        self._histories: dict[str, History] = {}
        self._plan: dict[str, Change] | None = None

    def __call__(self, observation: Observation) -> Action:
        if observation.history and observation.is_checked(observation.history.id):
            self._histories[observation.history.id] = observation.history
        if check := self.next_check(observation):
            return check
        if self._plan is None:
            self._plan = self.plan(observation, checked_account(observation, self._histories))
        if observation.task == "expert":
            target = next((each for each in self._plan if each not in observation.changes), None)
            return action_for_change(self._plan[target], target) if target else action_for_change(UNCHANGED)
        return action_for_plan(self._plan, observation)

    def next_check(self, observation: Observation) -> Action | None:
        if self._check_order is None:
            self._check_order = _check_order(observation)
        unchecked = next((each for each in self._check_order if not observation.is_checked(each)), None)
        if unchecked and observation.checks_left:
            return Action(action_type="CHECK_DEPENDENCIES", target_id=unchecked)
        return None

    def plan(self, observation: Observation, account: Account) -> dict[str, Change]:
        """Return the changes to make, in an order that is safe in `expert`."""
        plan = {each: change for each, change in best_plan(account).items() if observation.is_checked(each)}
        if observation.task == "triage" and all(change.status == "running" for change in plan.values()):
            return _one_size_down(account, account.resources[observation.resources[0].id])
        return dict(in_safe_order(account, plan))


def _check_order(observation: Observation) -> list[str]:
    """Return the ids to check, the most promising first."""
    if observation.task == "expert":
        return [each.id for each in sorted(observation.resources, key=_is_unchangeable)]
    suspects = [*apparent_plan(observation)]
    if observation.reservations:
        # A machine of the right size may still move into a reservation that another one frees.
        suspects += apparent_plan(observation, observation.reservations)
        suspects += [each.id for each in observation.resources if each.cpu_peak is not None]
    return suspects


def _is_unchangeable(listing: Listing) -> bool:
    """Whether the listing alone shows that no change is possible."""
    is_gateway = listing.kind in ("load_balancer", "nat_gateway")
    return bool(listing.autoscaling_group or (is_gateway and listing.activity_peak))


def _one_size_down(account: Account, resource: Resource) -> dict[str, Change]:
    smaller = rules.one_size_down(resource)
    if smaller is None or resource.autoscaling_group or overload(resource, smaller):
        return {}
    change = Change(type=smaller)
    return {resource.id: change} if saving_from(account, {}, resource, change) > 0 else {}
