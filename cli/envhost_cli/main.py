"""Builds the `envhost` command, and reports a user's mistake as one line and an exit status instead of a traceback."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from envhost.config import ConfigError
from envhost.datasets import DatasetError
from envhost.discovery import LoadError
from envhost.errors import EnvhostError
from envhost.processes import exit_quickly
from envhost_cli import __version__
from envhost_cli.commands import deploy, envs, keys, sessions, train
from envhost_cli.commands.check import check
from envhost_cli.commands.compare import compare
from envhost_cli.commands.doctor import doctor
from envhost_cli.commands.eval import evaluate
from envhost_cli.commands.export import export
from envhost_cli.commands.failures import failures
from envhost_cli.commands.new import new
from envhost_cli.commands.regrade import regrade
from envhost_cli.commands.stats import stats
from envhost_cli.commands.up import up
from envhost_cli.errors import CommandError

_PANELS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Get started": {"up": up, "new": new, "check": check},
    "Evaluate and train": {"eval": evaluate, "compare": compare, "train": train.app},
    "Use stored episodes": {"stats": stats, "export": export, "regrade": regrade},
    "Operate a service": {
        "envs": envs.app,
        "sessions": sessions.app,
        "failures": failures,
        "keys": keys.app,
        "deploy": deploy.app,
        "doctor": doctor,
    },
}
"""The commands under each heading of the help, in the order in which a new user needs them."""


class _RootGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        """Typer would list every group of commands, such as `train`, after all the single commands."""
        return [name for commands in _PANELS.values() for name in commands]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _hide_type_of_switches(self, ctx)
        return super().parse_args(ctx, args)


def _hide_type_of_switches(command: Any, ctx: Any) -> None:
    """Typer's help would show `--json <bool>`, as if a switch took a value."""
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _hide_type_of_switches(subcommand, ctx)


def _print_version(ctx: typer.Context, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:  # Shell completion also parses the command line.
        print(f"envhost {__version__}")
        raise typer.Exit


def _envhost(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Host reinforcement-learning environments for LLM agents.

    Start with `envhost up`. Run `envhost COMMAND --help` for a command's flags and examples.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_RootGroup,
        callback=_envhost,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="rich",
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    for panel, commands in _PANELS.items():
        for name, command in commands.items():
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, rich_help_panel=panel)
            else:
                app.command(name, rich_help_panel=panel)(command)
    return app


def main() -> None:
    exit_quickly()
    try:
        build_app()(prog_name="envhost")
    except (CommandError, ConfigError, DatasetError, EnvhostError, LoadError) as error:
        sys.exit(f"envhost: {error}")
