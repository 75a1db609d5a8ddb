"""Compares two recorded runs, using the same code as `envhost compare`."""

from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta

from envhost import wire
from envhost.client import records
from envhost.runs.comparison import compare, differences
from envhost.runs.errors import RunError
from envhost.runs.report import KIND, Report
from envhost_store.archive.entries import Run

if TYPE_CHECKING:
    from envhost_store.archive.archive import Archive

MAX_EPISODES = 100_000


class RunComparison(msgspec.Struct):
    """A comparison of two evaluations."""

    differences: Annotated[
        list[str], Meta(description="How the runs differ in environment, version, tasks, split and options.")
    ]
    comparison: Annotated[
        dict[str, Any] | None,
        Meta(description="The output of `envhost compare --json`, or null if the runs cannot be paired."),
    ] = None
    problem: Annotated[str | None, Meta(description="Why the runs cannot be paired, or null if they can.")] = None


def compare_runs(first: Run, second: Run, sql: "Archive") -> RunComparison:
    """Compare two runs. The CPU time grows with the number of episodes, so the gateway calls this in a subprocess."""
    one, other = (records.Run.model_validate_json(wire.encode(run)) for run in (first, second))
    found = RunComparison(differences(one, other))
    try:
        found.comparison = compare(_report(sql, first, one), _report(sql, second, other)).model_dump(mode="json")
    except RunError as error:
        found.problem = error.message
    return found


def _report(sql: "Archive", run: Run, record: records.Run) -> Report:
    if run.kind == "eval-suite":
        raise RunError(f"{run.run_id} has a run for each environment; compare those, or use envhost compare")
    has_ended = run.kind == KIND and "by_task" in record.summary
    points = sql.runs.points(run, limit=MAX_EPISODES + 1) if has_ended else []
    if len(points) > MAX_EPISODES:
        raise RunError(f"the run {run.run_id} has over {MAX_EPISODES:,} episodes; compare it with envhost compare")
    read = [records.Point(step=point.step, values=point.values) for point in points]
    return Report.of_run(record.model_copy(update={"points": read}))
