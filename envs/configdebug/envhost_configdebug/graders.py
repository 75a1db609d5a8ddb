"""The graders that `openenv.yaml` names. There is one function `grade_<task id>` for each format.

Each function takes a file's text and returns its grade, from 0.01 to 0.99, against the task's scenario for seed 0 of
`train`. Without an argument, it grades the unchanged broken file.
"""

import functools
from collections.abc import Callable

from envhost import Setup
from envhost_configdebug.formats import all_formats
from envhost_configdebug.generation.puzzles import puzzles
from envhost_configdebug.models import Options
from envhost_configdebug.scoring.puzzle import Puzzle


@functools.cache
def _puzzle(task_id: str) -> Puzzle:
    return puzzles(Setup(task_id, "train", 0, Options()))[0]


def _grader(task_id: str) -> Callable[..., float]:
    def grade(text: str | None = None) -> float:
        puzzle = _puzzle(task_id)
        return puzzle.grade_answer(puzzle.broken if text is None else text)[1].value

    grade.__name__ = grade.__qualname__ = f"grade_{task_id}"
    return grade


BY_TASK = {each.task_id: _grader(each.task_id) for each in all_formats().values()}
globals().update({grade.__name__: grade for grade in BY_TASK.values()})
__all__ = [grade.__name__ for grade in BY_TASK.values()]
