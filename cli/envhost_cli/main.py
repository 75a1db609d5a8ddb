"""Gathers the commands, and turns the errors that a user can mend into one line and an exit status."""

import sys
from typing import Annotated

import typer

from envhost.config import ConfigError
from envhost.datasets import DatasetError
from envhost.discovery import LoadError
from envhost.errors import EnvhostError
from envhost.processes import exit_quickly
from envhost_cli import __version__
from envhost_cli.commands import check, deploy, doctor, envs, export, failures, keys, new, regrade, sessions, train, up
from envhost_cli.commands.compare import compare
from envhost_cli.commands.eval import evaluate
from envhost_cli.commands.stats import stats
from envhost_cli.errors import CommandError


def _print_version(asked: bool) -> None:
    if asked:
        print(f"envhost {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """The options that come before a command."""


def build_app() -> typer.Typer:
    about = "Host reinforcement-learning environments for LLM agents."
    app = typer.Typer(help=about, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    app.command()(check.check)
    app.command()(doctor.doctor)
    app.command("eval")(evaluate)
    for command in (compare, export.export, failures.failures, new.new, regrade.regrade, stats, up.up):
        app.command()(command)
    for name, group in {"deploy": deploy, "envs": envs, "keys": keys, "sessions": sessions, "train": train}.items():
        app.add_typer(group.app, name=name)
    return app


def main() -> None:
    exit_quickly()
    try:
        build_app()(prog_name="envhost")
    except (CommandError, ConfigError, DatasetError, EnvhostError, LoadError) as error:
        sys.exit(f"envhost: {error}")
