"""`envhost regrade`."""

import asyncio
import json
from typing import Annotated

import typer

from envhost_cli.episodes import flags
from envhost_cli.options import JsonFlag, UrlFlag


def regrade(
    grader: Annotated[str, typer.Option(help="The long grader: replay, judge, or one of the environment's.")],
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
    """Grade stored episodes. Grades by the grader's present version are kept, and failed ones are tried again."""
    from envhost_cli.episodes import regrading

    scores = {"min_score": min_score, "max_score": max_score}
    query = flags.query_of(status, env=env, task=task, split=split, label=label, forks=forks, **scores)
    figures = asyncio.run(regrading.regrade(url, query, grader)).figures()
    if as_json:
        print(json.dumps(figures))
    else:
        print("{episodes} episodes: {done} graded, {failed} failed, {skipped} skipped".format(**figures))
        if figures["done"]:
            print(f"mean of those graded: {figures['mean']:.3f}")
        for reason, count in figures["reasons"].items():
            print(f"{count:>6} × {reason!r}")
    if figures["failed"] or (figures["skipped"] and not figures["done"]):
        raise typer.Exit(1)
