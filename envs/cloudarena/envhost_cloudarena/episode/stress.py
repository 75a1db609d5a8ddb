"""The `stress` grader, which simulates the final account under many random futures instead of repeating its history."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import fmean, quantiles

from envhost import Ending, LongGrader, Verdict
from envhost_cloudarena.episode.review import best_saving
from envhost_cloudarena.episode.scenario import Scenario
from envhost_cloudarena.models import State
from envhost_cloudarena.scoring.clusters import shortage
from envhost_cloudarena.scoring.sequence import rolled_back
from envhost_cloudarena.scoring.simulation import Incident, incident, overload, saving, score
from envhost_cloudarena.world.account import HISTORY_DAYS, Account, Changes, Resource, Usage

MAX_FUTURES = 1000
MIN_FUTURES = 100
RESOURCE_FUTURES = 20_000
"""Limits the number of futures times the number of resources, so that large accounts do not take much longer."""
ACCOUNT_GROWTH = 0.05
RESOURCE_GROWTH = 0.05
"""Standard deviations of the logarithm of growth: one draw for the whole account, and one for each resource."""


def grade(ending: Ending) -> Verdict:
    """Return the mean score over the futures. An incident from the episode counts in all of them, even if reversed."""
    scenario: Scenario = ending.scenario
    state: State = ending.state
    account, changes = scenario.account, state.changes
    rng = Random(repr(scenario.ids))
    best = best_saving(scenario)
    count = max(MIN_FUTURES, min(MAX_FUTURES, RESOURCE_FUTURES // len(scenario.ids)))
    certain = {each: harm for each in changes if (harm := incident(account, account.resources[each], changes[each]))}
    resized = {each: change.type for each, change in changes.items() if change.type and change.status == "running"}
    removals = {each: harm for each, harm in certain.items() if each not in resized}
    savings, scores, outages = [], [], 0
    failures = dict.fromkeys(changes, 0)
    moving = {*changes, *account.cluster_of}
    for _ in range(count):
        trend = rng.lognormvariate(0, ACCOUNT_GROWTH)
        future = {
            each.id: _future(each, rng, trend) if each.id in moving else each for each in account.resources.values()
        }
        grown = Account(future.values(), (), account.reservations, account.clusters)
        incidents = _shortages(grown, changes) | removals
        incidents |= {
            each: harm
            for each, type in resized.items()
            if (harm := overload(future[each], type, each in account.cluster_of))
        }
        outages += any(each.harm != "data_loss" for each in incidents.values())
        for resource_id in incidents:
            failures[resource_id] += 1
        incidents |= state.incidents
        savings.append(saving(grown, changes, rolled_back(grown, changes, incidents)))
        scores.append(score(account, savings[-1], best, incidents.values()))
    cuts = quantiles(savings, n=20, method="inclusive")
    spread = {"mean": fmean(savings), "p5": cuts[0], "p50": cuts[9], "p95": cuts[18]}
    return Verdict(
        fmean(scores),
        {
            "futures": count,
            "outage_probability": outages / count,
            "saving_usd": {name: round(usd, 2) for name, usd in spread.items()},
            "best_saving_usd": round(best, 2),
            "harm_probability": {each: times / count for each, times in failures.items() if times},
        },
    )


def _shortages(account: Account, changes: Changes) -> dict[str, Incident]:
    """Return one outage for each changed cluster that lacks capacity, assigned to its first changed member."""
    found = {}
    for cluster in account.clusters:
        changed = [each for each in changes if each in cluster.members]
        if changed and (harm := shortage(account, changes, cluster)):
            found[changed[0]] = harm
    return found


def _future(resource: Resource, rng: Random, trend: float) -> Resource:
    """Resample 90 days from the resource's history, and scale them. Memory scales by the square root of the growth."""
    growth = trend * rng.lognormvariate(0, RESOURCE_GROWTH)
    picks = [rng.random() for _ in range(HISTORY_DAYS)]

    def draw(days: Sequence[float], factor: float) -> list[float]:
        return [days[int(pick * len(days))] * factor for pick in picks] if days else []

    usage, failover = resource.usage, resource.failover
    return replace(
        resource,
        usage=Usage(
            cpu_mean=draw(usage.cpu_mean, growth),
            cpu_peak=draw(usage.cpu_peak, growth),
            memory_peak=draw(usage.memory_peak, growth**0.5),
            activity=draw(usage.activity, growth),
        ),
        failover=failover and (failover[0] * growth, failover[1] * growth**0.5),
    )


STRESS = LongGrader(
    grade,
    version="1",
    deadline_s=120,
    description="The final account under many futures: mean score, chance of an outage and spread of the saving.",
)
