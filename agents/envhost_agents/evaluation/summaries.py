"""Adds up the episodes of an evaluation into its report."""

import statistics
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from envhost.description import Description
from envhost.runs.estimates import by_scenario, interval, mean_of, pass_at
from envhost.runs.evaluation import Settings
from envhost.runs.played import Played, Usage
from envhost.runs.reasons import count_reasons
from envhost.runs.report import UNNAMED, Compliance, Report, Status, Summary, has_scores, with_task
from envhost_agents.evaluation.progress import Progress


def make_report(
    settings: Settings, env: Description, progress: Progress, status: Status, compliance: Compliance
) -> Report:
    results, under_way, samples = progress.results(), progress.under_way(), settings.samples_of_each()
    chosen = next((played.task for played in results if played.task), UNNAMED)
    results = with_task(results, settings, chosen)
    by_task = {}
    for task in settings.tasks or [chosen]:
        episodes = [played for played in results if (played.task or UNNAMED) == task]
        unended = [usage for index, usage in under_way.items() if settings.slot(index).task in (task, None)]
        by_task[task] = Summary(**summarise(episodes, env, samples, unended))
    report = Report(
        **summarise(results, env, samples, list(under_way.values())),
        run_id=progress.run_id,
        status=status,
        env=env.name,
        env_version=env.version,
        began_on=None if progress.began_on == env.version else progress.began_on,
        earlier_versions=env.earlier_versions,
        envhost_version=_own_version(),
        settings=settings,
        adjusted=progress.adjusted,
        seeds=sorted({played.seed for played in results}),
        compliance=compliance,
        warnings=env.warnings,
        reasons=count_reasons(results, progress.earlier_reasons),
        by_task=by_task,
        results=results,
    )
    if status == "done" and report.lost_many:
        report.status = "degraded"
    return report


def summarise(
    episodes: Sequence[Played], env: Description, samples: int, under_way: Sequence[Usage] = ()
) -> dict[str, Any]:
    """Return the fields of a `Summary` for these episodes."""
    scenarios = list(by_scenario(episodes).values())
    scored = [played for group in scenarios for played in group]
    rewards = [mean_of(group, "reward") for group in scenarios]
    judged = scenarios if has_scores(scored) else []
    floors, successes = ([mean_of(group, name) for group in judged] for name in ("score", "success"))
    uncrashed = ([played for played in group if played.status != "crashed"] for group in judged)
    scores = [mean_of(group, "score") for group in uncrashed if group]
    endings = Counter(played.status for played in episodes)
    usage = {name: sum(getattr(each, name) for each in (*episodes, *under_way)) for name in Usage.model_fields}
    return {
        "episodes": len(episodes),
        "failed": endings["failed"],
        "crashed": endings["crashed"],
        "forfeited": endings["forfeited"],
        "mean_score": _mean(scores),
        "mean_score_floor": _mean(floors),
        "ci95": interval(scores, env.score_range),
        "mean_reward": _mean(rewards),
        "reward_ci95": interval(rewards),
        "success_rate": _mean(successes),
        "pass_at_k": {
            k: pass_at(k, judged) for k in range(1, samples + 1) if k.bit_count() == 1 or k in (5, 10, samples)
        },
        "tokens": {"prompt": usage.pop("prompt_tokens"), "completion": usage.pop("completion_tokens")},
        **usage,
        "counts": {name: sum(played.counts.get(name, 0.0) for played in scored) for name in env.counts},
    }


def _mean(values: Sequence[float]) -> float | None:
    return statistics.mean(values) if values else None


def _own_version() -> str:
    try:
        return version("envhost")
    except PackageNotFoundError:
        return "unknown"
