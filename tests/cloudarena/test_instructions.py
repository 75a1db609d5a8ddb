"""The instructions never forbid a change that the reward pays for."""

from statistics import fmean

from envhost import play
from envhost_cloudarena.policies.oracle import Oracle
from envhost_cloudarena.world.billing import list_price
from tests.cloudarena.accounts import ENV, SHARED

CLAUSES = {
    "DELETE what is idle and not needed.": lambda case: case.unused and case.change.status == "deleted",
    "If it holds data, STOP an instance": lambda case: case.unused and case.resource.holds_data,
    "RESIZE what is light or idle but needed": lambda case: case.change.type and case.load != "heavy",
    "RESIZE what is heavy only if a cheaper type fits it.": lambda case: case.change.type and case.is_cheaper,
    "A reservation is billed even if unused, so keep it filled.": lambda case: case.fills_a_reservation,
}
"""What each sentence tells an agent to do. It is to leave all else alone."""


class Case:
    def __init__(self, observation, account, id, change):
        finding = observation.findings[id]
        self.resource, self.change, self.load = account.resources[id], change, finding.load
        self.unused = finding.load == "idle" and not any(each.in_use for each in finding.dependents)
        self.is_cheaper = list_price(self.resource, change) < list_price(self.resource)
        self.fills_a_reservation = change.type and self.resource.pool(change.type) in account.reserved


class Obedient(Oracle):
    """Makes only those of the oracle's changes for which these instructions have a sentence."""

    def __init__(self, instructions):
        super().__init__()
        self.clauses = [allows for sentence, allows in CLAUSES.items() if sentence in instructions]

    def plan(self, observation, account):
        plan = super().plan(observation, account)
        cases = {id: Case(observation, account, id, change) for id, change in plan.items()}
        return {id: plan[id] for id, case in cases.items() if any(allows(case) for allows in self.clauses)}


def scores(policy, seeds=range(12)):
    return [play(SHARED, policy(), "hard", split="test", seed=seed).score for seed in seeds]


def test_an_obedient_oracle_loses_nothing_on_hard():
    assert scores(lambda: Obedient(ENV.instructions)) == scores(Oracle)


def test_it_would_lose_if_it_were_told_to_leave_what_is_heavy():
    assert fmean(scores(lambda: Obedient(ENV.instructions.partition("RESIZE what is heavy")[0]))) < 0.97
