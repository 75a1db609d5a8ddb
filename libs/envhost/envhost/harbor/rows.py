"""The data set row of an imported task. Each episode stores its row, so this is a stored format."""

from pathlib import Path
from typing import Literal

from envhost.datasets import Dataset
from envhost.environment import Model, Task

ROWS = "tasks.jsonl"
SOLUTIONS = "solutions"
"""A folder with a file `NAME.json` for each task that has a solution. The file lists the commands for each stage."""
ALL = "all"
TESTS, VERIFIER_LOGS = "/tests", "/logs/verifier"


class Stage(Model):
    """An instruction and its tests. Harbor calls this a step. Most tasks have only one."""

    instruction: str
    agent_timeout_s: float | None = None
    files: str | None = None
    """The snapshot from which `file_paths` are added when the stage begins."""
    file_paths: list[str] = []
    setup: str = ""
    """A command that runs after `file_paths` have been added."""
    tests: str
    """A snapshot of the verifier's image, with `TESTS` and an empty `VERIFIER_LOGS`."""
    artifacts: list[str] | None = None
    """If set, the tests run on the snapshot `tests`, and only these paths are copied from the agent's workspace."""
    verifier_variables: dict[str, str] = {}
    verifier_timeout_s: float
    min_reward: float | None = None
    """If the stage's reward is below this value, the episode ends."""


class HarborTask(Model):
    name: str
    difficulty: str = ""
    image: str
    """The snapshot that an episode starts from. It refers to the stages' snapshots, so they are not collected."""
    stages: list[Stage]
    strategy: Literal["mean", "final"] = "mean"
    """How the stages' rewards are combined into the score."""


def read_rows(folder: Path) -> Dataset:
    return Dataset(folder / ROWS, holdout=0)


def read_tasks(folder: Path) -> list[Task]:
    """Return the task `all`, in which the seed selects a Harbor task, followed by each Harbor task by name."""
    dataset = read_rows(folder)
    named = (
        Task(row["name"], row["name"], row.get("difficulty", ""), dataset=dataset.only(seed))
        for seed, row in enumerate(dataset.rows())
    )
    return [Task(ALL, "Every task", "mixed", "The seed chooses the task.", dataset=dataset), *named]
