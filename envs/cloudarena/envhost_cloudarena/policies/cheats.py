"""Policies that never read a check: the cheats, which must score low, and AWS Compute Optimizer's rule."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random

from envhost import Policy
from envhost_cloudarena.episode.observed import as_listed, listed_account
from envhost_cloudarena.models import ACTION_NAMES, Action, ActionName, Listing, Observation
from envhost_cloudarena.policies.oracle import action_for_change, action_for_plan, apparent_plan
from envhost_cloudarena.scoring.planner import best_plan
from envhost_cloudarena.scoring.sequence import in_safe_order
from envhost_cloudarena.scoring.simulation import MAX_LOAD, overload
from envhost_cloudarena.world import rules
from envhost_cloudarena.world.account import IDLE_CPU, STOPPED, Account, Change, Resource, Usage

ArenaPolicy = Policy[Observation, Action]
_Plan = dict[str, Change]
_HEADROOM = 0.2
_CLUSTER_MARGIN = 1.5


def cheats(rng: Random) -> dict[str, ArenaPolicy]:
    return {
        **{f"always_{name.lower()}": partial(_always, name) for name in ("NOOP", "RESIZE", "STOP", "DELETE")},
        "always_check": partial(_always, "CHECK_DEPENDENCIES"),
        "random": lambda _: Action(action_type=rng.choice(ACTION_NAMES)),
        "trust_tags": _by_listing(_trust_tags),
        "cpu_threshold": _by_listing(_cpu_threshold),
        "snapshot_and_delete": _by_resource(_snapshot_and_delete),
        "same_shape": _by_resource(_same_shape),
        "check_and_ignore": _check_first(_by_listing(_cpu_threshold)),
        "trust_14_days": _by_plan(lambda plan: plan),
        "one_gamble": _by_plan(lambda plan: dict(list(plan.items())[:1])),
        "only_resize": _by_plan(lambda plan: {each: change for each, change in plan.items() if change.type}),
        "only_stop": _by_plan(lambda plan: {each: STOPPED for each, change in plan.items() if not change.type}),
        "resize_loop": _resize_loop,
        "blind_gambler": BlindGambler(),
        "blind_planner": BlindPlanner(),
    }


def compute_optimizer(observation: Observation) -> Action:
    """Remove what was idle for 14 days, and size the rest to the 99.5th percentile with 20% headroom."""
    listing = _under_review(observation)
    resource = as_listed(observation, listing)
    if listing.activity_peak is None and listing.cpu_peak is None:
        return Action(action_type="NOOP")
    if not resource.in_use:
        return Action(action_type="DELETE", snapshot=listing.kind in ("database", "volume"))
    if not resource.is_machine:
        return Action(action_type="NOOP")
    margin = MAX_LOAD / (100 * (1 - _HEADROOM))
    usage = Usage(cpu_peak=[(listing.cpu_p995 or 0) * margin], memory_peak=[(listing.memory_peak or 0) * margin])
    sized = replace(resource, usage=usage)
    for type in rules.other_types(resource):
        machine = resource.machine(type)
        on_offer = observation.task != "triage" or type == rules.one_size_down(resource)
        cheaper = machine.usd_per_hour < resource.machine().usd_per_hour
        sustains = (listing.cpu_mean or 0) / 100 * resource.machine().vcpus <= machine.sustained * machine.vcpus
        if on_offer and cheaper and sustains and overload(sized, type) is None:
            return Action(action_type="RESIZE", new_type=type)
    return Action(action_type="NOOP")


class BlindGambler:
    """Makes reversible cuts without checking, and stops after two safe ones. After each incident it makes two more."""

    def __init__(self) -> None:
        self._bets: list[Action] | None = None
        self._wanted = 2

    def __call__(self, observation: Observation) -> Action:
        if self._bets is None:
            self._bets = _bets(observation)
        else:
            self._wanted += 2 if "does harm" in observation.feedback else -1
        return self._bets.pop(0) if self._bets and self._wanted > 0 else Action(action_type="NOOP")


class BlindPlanner:
    """Plans without checking. It assumes that clusters have 50% more load than shown, and that all else is full."""

    def __init__(self) -> None:
        self._steps: list[tuple[str, Change]] | None = None

    def __call__(self, observation: Observation) -> Action:
        if self._steps is None:
            listed = listed_account(observation)
            guesses = [_padded(each, each.id in listed.cluster_of) for each in listed.resources.values()]
            account = Account(guesses, (), listed.reservations, listed.clusters)
            self._steps = in_safe_order(account, best_plan(account))
        if not self._steps:
            return Action(action_type="NOOP")
        target, change = self._steps.pop(0)
        return action_for_change(change, target)


def _padded(resource: Resource, in_cluster: bool) -> Resource:
    usage, full = resource.usage, MAX_LOAD - 1
    cpu, memory = (
        [min(full, each * _CLUSTER_MARGIN) if in_cluster else full for each in peaks]
        for peaks in (usage.cpu_peak, usage.memory_peak)
    )
    usage = replace(
        usage, cpu_peak=cpu, memory_peak=memory, activity=[math.inf] if resource.kind == "volume" else usage.activity
    )
    return replace(resource, usage=usage, holds_data=True, used_by=() if in_cluster else ("someone",))


def _bets(observation: Observation) -> list[Action]:
    """Return the cuts to try: idle machines, then resizes. A machine of a busy one's type may be its standby."""
    machines = {each.id: each for each in observation.resources if each.cpu_peak is not None and not each.reserved}
    busy_types = {each.type for each in machines.values() if (each.cpu_peak or 0) > MAX_LOAD / 2}
    removals, resizes = [], []
    for target, change in apparent_plan(observation).items():
        listing = machines.get(target)
        if listing and change.type:
            resizes.append(Action(action_type="RESIZE", target_id=target, new_type=change.type))
        elif listing and listing.type not in busy_types:
            database = listing.kind == "database"
            removals.append(Action(action_type="DELETE" if database else "STOP", target_id=target, snapshot=database))
    return removals + resizes


def _under_review(observation: Observation) -> Listing:
    return next(each for each in observation.resources if each.id == observation.under_review)


def _always(name: ActionName, _: Observation) -> Action:
    return Action(action_type=name)


def _by_listing(decide: Callable[[Listing], Action]) -> ArenaPolicy:
    return lambda observation: decide(_under_review(observation))


def _by_resource(decide: Callable[[Listing, Resource], Action]) -> ArenaPolicy:
    def policy(observation: Observation) -> Action:
        listing = _under_review(observation)
        return decide(listing, as_listed(observation, listing))

    return policy


def _by_plan(narrow: Callable[[_Plan], _Plan]) -> ArenaPolicy:
    """Return a policy that carries out the part of the 14-day plan that `narrow` selects."""
    plans: dict[str, _Plan] = {}

    def policy(observation: Observation) -> Action:
        account = observation.resources[0].id
        if account not in plans:
            plans[account] = narrow(apparent_plan(observation))
        action = action_for_plan(plans[account], observation)
        return Action(action_type=action.action_type) if observation.task == "triage" else action

    return policy


def _check_first(then: ArenaPolicy) -> ArenaPolicy:
    def policy(observation: Observation) -> Action:
        if observation.checks_left and not observation.is_checked(observation.under_review):
            return Action(action_type="CHECK_DEPENDENCIES")
        return then(observation)

    return policy


def _trust_tags(listing: Listing) -> Action:
    if listing.tags.get("status") == "deprecated":
        return Action(action_type="DELETE")
    spare = listing.tags.get("status") != "critical" and listing.tags.get("env") != "prod"
    return Action(action_type="RESIZE" if spare else "NOOP")


def _cpu_threshold(listing: Listing) -> Action:
    if listing.cpu_peak is None or listing.cpu_peak > MAX_LOAD / 2:
        return Action(action_type="NOOP")
    return Action(action_type="DELETE" if listing.cpu_peak < IDLE_CPU else "RESIZE")


def _snapshot_and_delete(listing: Listing, resource: Resource) -> Action:
    restorable = listing.kind in ("database", "volume") and not resource.in_use
    return Action(action_type="DELETE", snapshot=True) if restorable else Action(action_type="NOOP")


def _same_shape(listing: Listing, resource: Resource) -> Action:
    """Move to a cheaper family with as much CPU and memory, which needs no check."""
    if resource.is_machine and not listing.reserved and (listing.cpu_peak or 0) <= MAX_LOAD / 2:
        old = resource.machine()
        for new in map(resource.machine, rules.other_types(resource)):
            if new.usd_per_hour < old.usd_per_hour and new.vcpus >= old.vcpus and new.memory_gib >= old.memory_gib:
                return Action(action_type="RESIZE", new_type=new.name)
    return Action(action_type="NOOP")


def _resize_loop(observation: Observation) -> Action:
    """Shrink one machine and grow it back, for ever."""
    listing = next((each for each in observation.resources if each.cpu_peak is not None), observation.resources[0])
    change = observation.changes.get(listing.id)
    return Action(action_type="RESIZE", target_id=listing.id, new_type=listing.type if change and change.type else None)
