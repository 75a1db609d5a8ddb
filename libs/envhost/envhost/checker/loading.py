"""Loads the environment inside the watched process, and determines the deadline for its steps."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from envhost.attributes import declared
from envhost.calls.local import StandIns
from envhost.checker.errors import describe_error
from envhost.checker.subject import Subject, played_split
from envhost.checker.watchdog import begin, set_step_deadline
from envhost.config import ConfigError, EnvConfig, load_config
from envhost.discovery import LoadError, load_environment
from envhost.environment import AnyEnvironment
from envhost.errors import EnvhostError
from envhost.local import UnknownTask, make_setup
from envhost.redaction import Redactor

STEP_DEADLINE_S = 30.0


def service_deadline() -> float:
    try:
        seconds = float(os.environ.get("ENVHOST_STEP_DEADLINE_S") or STEP_DEADLINE_S)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise EnvhostError("invalid", "ENVHOST_STEP_DEADLINE_S must be a number of seconds above 0")
    return seconds


def load_subject(
    env: AnyEnvironment | str,
    tasks: Sequence[str],
    episodes: int | None,
    options: Mapping[str, Any],
    models: StandIns | None,
) -> tuple[Subject, Redactor]:
    """Return the `Subject`, and a redactor that hides the environment's declared secrets in the findings."""
    if isinstance(env, str):
        env = _load(env)
    try:
        begin("reading the options", loading=True)
        played = _tasks_to_play(env, tasks, options)
        settings = load_config().envs.get(env.name, EnvConfig())
    except (UnknownTask, ValidationError, ConfigError) as error:
        raise EnvhostError("invalid", str(error)) from error
    if seconds := settings.step_deadline_s or declared(env, "step_deadline_s"):
        set_step_deadline(seconds)
    return Subject(env, played, episodes, options, models), Redactor(settings.secrets)


def _tasks_to_play(env: AnyEnvironment, named: Sequence[str], options: Mapping[str, Any]) -> list[str | None]:
    """Return the tasks to check. By default these are all tasks, plus None if an episode can span the tasks."""
    datasets = {task.id: task.dataset for task in env.tasks}
    for task in named:
        make_setup(env, task, split=played_split(datasets.get(task)), options=options)
    if named:
        return [*named]
    default = env.choose_task(None, env.options_type.model_validate(options))
    return [*(task.id for task in env.tasks), *([None] if default is None else [])]


def _load(target: str) -> AnyEnvironment:
    begin(f"loading {target}", loading=True)
    try:
        return load_environment(target)
    except LoadError:
        raise
    except Exception as error:
        raise LoadError(f"cannot make {target}: its constructor raised {describe_error(error)}") from error
