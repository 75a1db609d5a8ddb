"""The statistics of a report. The unit is a scenario, because the samples of one scenario are not independent."""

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
    """Group the episodes by task and seed, leaving out those that failed in an outage."""
    scenarios = defaultdict(list)
    for played in episodes:
        if played.status != "failed":
            scenarios[played.task, played.seed].append(played)
    return dict(scenarios)


def mean_of(samples: Iterable[Played], field: str) -> float:
    return statistics.fmean(getattr(played, field) for played in samples)


def t_quantile(freedom: int) -> float:
    """Return the 97.5th percentile of Student's t, from a table or from its expansion around the normal."""
    if freedom <= len(_T_FEW):
        return _T_FEW[freedom - 1]
    terms = [(_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96]
    terms.append((3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384)
    return _Z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def interval(values: Sequence[float], bounds: Interval | None = None) -> Interval | None:
    """Return the 95% t interval of the mean, clipped to `bounds`.

    If all values are equal, the t interval would have no width. In that case, this finds the largest share of other
    outcomes that a sample of this size could have missed, and assumes that they lie at either bound.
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
    """Return the unbiased estimate of pass@k, from the scenarios that have at least `k` samples."""
    chances = [
        1 - math.comb(sum(not played.success for played in samples), k) / math.comb(len(samples), k)
        for samples in scenarios
        if len(samples) >= k
    ]
    return statistics.fmean(chances) if chances else None
