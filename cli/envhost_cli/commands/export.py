"""`envhost export`."""

import asyncio
import enum
from pathlib import Path
from typing import Annotated

import typer

from envhost_cli.episodes import flags
from envhost_cli.errors import say
from envhost_cli.options import UrlFlag
from envhost_cli.output import opened


class Form(enum.StrEnum):
    trajectories = "trajectories"
    chat = "chat"
    sft = "sft"
    dpo = "dpo"
    rl = "rl"


_FORM = "sft, dpo and rl hold the model's own messages or tokens, from traces. chat is rebuilt from the steps."
_Forks = Annotated[
    bool | None,
    typer.Option(help="Take forks too.", show_default="for dpo and rl", rich_help_panel="Which episodes"),
]


def export(
    form: Annotated[Form, typer.Option("--format", help=_FORM)] = Form.trajectories,
    out: Annotated[Path | None, typer.Option(help="The file to write.", show_default="standard output")] = None,
    env: flags.Env = None,
    task: flags.Task = None,
    split: flags.Split = None,
    label: flags.Labels = None,
    status: flags.Statuses = None,
    min_score: flags.MinScore = None,
    max_score: flags.MaxScore = None,
    forks: _Forks = None,
    url: UrlFlag = None,
) -> None:
    """Write stored episodes as JSON Lines, newest first."""
    from envhost_cli.episodes import exporting

    forks = form in (Form.dpo, Form.rl) if forks is None else forks
    scores = {"min_score": min_score, "max_score": max_score}
    query = flags.query_of(status, env=env, task=task, split=split, label=label, forks=forks, **scores)
    with opened(out) as stream:
        sentences = asyncio.run(exporting.export(url, query, form, stream))
    for sentence in sentences:
        say(sentence)
