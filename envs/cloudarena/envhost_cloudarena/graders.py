"""The task graders, which `openenv.yaml` lists.

Each grader plays a list of actions on seed 0 of its task's `train` split, and returns the score.

Example:
    from envhost_cloudarena.graders import grade_easy

    score = grade_easy(["CHECK_DEPENDENCIES", {"action_type": "STOP"}])
"""

from collections.abc import Iterable, Mapping
from typing import Any

from envhost import Setup
from envhost_cloudarena.accounts.fleet.format import Options
from envhost_cloudarena.episode import review
from envhost_cloudarena.episode.scenario import make_scenario
from envhost_cloudarena.models import Action

__all__ = ["grade_easy", "grade_expert", "grade_hard", "grade_medium", "grade_triage"]

Actions = Iterable[Mapping[str, Any] | int | str] | None


def grade_triage(actions: Actions = None) -> float:
    """Play actions on seed 0 of `triage`.

    Args:
        actions: The actions to play in order, as dicts, names or numbers. If they run out, the rest are `NOOP`.

    Returns:
        The episode's score, from 0 to 1.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _grade("triage", actions)


def grade_easy(actions: Actions = None) -> float:
    """Play actions on seed 0 of `easy`.

    Args:
        actions: The actions to play in order, as dicts, names or numbers. If they run out, the rest are `NOOP`.

    Returns:
        The episode's score, from 0 to 1.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _grade("easy", actions)


def grade_medium(actions: Actions = None) -> float:
    """Play actions on seed 0 of `medium`.

    Args:
        actions: The actions to play in order, as dicts, names or numbers. If they run out, the rest are `NOOP`.

    Returns:
        The episode's score, from 0 to 1.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _grade("medium", actions)


def grade_hard(actions: Actions = None) -> float:
    """Play actions on seed 0 of `hard`.

    Args:
        actions: The actions to play in order, as dicts, names or numbers. If they run out, the rest are `NOOP`.

    Returns:
        The episode's score, from 0 to 1.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _grade("hard", actions)


def grade_expert(actions: Actions = None) -> float:
    """Play actions on seed 0 of `expert`.

    Args:
        actions: The actions to play in order, as dicts, names or numbers. If they run out, the rest are `NOOP`.

    Returns:
        The episode's score, from 0 to 1.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _grade("expert", actions)


def _grade(task: str, actions: Actions) -> float:
    scenario = make_scenario(task, Setup(task, "train", 0, Options()))
    state, _ = review.start(scenario)
    script = ({"action_type": each} if isinstance(each, int | str) else each for each in actions or ())
    while True:
        action = Action.model_validate(next(script, {"action_type": "NOOP"}))
        state, outcome = review.advance(scenario, state, action)
        if outcome.score is not None:
            return outcome.score
