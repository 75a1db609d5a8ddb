"""The graders that `openenv.yaml` names. Each plays actions on its task's seed-0 queue and returns the score."""

from collections.abc import Iterable, Mapping
from typing import Any

from envhost import Setup
from envhost_aegis.episode.queue import advance, make_queue, start
from envhost_aegis.models import Action, Options

__all__ = ["grade_easy", "grade_expert", "grade_hard", "grade_medium", "grade_triage"]

Actions = Iterable[Action | Mapping[str, Any]]


def grade_easy(actions: Actions | None = None) -> float:
    """Score actions on seed 0 of `easy`."""
    return _score("easy", actions)


def grade_medium(actions: Actions | None = None) -> float:
    """Score actions on seed 0 of `medium`."""
    return _score("medium", actions)


def grade_hard(actions: Actions | None = None) -> float:
    """Score actions on seed 0 of `hard`."""
    return _score("hard", actions)


def grade_triage(actions: Actions | None = None) -> float:
    """Score actions on seed 0 of `triage`."""
    return _score("triage", actions)


def grade_expert(actions: Actions | None = None) -> float:
    """Score actions on seed 0 of `expert`."""
    return _score("expert", actions)


def _score(task: str, actions: Actions | None) -> float:
    """The score of `actions` on the task's seed-0 queue. A queue that they leave unfinished scores 0."""
    queue = make_queue(task, Setup(task, "train", 0, Options()))
    state, _ = start(queue)
    for action in actions or ():
        state, outcome = advance(queue, state, Action.model_validate(action))
        if outcome.score is not None:
            return outcome.score
    return 0.0
