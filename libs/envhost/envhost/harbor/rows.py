"""An imported task, as a row of a data set. Each episode stores its row, so this is a stored format."""

from pathlib import Path
from typing import Literal

from envhost.datasets import Dataset
from envhost.environment import Model, Task

ROWS = "tasks.jsonl"
SOLUTIONS = "solutions"
"""A folder with `NAME.json` for each task that has a solution: for each stage, the commands that solve it."""
ALL = "all"
TESTS, VERIFIER_LOGS = "/tests", "/logs/verifier"


class Stage(Model):
    """An instruction and its tests. Harbor calls it a step, and most tasks have one."""

    instruction: str
    agent_timeout_s: float | None = None
    files: str | None = None
    """The snapshot from which `file_paths` are added when the stage begins."""
    file_paths: list[str] = []
    setup: str = ""
    """A command that runs after that."""
    tests: str
    """A snapshot of the verifier's image, with `TESTS` and an empty `VERIFIER_LOGS`."""
    artifacts: list[str] | None = None
    """If they are given, the tests run on that snapshot, and get only these paths from the agent."""
    verifier_variables: dict[str, str] = {}
    verifier_timeout_s: float
    min_reward: float | None = None
    """A lower reward ends the episode."""


class HarborTask(Model):
    name: str
    difficulty: str = ""
    image: str
    """The snapshot that an episode begins with. It keeps those of the stages."""
    stages: list[Stage]
    strategy: Literal["mean", "final"] = "mean"
    """How the stages' rewards make the score."""


def read_rows(folder: Path) -> Dataset:
    return Dataset(folder / ROWS, holdout=0)


def read_tasks(folder: Path) -> list[Task]:
    """First the task `all`, whose seed chooses among the folder's tasks, and then each of them by its name."""
    dataset = read_rows(folder)
    named = (
        Task(row["name"], row["name"], row.get("difficulty", ""), dataset=dataset.only(seed))
        for seed, row in enumerate(dataset.rows())
    )
    return [Task(ALL, "Every task", "mixed", "The seed chooses the task.", dataset=dataset), *named]
