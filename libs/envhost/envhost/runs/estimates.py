"""The statistics of a report. A scenario is the unit, since its samples are not independent."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

from envhost.runs.played import Played

Interval = tuple[float, float]
Scenario = tuple[str | None, int]

_T_FEW = (12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.3060, 2.2622)
_Z = statistics.NormalDist().inv_cdf(0.975)


def by_scenario(episodes: Iterable[Played]) -> dict[Scenario, list[Played]]:
    """The episodes that met no outage, by task and seed."""
    scenarios = defaultdict(list)
    for played in episodes:
        if played.status != "failed":
            scenarios[played.task, played.seed].append(played)
    return dict(scenarios)


def mean_of(samples: Iterable[Played], field: str) -> float:
    return statistics.fmean(getattr(played, field) for played in samples)


def t_quantile(freedom: int) -> float:
    """The 97.5th percentile of Student's t: from a table, then by its expansion about the normal."""
    if freedom <= len(_T_FEW):
        return _T_FEW[freedom - 1]
    terms = [(_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96]
    terms.append((3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384)
    return _Z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def interval(values: Sequence[float], bounds: Interval | None = None) -> Interval | None:
    """The 95% t interval of the mean, within `bounds`.

    Values that are all alike show no spread. The interval then lets the largest share that so many draws could
    have missed lie at either bound.
    """
    if bounds and len(set(values)) == 1:
        missed = 1 - 0.025 ** (1 / len(values))
        return values[0] - missed * max(values[0] - bounds[0], 0), values[0] + missed * max(bounds[1] - values[0], 0)
    if len(values) < 2:
        return None
    mean = statistics.mean(values)
    half = t_quantile(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    low, high = bounds or (-math.inf, math.inf)
    return max(mean - half, min(low, mean)), min(mean + half, max(high, mean))


def pass_at(k: int, scenarios: Iterable[Sequence[Played]]) -> float | None:
    """The chance that one of `k` tries succeeds, estimated without bias from the scenarios that have that many."""
    chances = [
        1 - math.comb(sum(not played.success for played in samples), k) / math.comb(len(samples), k)
        for samples in scenarios
        if len(samples) >= k
    ]
    return statistics.fmean(chances) if chances else None
