"""The graders that `openenv.yaml` names. Each plays actions on its task's seed-0 account and returns the score."""

from collections.abc import Iterable, Mapping
from typing import Any

from envhost import Setup
from envhost_cloudarena.accounts.fleet.format import Options
from envhost_cloudarena.episode import review
from envhost_cloudarena.episode.scenario import make_scenario
from envhost_cloudarena.models import Action

__all__ = ["grade_easy", "grade_expert", "grade_hard", "grade_medium", "grade_triage"]

Actions = Iterable[Mapping[str, Any] | int | str] | None
"""Whole actions, or just their names or numbers. Resources that they do not reach are left alone."""


def grade_triage(actions: Actions = None) -> float:
    return _grade("triage", actions)


def grade_easy(actions: Actions = None) -> float:
    return _grade("easy", actions)


def grade_medium(actions: Actions = None) -> float:
    return _grade("medium", actions)


def grade_hard(actions: Actions = None) -> float:
    return _grade("hard", actions)


def grade_expert(actions: Actions = None) -> float:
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
