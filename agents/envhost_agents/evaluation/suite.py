"""Evaluates one policy on several environments. Each has an ordinary evaluation, in a folder of its own."""

import asyncio
import contextlib
import logging
import statistics
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from envhost import AsyncClient, Client, EnvhostError
from envhost.environment import AnyEnvironment
from envhost.runs.evaluation import EvaluationError, Settings
from envhost.runs.report import REPORT, Report, Status
from envhost_agents.evaluation import markdown
from envhost_agents.evaluation.folder import READABLE_REPORT, Folder
from envhost_agents.evaluation.record import RECORDING_PATIENCE_S
from envhost_agents.evaluation.runner import evaluate, require_playable

SUITE = "suite.json"
SUITE_KIND = "eval-suite"
_WORST_FIRST: tuple[Status, ...] = ("stopped", "failed", "degraded", "done")
_MAX_ENV_CHARS = 128

log = logging.getLogger("envhost.evaluation")


class _Header(BaseModel):
    format: Literal[1] = 1
    run_id: str


class SuiteReport(BaseModel):
    """The combined report of several environments.

    Counts are totals. Means weigh the environments equally, and are None unless every environment has one. `status` is
    the worst status of any environment.
    """

    run_id: str
    status: Status
    episodes: int
    failed: int
    crashed: int
    forfeited: int
    mean_score: float | None
    mean_score_floor: float | None
    success_rate: float | None
    tokens: dict[str, int]
    by_env: dict[str, Report]

    @classmethod
    def of(cls, run_id: str, reports: Mapping[str, Report], is_whole: bool) -> Self:
        each = reports.values()

        def mean(name: str) -> float | None:
            values = [getattr(report, name) for report in each]
            return statistics.mean(values) if is_whole and None not in values else None

        fields: dict[str, Any] = {name: mean(name) for name in ("mean_score", "mean_score_floor", "success_rate")}
        for name in ("episodes", "failed", "crashed", "forfeited"):
            fields[name] = sum(getattr(report, name) for report in each)
        return cls(
            run_id=run_id,
            status=min((report.status for report in each), key=_WORST_FIRST.index) if is_whole else "stopped",
            tokens={name: sum(report.tokens[name] for report in each) for name in ("prompt", "completion")},
            by_env=dict(reports),
            **fields,
        )


async def evaluate_suite(
    client: AsyncClient,
    plans: Sequence[Settings],
    folder: Path,
    local: Mapping[str, AnyEnvironment],
    should_stop: Callable[[], bool],
    **more: Any,
) -> SuiteReport:
    """Check that every plan is playable, and then evaluate each in turn. `more` is passed to `evaluate`."""
    for plan in plans:
        env = await client.env(plan.env)
        require_playable(plan.planned_for(env), env, local.get(plan.env))
    files = Folder(folder, SUITE)
    try:
        run_id, reports = _run_id(files), {}
        for plan in plans:
            own: dict[str, Any] = {
                "folder": folder / plan.env,
                "local": local.get(plan.env),
                "should_stop": should_stop,
            }
            reports[plan.env] = await evaluate(client, plan, **own | more)
            if should_stop():
                break
        report = SuiteReport.of(run_id, reports, is_whole=len(reports) == len(plans))
        files.write(REPORT, report.model_dump_json(indent=2) + "\n")
        files.write(READABLE_REPORT, f"# Evaluation {run_id}\n\n{markdown.overview(reports)}\n")
    finally:
        files.release()
    await _record(client, report)
    return report


def load_reports(path: Path) -> dict[str, Report]:
    """Load each environment's report from an evaluation's folder, or from its `report.json`."""
    with contextlib.suppress(OSError, ValueError):
        return SuiteReport.model_validate_json((path / REPORT if path.is_dir() else path).read_bytes()).by_env
    report = Report.load(path)
    return {report.env: report}


def fetch_reports(client: Client, run_id: str) -> dict[str, Report]:
    """Fetch each environment's report from the gateway's record of an evaluation."""
    run = client.run(run_id)
    is_suite = run.kind == SUITE_KIND and isinstance(run.summary.get("runs"), dict)
    runs = [client.run(str(each)) for each in run.summary["runs"].values()] if is_suite else [run]
    return {each.env: Report.of_run(each) for each in runs}


def _run_id(files: Folder) -> str:
    if not (text := files.read(SUITE)):
        text = _Header(run_id=f"suite-{uuid.uuid4().hex[:12]}").model_dump_json().encode()
        files.write(SUITE, text.decode())
    try:
        return _Header.model_validate_json(text).run_id
    except ValueError as error:
        raise EvaluationError(f"{files.path / SUITE} is damaged: {error}") from error


async def _record(client: AsyncClient, report: SuiteReport) -> None:
    """Record the totals on the gateway, with the id of each environment's run."""
    runs = {env: each.run_id for env, each in report.by_env.items()}
    summary = report.model_dump(mode="json", exclude={"by_env"}) | {"runs": runs}
    envs = ", ".join(runs)[:_MAX_ENV_CHARS]
    saving = client.save_run(report.run_id, kind=SUITE_KIND, env=envs, status=report.status, summary=summary)
    try:
        await asyncio.wait_for(saving, RECORDING_PATIENCE_S)
    except (EnvhostError, TimeoutError):
        log.warning("run %s is in its folder, but the gateway did not record it", report.run_id)
