"""`envhost check`: tests an environment against the contract, and prints each finding."""

import contextlib
import dataclasses
import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from envhost.discovery import load_environment
from envhost_cli.options import JsonFlag, OptionFlags, read_options
from envhost_cli.terminal import print_table, printable

if TYPE_CHECKING:
    from envhost.checker import Finding, Report

COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}


def check(
    env: Annotated[
        str, typer.Argument(help="The environment: a folder, MODULE:CLASS, or an installed or imported name.")
    ],
    task: Annotated[list[str] | None, typer.Option(metavar="ID", help="Check only this task. Repeatable.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help="Run only the check with this name. Repeatable.")
    ] = None,
    option: OptionFlags = None,
    episodes: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="How many seeds to play for each task and policy.",
            show_default="20, or 4 if steps make recorded calls",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Test an environment against envhost's contract.

    The checks need no running service. The exit status is 1 if a check fails.

    Examples:

        envhost check ./tally
        envhost check aegis --episodes 5 --json
    """
    from envhost.checker import check_environment
    from envhost_cli.harbor.local_copy import find_imported

    if found := find_imported(env):
        found.use_here()
        env, task = str(found.folder), task or found.task_names()
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        report = check_environment(
            env,
            episodes=episodes,
            tasks=task or (),
            options=read_options(option, schema=lambda: load_environment(env).options_type.model_json_schema()),
            only=only or (),
            on_finding=None if as_json else _show_finding,
        )
    if as_json:
        print(json.dumps({"passed": not report.failures, **dataclasses.asdict(report)}, indent=2))
    else:
        _show_summary(report)
    raise typer.Exit(1 if report.failures else 0)


def _show_finding(finding: "Finding") -> None:
    status = typer.style(f"{finding.status:8}", fg=COLOURS[finding.status])
    typer.echo(f"{status}{finding.check:21}{printable(finding.message)}".rstrip())


def _show_summary(report: "Report") -> None:
    if report.baselines:
        rows = [
            (
                row.task or "(all)",
                row.policy,
                row.kind,
                str(row.episodes),
                f"{row.mean_score:.3f}",
                f"{row.mean_reward:.3f}",
            )
            for row in report.baselines
        ]
        print()
        print_table(("task", "policy", "kind", "episodes", "mean score", "mean reward"), rows, key_columns=2)
    if report.calls:
        typer.echo(f"\nCalls made: {', '.join(f'{count:,} to {name}' for name, count in sorted(report.calls.items()))}")
    statuses = [finding.status for finding in report.findings]
    tally = ", ".join(f"{statuses.count(status)} {status}" for status in COLOURS if status in statuses)
    typer.echo(f"\n{' '.join(filter(None, (report.env, report.version)))}: {tally}")
