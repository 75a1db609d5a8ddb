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

_RUBRIC = "A question or rubric of your own for the judge. For a question, 1 is yes and 0 is no."
_MOST_READ_CHARS = 1 << 20
"""Far more than a gateway takes, so a file that is cut here is refused there."""


def regrade(
    grader: Annotated[str | None, typer.Option(help="The long grader: replay, judge, or an environment's own.")] = None,
    rubric: Annotated[str | None, typer.Option(help=_RUBRIC)] = None,
    rubric_file: Annotated[Path | None, typer.Option(help="A text file that holds the rubric.")] = None,
    top: Annotated[int, typer.Option(min=0, help="With a rubric, how many of the highest grades to show.")] = 10,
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
    """Grade stored episodes, or ask the judge a question about each. Grades are kept, and failures are tried again."""
    from envhost_cli.episodes import regrading

    wanted = _wanted(grader, rubric, rubric_file)
    scores = {"min_score": min_score, "max_score": max_score}
    query = flags.query_of(status, env=env, task=task, split=split, label=label, forks=forks, **scores)
    totals = asyncio.run(regrading.regrade(url, query, wanted))
    figures = totals.figures() | (totals.answers(top) if "rubric" in wanted else {})
    if as_json:
        print(json.dumps(figures))
    else:
        _report(figures)
    if figures["failed"] or (figures["skipped"] and not figures["done"]):
        raise typer.Exit(1)


def _wanted(grader: str | None, rubric: str | None, path: Path | None) -> dict[str, str]:
    """The body of each request for a grade."""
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
            text = file.read(_MOST_READ_CHARS)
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
