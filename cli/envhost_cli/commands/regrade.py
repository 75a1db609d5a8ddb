"""`envhost regrade`."""

import asyncio
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from envhost.textfiles import open_text
from envhost_cli.episodes import flags
from envhost_cli.errors import CommandError
from envhost_cli.options import JsonFlag, UrlFlag

_RUBRIC = "Your own question or rubric for the judge. For a question, a grade of 1 means yes and 0 means no."
_MAX_READ_CHARS = 1 << 20
"""Far above the gateway's limit for a rubric, so the gateway rejects any file that is truncated here."""


def regrade(
    grader: Annotated[
        str | None, typer.Option(help="The grader to run: replay, judge, or one of the environment's own.")
    ] = None,
    rubric: Annotated[str | None, typer.Option(help=_RUBRIC)] = None,
    rubric_file: Annotated[Path | None, typer.Option(help="Read the rubric from this text file.")] = None,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="How many of a rubric's highest grades to show.")] = 10,
    env: flags.Env = None,
    task: flags.Task = None,
    split: flags.Split = None,
    label: flags.Labels = None,
    status: flags.Statuses = None,
    min_score: flags.MinScore = None,
    max_score: flags.MaxScore = None,
    forks: flags.Forks = False,
    url: UrlFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Grade stored episodes, or ask a judge model about each.

    Existing grades are reused, and failed grades are retried.
    The exit status is 1 if a grade fails, or if every episode is skipped.

    Examples:

        envhost regrade --grader replay --env aegis
        envhost regrade --rubric "Did the agent give up early?"
    """
    from envhost_cli.episodes import regrading

    body = _request_body(grader, rubric, rubric_file)
    scores = {"min_score": min_score, "max_score": max_score}
    query = flags.query_of(status, env=env, task=task, split=split, label=label, forks=forks, **scores)
    totals = asyncio.run(regrading.regrade(url, query, body))
    figures = totals.figures() | (totals.answers(top) if "rubric" in body else {})
    if as_json:
        print(json.dumps(figures))
    else:
        _report(figures)
    if figures["failed"] or (figures["skipped"] and not figures["done"]):
        raise typer.Exit(1)


def _request_body(grader: str | None, rubric: str | None, path: Path | None) -> dict[str, str]:
    """Build the body of the request that grades an episode."""
    if rubric is not None and path:
        raise CommandError("give --rubric or --rubric-file, not both")
    if path:
        rubric = _read(path)
    if rubric is None:
        if grader is None:
            raise CommandError("name a --grader, or ask the judge a question with --rubric")
        return {"grader": grader}
    if grader not in (None, "judge", "scan"):
        raise CommandError(f"only the judge takes a rubric; leave out --grader {grader}")
    if not rubric.strip():
        raise CommandError("the rubric is empty")
    return {"rubric": rubric}


def _read(path: Path) -> str:
    try:
        with open_text(path) as file:
            text = file.read(_MAX_READ_CHARS)
    except (OSError, UnicodeError) as error:
        raise CommandError(f"--rubric-file: cannot read {path} as text: {error}") from None
    if "\x00" in text:
        raise CommandError(f"--rubric-file: {path} is not plain text; save it as UTF-8")
    return text


def _report(figures: dict[str, Any]) -> None:
    """Reasons are quoted, since they may hold control characters."""
    print("{episodes} episodes: {done} graded, {failed} failed, {skipped} skipped".format(**figures))
    if figures["done"]:
        print(f"mean of those graded: {figures['mean']:.3f}")
    for reason, count in figures["reasons"].items():
        print(f"{count:>6} × {reason!r}")
    if figures.get("highest"):
        print(f"{figures['above_half']} above 0.5 (for a question, 1 is yes and 0 is no). The highest:")
        for each in figures["highest"]:
            print("  {value:.2f}  {episode_id}  {reason!r}".format(**each))
