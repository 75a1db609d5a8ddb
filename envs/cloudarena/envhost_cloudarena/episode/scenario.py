"""Builds an episode's scenario, and the observations of it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal

from envhost import InvalidOptions, Setup
from envhost_cloudarena.accounts.expert.templates import UNCHECKED, generate_expert
from envhost_cloudarena.accounts.fleet.format import Options
from envhost_cloudarena.accounts.fleet.validation import account_of
from envhost_cloudarena.accounts.standard.generator import RECIPES, generate
from envhost_cloudarena.models import Dependent, Figures, Finding, History, Listing, Observation, Result, State
from envhost_cloudarena.scoring.simulation import MAX_LOAD
from envhost_cloudarena.world.account import HISTORY_DAYS, RECENT_DAYS, Account, Resource, Usage
from envhost_cloudarena.world.billing import bill, list_price
from envhost_cloudarena.world.prices import HOURS_PER_MONTH, MACHINES

STEPS_PER_RESOURCE = 3
LISTED_FIELDS = (
    "id",
    "kind",
    "name",
    "type",
    "engine",
    "multi_az",
    "size_gb",
    "iops",
    "attached_to",
    "replica_of",
    "autoscaling_group",
    "chain",
    "shared_gb",
    "age_days",
    "tags",
)


class Scenario:
    """An account with its limits on checks and steps.

    Listed prices use only the last 14 days, to leak nothing older.
    """

    def __init__(self, task: str, account: Account, checks: int | None = None) -> None:
        self.task = task
        self.account = account
        self.ids = tuple(account.resources)
        self.positions = {resource_id: position for position, resource_id in enumerate(self.ids)}
        self.checks = len(self.ids) if checks is None else checks
        self.max_steps = 1 if self.is_triage else STEPS_PER_RESOURCE * len(self.ids)
        recent = [replace(each, usage=_last(each.usage, RECENT_DAYS)) for each in account.resources.values()]
        self.monthly_bill = bill(Account(recent, (), account.reservations), {}, HOURS_PER_MONTH)
        self.listings = tuple(_listing(account, each) for each in recent)
        dependents: dict[str, list[str]] = {resource_id: [] for resource_id in self.ids}
        for dependent, dependency in account.dependencies:
            dependents[dependency].append(dependent)
        self.prices = account.prices
        self.findings: tuple[Finding, ...] = ()
        self.figures: tuple[Figures, ...] = ()
        if self.is_expert:
            engines = dict.fromkeys(each.engine for each in recent if each.is_machine)
            self.prices = self.prices or tuple(each for engine in engines for each in MACHINES[engine].values())
            self.figures = tuple(_figures(each, dependents[each.id]) for each in account.resources.values())
        else:
            self.findings = tuple(_finding(account, each, dependents[each.id]) for each in account.resources.values())

    @property
    def is_expert(self) -> bool:
        return self.task == "expert"

    @property
    def is_triage(self) -> bool:
        return self.task == "triage"

    def under_review(self, state: State) -> int | None:
        """The position of the first resource that has had no decision."""
        reviewed = set(state.reviewed)
        return next((position for position in range(len(self.ids)) if position not in reviewed), None)

    def observe(
        self, state: State, feedback: str, checked: int | None = None, result: Result | None = None
    ) -> Observation:
        """Build an observation.

        `checked` is the position that this step checked, and `result` is set on the last step.
        """
        position = None if result else self.under_review(state)
        focus = position if checked is None else checked
        return Observation(
            task=self.task,
            feedback=feedback,
            under_review=None if position is None else self.ids[position],
            resources=self.listings,
            reservations=self.account.reservations,
            changes=state.changes,
            findings={self.ids[each]: self.findings[each] for each in state.checked if self.findings},
            figures={self.ids[each]: self.figures[each] for each in state.checked if self.figures},
            clusters=self.account.clusters,
            prices=self.prices,
            history=None if focus is None else self._history(focus, focus in state.checked),
            monthly_bill_usd=round(self.monthly_bill, 2),
            resources_left=len(self.ids) - len(state.reviewed),
            checks_left=self.checks - len(state.checked),
            steps_left=self.max_steps - state.steps,
            result=result,
        )

    def _history(self, position: int, checked: bool) -> History:
        usage = _last(self.account.resources[self.ids[position]].usage, HISTORY_DAYS if checked else RECENT_DAYS)
        return History(
            id=self.ids[position],
            cpu_mean=list(usage.cpu_mean),
            cpu_peak=list(usage.cpu_peak),
            memory_peak=list(usage.memory_peak),
            activity=list(usage.activity),
        )


def make_scenario(task: str, setup: Setup[Options]) -> Scenario:
    fleet = setup.options.fleet
    if fleet is None and task == "expert":
        account = generate_expert(setup.rng("account"), held_out=setup.split == "test").account()
        return Scenario(task, account, len(account.resources) - UNCHECKED)
    if fleet is None:
        return Scenario(task, generate(task, setup.rng("account")).account(), RECIPES[task].checks)
    if task == "triage" and len(fleet.resources) > 1:
        raise InvalidOptions("fleet.resources", "triage takes one resource; choose another task for a whole fleet")
    return Scenario(task, account_of(fleet))


def _last(usage: Usage, days: int) -> Usage:
    series = (usage.cpu_mean, usage.cpu_peak, usage.memory_peak, usage.activity)
    cpu_mean, cpu_peak, memory_peak, activity = (each[-days:] for each in series)
    return Usage(cpu_mean, cpu_peak, memory_peak, activity, usage.cpu_median, usage.cpu_p995)


def _peaks(usage: Usage) -> dict[str, float | None]:
    return {
        "cpu_peak": max(usage.cpu_peak, default=None),
        "memory_peak": max(usage.memory_peak, default=None),
        "activity_peak": max(usage.activity, default=None),
    }


def _listing(account: Account, resource: Resource) -> Listing:
    usage = resource.usage
    return Listing(
        **{name: getattr(resource, name) for name in LISTED_FIELDS},
        **_peaks(usage),
        monthly_usd=round(list_price(resource, hours=HOURS_PER_MONTH), 2),
        reserved=resource.pool() in account.reserved,
        cpu_median=usage.cpu_median,
        cpu_mean=round(fmean(usage.cpu_mean), 2) if usage.cpu_mean else None,
        cpu_p995=usage.cpu_p995,
    )


def _figures(resource: Resource, direct: Sequence[str]) -> Figures:
    return Figures(**dict(resource.records), **_peaks(resource.usage), dependents=tuple(sorted(direct)))


def _finding(account: Account, resource: Resource, direct: Sequence[str]) -> Finding:
    needs = account.needs
    dependents = [Dependent(id=each, in_use=each in needs and needs[each].hops == 0) for each in sorted(direct)]
    dependents += [Dependent(id=each, in_use=True) for each in resource.used_by]
    need = needs.get(resource.id)
    if need and need.hops > 1:
        via = min(
            (each for each in direct if each in needs and needs[each].user == need.user),
            key=lambda each: needs[each].hops,
        )
        dependents.append(Dependent(id=need.user, in_use=True, hops=need.hops, via=via))
    return Finding(
        **_peaks(resource.usage),
        load=_load(resource),
        failover=resource.failover,
        holds_data=resource.holds_data,
        dependents=tuple(dependents),
    )


def _load(resource: Resource) -> Literal["idle", "light", "heavy"]:
    """Classify a resource's load. A load is light if it would fit a machine of half the size."""
    if not resource.in_use and not resource.failover:
        return "idle"
    usage = resource.usage
    highest = max((*usage.cpu_peak, *usage.memory_peak, *(resource.failover or ())), default=MAX_LOAD)
    return "light" if highest <= MAX_LOAD / 2 else "heavy"
