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


class Format(enum.StrEnum):
    trajectories = "trajectories"
    chat = "chat"
    sft = "sft"
    dpo = "dpo"
    rl = "rl"


_FORMAT_HELP = (
    "The format of each line. trajectories contains the stored steps, and chat rebuilds a conversation from them."
    " sft, dpo and rl contain the model's own messages or tokens, from traces."
)


def export(
    form: Annotated[Format, typer.Option("--format", help=_FORMAT_HELP)] = Format.trajectories,
    out: Annotated[Path | None, typer.Option(help="The file to write.", show_default="standard output")] = None,
    env: flags.Env = None,
    task: flags.Task = None,
    split: flags.Split = None,
    label: flags.Labels = None,
    status: flags.Statuses = None,
    min_score: flags.MinScore = None,
    max_score: flags.MaxScore = None,
    forks: flags.ForksByFormat = None,
    url: UrlFlag = None,
) -> None:
    """Export episodes as JSON Lines, for training or analysis.

    The newest episodes come first.

    Examples:

        envhost export --env aegis --out episodes.jsonl
        envhost export --format sft --min-score 0.8 --out sft.jsonl
    """
    from envhost_cli.episodes import exporting

    forks = form in (Format.dpo, Format.rl) if forks is None else forks
    scores = {"min_score": min_score, "max_score": max_score}
    query = flags.query_of(status, env=env, task=task, split=split, label=label, forks=forks, **scores)
    with opened(out) as stream:
        sentences = asyncio.run(exporting.export(url, query, form, stream))
    for sentence in sentences:
        say(sentence)
