"""Compares two evaluations on the scenarios that both scored. Pairing removes the variance between scenarios."""

import json
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from envhost.calls.failures import describe_adjustment
from envhost.client.records import Run
from envhost.runs.estimates import Interval, by_scenario, interval, mean_of
from envhost.runs.evaluation import EvaluationError
from envhost.runs.report import Report, has_scores

_MAX_VALUE_CHARS = 200
_LARGEST_FIGURE = 1e150
"""The square of a larger number could overflow."""


class Comparison(BaseModel):
    """A paired comparison of two evaluations. Each difference is the second run's figure minus the first run's.

    `better`, `same` and `worse` count scenarios. A crashed episode counts as a loss, and a failed episode is left out.
    `crashed` and `failed` each contain the first run's count and the second run's. `warnings` list the episodes that
    either run lost or did not play, and anything else that may distort its score.
    """

    first: str
    second: str
    pairs: int
    unpaired: int
    score_difference: float
    ci95: Interval | None
    reward_difference: float
    reward_ci95: Interval | None
    better: int
    same: int
    worse: int
    crashed: tuple[int, int] = (0, 0)
    failed: tuple[int, int] = (0, 0)
    degraded: bool = False
    """Whether more than a tenth of either run's episodes crashed or failed."""
    verdict: str = ""
    """A sentence that says whether the score's interval excludes 0."""
    warnings: list[str] = []


def compare(first: Report, second: Report) -> Comparison:
    """Compare two evaluations, pairing their episodes by task and seed.

    The runs must have the same data, split and options. They must also have the same version of the environment, unless
    one run's version lists the other's in `earlier_versions`.
    """
    is_upgrade = first.env_version in second.earlier_versions or second.env_version in first.earlier_versions
    for name, one, other in [
        ("environment", first.env, second.env),
        ("environment version", first.env_version, first.env_version if is_upgrade else second.env_version),
        ("split", first.settings.split, second.settings.split),
        ("options", first.settings.options, second.settings.options),
    ]:
        if one != other:
            raise EvaluationError(f"the runs differ in {name} ({one!r:.80}, {other!r:.80}), so no seed is shared")
    for task in first.settings.datasets.keys() & second.settings.datasets.keys():
        if first.settings.datasets[task] != second.settings.datasets[task]:
            raise EvaluationError(f"the runs had different data sets for the task {task}, so no seed is shared")
    before, after = by_scenario(first.results), by_scenario(second.results)
    shared = [scenario for scenario in before if scenario in after]
    if not shared:
        raise EvaluationError("the runs scored no task and seed in common; give both the same --task and --seed")
    if not all(has_scores(before[each] + after[each]) for each in shared):
        raise EvaluationError(f"{first.env} gives no scores to compare; each report has the mean reward")
    figures = (figure for each in (*first.results, *second.results) for figure in (each.score, each.reward))
    if any(abs(figure or 0.0) > _LARGEST_FIGURE for figure in figures):
        raise EvaluationError(f"an episode has a score or a reward beyond {_LARGEST_FIGURE:g}, too large to compare")
    scores, rewards = (
        [mean_of(after[each], name) - mean_of(before[each], name) for each in shared] for name in ("score", "reward")
    )
    ci95 = interval(scores, (-1.0, 1.0))
    return Comparison(
        first=first.run_id,
        second=second.run_id,
        pairs=len(shared),
        unpaired=len(before.keys() ^ after.keys()),
        score_difference=statistics.mean(scores),
        ci95=ci95,
        reward_difference=statistics.mean(rewards),
        reward_ci95=interval(rewards),
        better=sum(each > 0 for each in scores),
        same=scores.count(0),
        worse=sum(each < 0 for each in scores),
        crashed=(first.crashed, second.crashed),
        failed=(first.failed, second.failed),
        degraded=first.lost_many or second.lost_many,
        verdict=_verdict(first.run_id, second.run_id, ci95),
        warnings=[*_warnings(first), *_warnings(second), *_version_warning(first, second)],
    )


def compare_each(
    first: Mapping[str, Report], second: Mapping[str, Report]
) -> tuple[dict[str, Comparison], dict[str, str]]:
    """Compare two runs in each of their environments.

    Returns:
        The comparisons by environment, and the reason for each environment that could not be compared.
    """
    found, left_out = {}, {}
    for env in {**first, **second}:
        try:
            if env not in first or env not in second:
                raise EvaluationError("only one of the runs played it")
            found[env] = compare(first[env], second[env])
        except EvaluationError as error:
            left_out[env] = error.message
    if not found:
        raise EvaluationError("; ".join(f"{env}: {reason}" for env, reason in left_out.items()))
    return found, left_out


def differences(first: Run, second: Run) -> list[str]:
    """Return a sentence for each way in which two runs, of any kind, differ in what they played."""
    one, other = _played(first), _played(second)
    if first.env != second.env:
        one = {"environments": first.env}  # Any other difference follows from this one.
    return [
        f"The {name} differ: {first.run_id} has {_short(value)}, and {second.run_id} has {_short(other[name])}."
        for name, value in one.items()
        if None not in (value, other[name]) and value != other[name]
    ]


def _played(run: Run) -> dict[str, Any]:
    """Return what a run played. A value is None if the run's record does not state it."""
    settings, by_task = run.settings, run.summary.get("by_task")
    tasks = [*by_task] if isinstance(by_task, dict) else settings.get("tasks") or settings.get("task") or None
    return {
        "environments": run.env,
        "versions": run.summary.get("env_version"),
        "tasks": ", ".join(sorted(map(str, tasks))) if isinstance(tasks, list) else tasks,
        "splits": settings.get("split"),
        "options": settings.get("options"),
    }


def _short(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) if value else "none"
    return text if len(text) <= _MAX_VALUE_CHARS else f"{text[:_MAX_VALUE_CHARS]}…"


def _verdict(first: str, second: str, ci95: Interval | None) -> str:
    if ci95 is None or ci95[0] <= 0 <= ci95[1]:
        return "These episodes do not tell the scores apart."
    return f"{second} scores {'higher' if ci95[0] > 0 else 'lower'} than {first}: the interval leaves out 0."


def _version_warning(first: Report, second: Report) -> Iterator[str]:
    if first.env_version != second.env_version:
        yield (
            f"The runs are on versions {first.env_version} and {second.env_version} of {first.env}, "
            "so a part of the difference may come from what changed between them."
        )


def _warnings(run: Report) -> Iterator[str]:
    share = f"of the {run.episodes} episodes of {run.run_id}"
    if run.crashed:
        yield f"{run.crashed} {share} crashed, and count with the lowest score."
    if run.failed:
        yield f"{run.failed} {share} failed, and are left out. Resume it, since they may be the harder ones."
    if run.episodes < run.settings.episodes:
        yield f"{run.run_id} {run.status} after {run.episodes} of {run.settings.episodes} episodes."
    if len(run.results) < run.episodes:
        yield f"Only {len(run.results)} {share} are on record, as when a run was deleted while it went on."
    if run.cut_off:
        yield f"{run.cut_off} replies of {run.run_id} were cut off at the token limit; raise --max-tokens."
    if run.shortened:
        yield f"{run.shortened} prompts of {run.run_id} were refused, and sent again without their history."
    for name, instead in run.adjusted.items():
        yield f"The model of {run.run_id} {describe_adjustment(name, instead)}."
