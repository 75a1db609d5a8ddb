"""`envhost export`."""

import asyncio
import contextlib
import enum
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from envhost_cli.episodes import flags
from envhost_cli.errors import CommandError, say
from envhost_cli.options import UrlFlag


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
    with _opened(out) as stream:
        sentences = asyncio.run(exporting.export(url, query, form, stream))
    for sentence in sentences:
        say(sentence)


@contextlib.contextmanager
def _opened(path: Path | None) -> Iterator[BinaryIO]:
    """A file appears only when it is whole, so a failed export leaves an earlier one as it was."""
    if path is None:
        yield sys.stdout.buffer
        return
    is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
    draft = path.with_name(f"{path.name}.part") if is_plain else path
    try:
        with draft.open("wb") as stream:
            yield stream
        if is_plain:
            draft.replace(path)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if is_plain:
            with contextlib.suppress(OSError):
                draft.unlink()
