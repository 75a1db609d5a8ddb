"""Long graders: slow grades that an environment defines for finished episodes. They do not affect rewards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Ending:
    """A finished episode, as a `LongGrader` receives it. The values have the environment's own types.

    Attributes:
        scenario: The episode's scenario.
        state: The state after the last step.
        actions: Every action of the episode, in order.
    """

    scenario: Any
    state: Any
    actions: Sequence[Any]


@dataclass(frozen=True)
class Verdict:
    """The result of a `LongGrader`.

    Attributes:
        value: The grade, from 0 to 1.
        details: JSON data that explains the grade.
    """

    value: float
    details: dict[str, Any] = field(default_factory=dict)


class GradingFailed(Exception):
    """Raise this in a grader that could not run, with the reason as the message.

    In a `LongGrader`, the grade is recorded as failed. In `ShellEnvironment.grade`, the step fails and the episode is
    unchanged. Neither is recorded as a score of 0.
    """


@dataclass(frozen=True)
class LongGrader:
    """A slow grader, which runs as a job in its own process after an episode has ended.

    Attributes:
        grade: The function that grades an episode. It raises `GradingFailed` if it cannot.
        version: The grader's version, which is stored with each grade. Change it when the grading changes.
        deadline_s: The time limit in seconds, after which the process is killed.
        description: A short description of what the grader measures.

    Example:
        ```python
        def brevity(ending):
            return Verdict(1 / len(ending.actions), {"steps": len(ending.actions)})

        long_graders = {"brevity": LongGrader(brevity, version="1")}
        ```
    """

    grade: Callable[[Ending], Verdict]
    version: str
    deadline_s: float = 60.0
    description: str = ""
