"""Describes the `envhost` command with Typer's own Markdown generator."""

import re
from typing import Any

import typer
from typer.cli import get_docs_for_click

from envhost_cli.main import build_app


def reference() -> str:
    """Return a section for each command, without the `--help` option that all of them have."""
    command = typer.main.get_command(build_app())
    _keep_whole_summaries(command)
    text = get_docs_for_click(obj=command, ctx=typer.Context(command), name="envhost")
    text = re.sub(r"^\* `--help`.*\n", "", text, flags=re.MULTILINE).replace("**Options**:\n\n\n", "")
    return f"#{text}"  # The page has a title of its own, so the top command's heading moves down one level.


def _keep_whole_summaries(command: Any) -> None:
    """Stop Typer from cutting each command's summary to 45 characters."""
    command.short_help = command.help.partition("\n\n")[0]
    for each in getattr(command, "commands", {}).values():
        _keep_whole_summaries(each)
