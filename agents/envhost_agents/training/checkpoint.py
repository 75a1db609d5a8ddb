"""A run's checkpoint is one safetensors file, which is replaced atomically. Loading it runs no code.

The tensors are named `weights/NAME` and `optimiser/NAME/PART`. The metadata contains `format` and `progress`. No random
state is stored, because each update seeds its own generators.
"""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from envhost.client import Point
from envhost.runs.training import TrainingError
from envhost_agents.training.learner import Learner

FORMAT = "1"


class Progress(BaseModel):
    """A run's progress. A resumed run must keep `settings`. There is one point for each completed update."""

    run_id: str
    env_version: str
    settings: dict[str, Any]
    points: list[Point] = []


def save(path: Path, progress: Progress, learner: Learner) -> None:
    tensors = {}
    for name, weight in learner.weights.items():
        tensors[f"weights/{name}"] = weight.detach().cpu()
        for part, value in learner.optimiser.state.get(weight, {}).items():
            tensors[f"optimiser/{name}/{part}"] = value.cpu()
    draft = path.with_name(f".{path.name}")
    save_file(tensors, draft, {"format": FORMAT, "progress": progress.model_dump_json()})
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def read_progress(path: Path) -> Progress:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        if (found := metadata.get("format")) != FORMAT:
            raise TrainingError(f"{path} has format {found!r}, and this release of envhost reads {FORMAT!r}")
        return Progress.model_validate_json(metadata.get("progress", ""))
    except (OSError, SafetensorError, ValidationError) as error:
        raise TrainingError(f"{path} is not a whole checkpoint: {error}") from error


def restore(path: Path, learner: Learner) -> None:
    tensors = load_file(path)
    stored = {key.removeprefix("weights/"): each.shape for key, each in tensors.items() if key.startswith("weights/")}
    if stored != {name: weight.shape for name, weight in learner.weights.items()}:
        raise TrainingError(f"the weights in {path} do not fit the model; has the model changed?")
    state: dict[int, dict[str, Any]] = {}
    positions = {name: position for position, name in enumerate(learner.learning)}
    for key, tensor in tensors.items():
        kind, name, *part = key.split("/")
        if kind == "weights":
            learner.weights[name].data.copy_(tensor)
        else:
            state.setdefault(positions[name], {})[part[0]] = tensor.clone()
    learner.optimiser.load_state_dict(learner.optimiser.state_dict() | {"state": state})
