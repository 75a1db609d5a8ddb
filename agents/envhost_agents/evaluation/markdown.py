"""Writes a report or a comparison as Markdown that also reads well in a terminal."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from envhost.calls.failures import describe_adjustment
from envhost.runs.comparison import Comparison
from envhost.runs.estimates import Interval
from envhost.runs.report import Report, Summary

MAX_REASONS = 5


def headline(report: Report) -> str:
    """The figures, and what went wrong."""
    rows = {**report.by_task, "all": report} if len(report.by_task) > 1 else report.by_task
    tries = [k for k in report.pass_at_k if k > 1]
    parts = [_figures("task", rows, tries, list(report.counts))]
    if report.lost_many:
        parts.insert(0, _loss(report))
    if report.status in ("stopped", "failed"):
        parts.append(f"The run {report.status} after {report.episodes} of {report.settings.episodes} episodes.")
    if report.settings.model:
        parts.append(
            f"Tokens: {report.tokens['prompt']:,} in prompts, {report.tokens['completion']:,} in replies."
            f" Unusable replies: {report.mistakes}."
        )
    if report.unanswered:
        parts.append(f"Requests that an interruption left unanswered, whose tokens are unknown: {report.unanswered:,}.")
    if report.untraced:
        parts.append(f"Calls that are missing from the episodes' traces: {report.untraced:,}. The log says why.")
    if report.cut_off:
        parts.append(
            f"Replies cut off at the token limit, and not played: {report.cut_off:,}. They count against the model,"
            " so it may score higher with a larger --max-tokens."
        )
    if report.shortened:
        parts.append(
            f"Prompts that the server refused, and that were sent again without their history: {report.shortened:,}."
            " Lower --history or --max-tokens, or raise the server's context."
        )
    parts += [f"The model {describe_adjustment(_plain(name), to)}." for name, to in report.adjusted.items()]
    effects = {
        "forfeited": "with no score" if report.mean_score is None else "with the lowest score",
        "crashed": "which count as lost games in every figure but the mean score",
        "failed": "and left out of every mean",
    }
    for status, effect in effects.items():
        if reasons := Counter(each.reason or "no reason kept" for each in report.results if each.status == status):
            lines = [f"- {count} × {_code(reason)}" for reason, count in reasons.most_common(MAX_REASONS)]
            parts.append("\n".join([f"{reasons.total()} {status}, {effect}:", *lines]))
    return "\n\n".join(parts)


def whole(report: Report) -> str:
    settings = report.settings
    agent = settings.model.name if settings.model else f"the {settings.policy} policy"
    seeds = f"{settings.seed} to {settings.last_seed()} of the {settings.split} split"
    if settings.datasets:
        seeds = f"{len(report.seeds):,} of the {settings.split} split"
    datasets = settings.datasets.items()
    facts = [
        f"- Run: {_code(report.run_id)}, with envhost {report.envhost_version}",
        f"- Environment: {_code(report.env)}, version {_code(report.env_version)}"
        + (f" (the run began on {_code(report.began_on)})" if report.began_on else ""),
        f"- Seeds: {seeds}; samples of each scenario: {settings.samples_of_each()}",
        *(f"- Data of {_code(task)}: {data.rows:,} rows, digest {_code(data.digest)}" for task, data in datasets),
        *(f"- Warning: {_code(warning, None)}" for warning in report.warnings),
        f"- OpenEnv compliance: {report.compliance.status.replace('_', ' ')}",
        *(f"  - {name}: {'passed' if passed else 'failed'}" for name, passed in report.compliance.checks.items()),
    ]
    method = "Intervals are Student's t over scenarios. `report.json` has every episode."
    data = json.dumps(settings.model_dump(mode="json"), indent=2, ensure_ascii=False)
    title = f"# Evaluation of {_code(agent)} on {_code(report.env)}"
    return "\n\n".join([title, headline(report), method, "## Setup", "\n".join(facts), f"```json\n{data}\n```\n"])


def overview(reports: Mapping[str, Report]) -> str:
    """The figures of each environment of a run, and then all of them in one table."""
    parts = [f"## {_plain(env)}\n\n{headline(report)}" for env, report in reports.items()]
    parts += ["## All environments", _figures("environment", reports, (), ())]
    if unclean := [f"{_plain(env)} ({report.status})" for env, report in reports.items() if report.status != "done"]:
        parts.append(f"**Not done: {', '.join(unclean)}.**")
    return "\n\n".join(parts)


def comparison(found: Comparison) -> str:
    rows = [
        ["score", _estimate(found.score_difference, found.ci95, "+")],
        ["reward", _estimate(found.reward_difference, found.reward_ci95, "+")],
    ]
    parts = [
        *(["**DEGRADED: many episodes crashed or failed, so this is not a clean comparison.**"] * found.degraded),
        f"{found.second} minus {found.first}, on {found.pairs} shared scenarios ({found.unpaired} unpaired)",
        _table(["mean", "difference (95%)"], rows),
        f"Better on {found.better}, the same on {found.same}, worse on {found.worse}. {found.verdict}",
        *(f"Warning: {warning}" for warning in found.warnings),
    ]
    return "\n\n".join(parts)


def comparisons(by_env: Mapping[str, Comparison], left_out: Mapping[str, str]) -> str:
    parts = [f"## {_plain(env)}\n\n{comparison(found)}" for env, found in by_env.items()]
    return "\n\n".join(parts + [f"Warning: {_plain(env)} is left out: {why}." for env, why in left_out.items()])


def _loss(report: Report) -> str:
    counts = {"crashed": report.crashed, "failed": report.failed}
    lost = " and ".join(f"{count} {ending}" for ending, count in counts.items() if count)
    text = f"**DEGRADED: of {report.episodes} episodes, {lost}.** The mean score leaves them out."
    if report.crashed and report.mean_score_floor is not None:
        text += f" With the crashes as losses, it is {report.mean_score_floor:.3f}."
    return text + (" Resume the run to play the failed ones again." if report.failed else "")


def _figures(subject: str, rows: Mapping[str, Summary], tries: Sequence[int], counts: Sequence[str]) -> str:
    """A table of summaries. It has columns for crashes only if there were any."""
    crashed = any(summary.crashed for summary in rows.values())

    def cells(summary: Summary) -> list[tuple[str, str]]:
        rates = {"success": summary.success_rate} | {f"pass@{k}": summary.pass_at_k[k] for k in tries}
        return [
            ("episodes", str(summary.episodes)),
            ("failed", str(summary.failed)),
            *([("crashed", str(summary.crashed))] * crashed),
            ("mean score (95%)", _estimate(summary.mean_score, summary.ci95)),
            *([("score floor", _estimate(summary.mean_score_floor, None))] * crashed),
            ("mean reward (95%)", _estimate(summary.mean_reward, summary.reward_ci95)),
            *((title, "none" if rate is None else f"{rate:.1%}") for title, rate in rates.items()),
            *((_plain(name), f"{summary.counts[name]:.10g}") for name in counts),
        ]

    lines = [[(subject, _plain(name)), *cells(summary)] for name, summary in rows.items()]
    return _table([title for title, _ in lines[0]], [[text for _, text in line] for line in lines])


def _estimate(mean: float | None, interval: Interval | None, sign: str = "") -> str:
    if mean is None:
        return "none"
    return f"{mean:{sign}.3f}" + (f" ({interval[0]:{sign}.3f} to {interval[1]:{sign}.3f})" if interval else "")


def _table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
    lines = [titles, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _plain(name: str) -> str:
    return re.sub(r"[^\w .-]", "?", name)


def _code(text: str, longest: int | None = 300) -> str:
    """Text from a server or a model, as one line that Markdown and terminals leave alone."""
    return "`" + "".join(each if each.isprintable() else " " for each in text[:longest].replace("`", "'")) + "`"
