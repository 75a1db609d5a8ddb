"""Decides whether a run is new or resumes from its checkpoint, and with which settings."""

import uuid
from pathlib import Path
from typing import Any

from envhost.description import Description
from envhost.runs.training import CHOSEN, Settings, TrainingError
from envhost_agents.training import checkpoint, defaults
from envhost_agents.training.checkpoint import Progress
from envhost_agents.training.model import has_fast_bfloat16, has_gpu


def begin(path: Path, env: Description, asked: Settings, run_id: str | None) -> tuple[Progress, dict[str, Any]]:
    """Return the run's progress, and the values chosen for the settings that were left out.

    A resumed run keeps its earlier choices, on any device. A run that has made no update starts afresh.
    """
    chosen = defaults.choose(asked, env, has_gpu=has_gpu(), has_fast_bfloat16=has_fast_bfloat16())
    progress = checkpoint.read_progress(path) if path.exists() else None
    if progress is None or not progress.points:
        run_id, settings = run_id or f"{asked.trainer}-{uuid.uuid4().hex[:12]}", asked.model_copy(update=chosen)
        return Progress(run_id=run_id, env_version=env.version, settings=settings.identity()), chosen
    # A setting that the checkpoint lacks was added later, and its default matches how that run was trained.
    stored = Settings(trainer="grpo", env=env.name).identity() | progress.settings | {"run_id": progress.run_id}
    chosen |= {name: stored[name] for name in CHOSEN if name in stored and name in defaults.left_out(asked)}
    wanted = asked.model_copy(update=chosen).identity() | {"run_id": run_id or progress.run_id}
    del wanted["bfloat16"]  # This may change, because bfloat16 is slow on some machines.
    for name, value in wanted.items():
        if stored[name] != value:
            raise TrainingError(
                f"{path.parent} holds a run with {name} {stored[name]!r}, not {value!r}; keep it, or use another folder"
            )
    require_version(progress, env)
    return progress, chosen


def require_version(progress: Progress, env: Description) -> None:
    if not env.understands(progress.env_version):
        raise TrainingError(
            f"the run is on {env.name} {progress.env_version}, and the gateway now has {env.version}; "
            "name the run's version in the environment's `earlier_versions`, or start a new run"
        )
