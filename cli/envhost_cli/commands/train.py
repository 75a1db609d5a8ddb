"""`envhost train reinforce` and `envhost train grpo`. Their flags are the fields of the training settings."""

import contextlib
import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from envhost.discovery import installed
from envhost.runs.training import CHOSEN, DEFAULT_DATASET, Settings
from envhost_cli.options import (
    DeadlineFlag,
    JsonFlag,
    OptionFlags,
    OutFlag,
    UrlFlag,
    completion_from,
    hosted_env,
    read_options,
    run_folder,
    validate_flags,
)
from envhost_cli.signals import stop_on_signal

if TYPE_CHECKING:
    from envhost.client import Point
    from envhost_agents.training import Summary

_ABOUT = {
    "reinforce": """Train with REINFORCE.

    The loss is -log_prob * (reward - baseline). Training needs envhost's `train` extra.

    Example:

        envhost train reinforce aegis --updates 20
    """,
    "grpo": """Train with GRPO.

    The trainer samples K actions for each state, or K whole episodes, and scores each on a fork of the session.
    Training needs envhost's `train` extra.

    Example:

        envhost train grpo aegis --group 8 --updates 20
    """,
}
_PANELS = {
    "Model": ("model", "backend", "depth", "adapt", "rank", "layers", "bfloat16"),
    "Sampling": ("actions", "max_tokens", "temperature", "max_steps", "group", "whole_episodes"),
    "Optimisation": ("updates", "batch", "learning_rate", "clip", "kl", "entropy", "discount", "scale"),
    "Questions to mix in": ("dataset", "dataset_share", "question_column", "answer_column"),
    "Checkpoints and the final evaluation": ("checkpoint_every", "eval_episodes", "eval_split", "eval_seed"),
}
_NOT_FOR = {
    "reinforce": ("group", "whole_episodes", "scale"),
    "grpo": ("discount", "dataset", "dataset_share", "question_column", "answer_column"),
}
_SHOWN = ("reward", "episode_reward", "safety", "kl", "entropy", "answer_reward")
_SHOWN_UNLESS_ZERO = ("unusable", "crashed", "failed")


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Give a bare `--dataset` its default value, because Typer does not support flags with optional values."""
        bare = [word == "--dataset" and after[:2] == "--" for word, after in zip(args, [*args[1:], "--"], strict=False)]
        words = [f"{word}={DEFAULT_DATASET}" if is_bare else word for word, is_bare in zip(args, bare, strict=True)]
        return super().parse_args(ctx, words)


def _command(trainer: str) -> Callable[..., None]:
    def command(
        env: Annotated[
            str, typer.Argument(help="The name of a hosted environment.", autocompletion=completion_from(installed))
        ],
        url: UrlFlag = None,
        out: OutFlag = None,
        option: OptionFlags = None,
        deadline: DeadlineFlag = 300.0,
        as_json: JsonFlag = False,
        **fields: Any,
    ) -> None:
        options = read_options(option, schema=lambda: hosted_env(url, deadline, env).schemas.get("options", {}))
        given = {name: value for name, value in fields.items() if value is not None}
        settings = validate_flags(Settings, {"trainer": trainer, "env": env, "options": options, **given})
        folder = run_folder(out, trainer, env)
        with contextlib.redirect_stdout(sys.stderr):
            summary = _train(url, deadline, settings, folder)
        print(summary.model_dump_json(indent=2) if as_json else _headline(summary, folder))
        raise typer.Exit(0 if summary.status == "done" else 1)

    *own, _ = inspect.signature(command).parameters.values()
    left_out = ("trainer", "env", "options", *_NOT_FOR[trainer])
    flags = [_flag(name) for name in Settings.model_fields if name not in left_out]
    command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    return command


def _flag(name: str) -> inspect.Parameter:
    field = Settings.model_fields[name]
    flag = typer.Option(
        None if name in CHOSEN else field.default,
        help=field.description,
        show_default="chosen for the device and the task" if name in CHOSEN else True,
        envvar="MODEL_NAME" if name == "model" else None,
        rich_help_panel=next((panel for panel, names in _PANELS.items() if name in names), None),
    )
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=flag, annotation=field.annotation)


def _train(url: str | None, deadline: float, settings: Settings, folder: Path) -> "Summary":
    from envhost import Client
    from envhost_agents.training.run import require_extra, train

    def show(point: "Point") -> None:
        names = [*filter(point.values.__contains__, _SHOWN), *filter(point.values.get, _SHOWN_UNLESS_ZERO)]
        figures = "  ".join(f"{name} {point.values[name]:.3g}" for name in names)
        print(f"update {point.step}/{settings.updates}  {figures}", flush=True)

    require_extra()
    hosted_env(url, deadline, settings.env)
    print(f"Writing to {folder}. To resume, run the same command with --out {folder}", flush=True)
    with Client(url, deadline=deadline) as client, stop_on_signal() as stopping, _showing_log():
        return train(client, settings, folder, should_stop=stopping.is_set, on_update=show)


@contextlib.contextmanager
def _showing_log() -> Iterator[None]:
    log, handler = logging.getLogger("envhost.training"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def _within(interval: tuple[float, float] | None) -> str:
    return " (95%: {:.3f} to {:.3f})".format(*interval) if interval else ""


def _headline(summary: "Summary", folder: Path) -> str:
    lines = [f"Run {summary.run_id} is {summary.status} after {summary.updates} updates; its files are in {folder}."]
    if (found := summary.assessment) and found.mean_reward is not None:
        score = "" if found.mean_score is None else f", mean score {found.mean_score:.3f}"
        lines.append(
            f"On {found.episodes - found.failed} episodes of {found.split} ({found.failed} more failed): mean reward "
            f"{found.mean_reward:.3f}{_within(found.reward_ci95)}{score}."
        )
        for other in filter(None, (found.untrained, found.constant)):
            gain = f"{other.gain:+.3f}{_within(other.gain_ci95)}"
            lines.append(f"Against {other.name}, whose mean reward is {other.mean_reward:.3f}: {gain}.")
    return "\n".join([*lines, *summary.warnings])


app = typer.Typer(no_args_is_help=True, help="Train a language model on a hosted environment.")
for _trainer, _about in _ABOUT.items():
    app.command(_trainer, cls=_Command, help=_about)(_command(_trainer))
