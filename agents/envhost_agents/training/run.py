"""Starts a training run. It validates the settings before the slow imports, and locks the run's folder."""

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
    """Train a model on a hosted environment, and record the training as a run on the gateway.

    Call it again with the same `folder` to resume. This function seeds torch's global generator.

    Args:
        client: The connection to the gateway.
        settings: What to train, and how.
        folder: The folder for the checkpoint, `adapter/`, `curves.png` and `summary.json`.
        run_id: The run's id. By default, it is read from the checkpoint, or is generated.
        should_stop: A function that is called before each round of steps. When it returns true, the run discards the
            current update and writes a checkpoint.
        on_update: A function that is called with the point of each new update.

    Returns:
        The run's summary, whose status is `done` or `stopped`.

    Raises:
        TrainingError: The `train` extra is missing, the settings do not fit the environment or the checkpoint, or the
            rollouts of an update kept failing.
        EnvhostError: The gateway is unreachable or does not host the environment, or it refuses every reset.

    Example:
        ```python
        settings = Settings(trainer="grpo", env="cloudarena", task="triage", updates=25)
        summary = train(Client(), settings, Path("runs/first"))
        print(summary.assessment.mean_reward)
        ```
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
