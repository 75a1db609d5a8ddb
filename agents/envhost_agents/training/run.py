"""Starts a run: checks what is asked before the slow imports, and holds the run's folder."""

import importlib.util
import logging
from collections.abc import Callable
from pathlib import Path

from envhost import Client
from envhost.client import Point
from envhost.runs.training import Settings, TrainingError
from envhost_agents.runs import hold_folder
from envhost_agents.training.records import Assessment, Summary

__all__ = ["Assessment", "Summary", "require_extra", "train"]

CHECKPOINT = "checkpoint.safetensors"
_NEEDED = ("torch", "transformers", "peft", "datasets", "matplotlib")

log = logging.getLogger("envhost.training")


def train(
    client: Client,
    settings: Settings,
    folder: Path,
    *,
    run_id: str | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    on_update: Callable[[Point], None] = lambda point: None,
) -> Summary:
    """Train, and record it as a run of the gateway. Calling it again with the same `folder` resumes.

    `should_stop` is asked before each round of steps; a run that stops drops the update under way and writes a
    checkpoint. `on_update` hears of each new point. The folder gets the checkpoint, `adapter/`, `curves.png` and
    `summary.json`. This seeds torch's global generator.
    """
    require_extra()
    env = client.env(settings.env)
    settings.require_playable(env)
    for warning in env.warnings:
        log.warning("%s", warning)
    task = settings.task_in(env)
    if settings.trainer == "grpo" and not (
        settings.whole_episodes or env.max_steps == 1 or (task and task.one_decision)
    ):
        log.info("Each sample gets the reward of one step. To credit an action that pays later, add --whole-episodes.")
    lock = hold_folder(folder, CHECKPOINT, "run", TrainingError)
    try:
        from envhost_agents.training.loop import Loop

        return Loop(client, env, settings, folder / CHECKPOINT, run_id, should_stop).run(on_update)
    finally:
        lock.release()


def require_extra() -> None:
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        raise TrainingError(f"training needs {', '.join(missing)}; in envhost's folder, run: pip install '.[train]'")
