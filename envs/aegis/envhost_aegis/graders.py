"""The task graders, which `openenv.yaml` lists.

Each grader plays a list of actions on seed 0 of its task's `train` split, and returns the score.

Example:
    from envhost_aegis.graders import grade_triage

    score = grade_triage([{"action_type": "APPROVE"}])
"""

from collections.abc import Iterable, Mapping
from typing import Any

from envhost import Setup
from envhost_aegis.episode.queue import advance, make_queue, start
from envhost_aegis.models import Action, Options

__all__ = ["grade_easy", "grade_expert", "grade_hard", "grade_medium", "grade_triage"]

Actions = Iterable[Action | Mapping[str, Any]]


def grade_easy(actions: Actions | None = None) -> float:
    """Play actions on seed 0 of `easy`.

    Args:
        actions: The actions to play in order, as dicts or `Action` models.

    Returns:
        The episode's score from 0 to 1, or 0 if the actions leave a case open.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _score("easy", actions)


def grade_medium(actions: Actions | None = None) -> float:
    """Play actions on seed 0 of `medium`.

    Args:
        actions: The actions to play in order, as dicts or `Action` models.

    Returns:
        The episode's score from 0 to 1, or 0 if the actions leave a case open.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _score("medium", actions)


def grade_hard(actions: Actions | None = None) -> float:
    """Play actions on seed 0 of `hard`.

    Args:
        actions: The actions to play in order, as dicts or `Action` models.

    Returns:
        The episode's score from 0 to 1, or 0 if the actions leave a case open.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _score("hard", actions)


def grade_triage(actions: Actions | None = None) -> float:
    """Play actions on seed 0 of `triage`.

    Args:
        actions: The actions to play in order, as dicts or `Action` models.

    Returns:
        The episode's score from 0 to 1, or 0 if the actions leave a case open.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _score("triage", actions)


def grade_expert(actions: Actions | None = None) -> float:
    """Play actions on seed 0 of `expert`.

    Args:
        actions: The actions to play in order, as dicts or `Action` models.

    Returns:
        The episode's score from 0 to 1, or 0 if the actions leave a case open.

    Raises:
        pydantic.ValidationError: If an action is malformed.
    """
    return _score("expert", actions)


def _score(task: str, actions: Actions | None) -> float:
    """Play `actions` on seed 0 of the task and return the score, or 0 if they leave a case open."""
    queue = make_queue(task, Setup(task, "train", 0, Options()))
    state, _ = start(queue)
    for action in actions or ():
        state, outcome = advance(queue, state, Action.model_validate(action))
        if outcome.score is not None:
            return outcome.score
    return 0.0
