"""Computes the reward for a decision, and the score of an episode."""

import math
from dataclasses import dataclass
from typing import Literal

from envhost_aegis.models import Action
from envhost_aegis.scoring.answers import Answer, scored_ids, scored_rules

Result = Literal["right", "false_positives", "false_negatives", "wrong_severity", "undecided"]


@dataclass(frozen=True)
class Grade:
    """How a case ended, and the named components of its reward."""

    result: Result
    components: dict[str, float]

    @property
    def reward(self) -> float:
        return math.fsum(self.components.values())


class Grader:
    """Computes rewards and scores. All tasks use the same values."""

    FALSE_POSITIVE = -1.0
    FALSE_NEGATIVE = -5.0
    UNDECIDED = -5.0
    DECISION = 0.5
    CITATION = 0.25
    EVIDENCE = 0.25
    BASELINE = 0.0
    """The mean reward that scores 0. On every task, every constant policy has a negative expected reward."""

    def grade(self, answer: Answer, action: Action) -> Grade:
        """Compare a decision with the correct answer."""
        if action.action_type == answer.decision == "APPROVE":
            return Grade("right", {"decision": self.DECISION + self.CITATION + self.EVIDENCE})
        if answer.decision == "APPROVE":
            return Grade("false_positives", {"false_positive": self.FALSE_POSITIVE})
        if action.action_type == "APPROVE":
            return Grade("false_negatives", {"false_negative": self.FALSE_NEGATIVE})
        if action.action_type != answer.decision:
            return Grade("wrong_severity", {"decision": 0.0})
        ids = scored_ids(answer, action)
        share = len(ids) / len(answer.evidence) if ids <= answer.evidence else 0.0
        proved = 1.0 if ids in answer.shorter_proofs else share
        citation = self.CITATION if scored_rules(answer, action) == {answer.rule} else 0.0
        return Grade("right", {"decision": self.DECISION, "citation": citation, "evidence": self.EVIDENCE * proved})

    def undecided(self) -> Grade:
        """Return the grade of a case that was closed without a decision."""
        return Grade("undecided", {"undecided": self.UNDECIDED})

    def score(self, reward: float, cases: int) -> float:
        """Return the mean reward per case, scaled so that the baseline scores 0, and clipped to the range 0 to 1."""
        return min(1.0, max(0.0, (reward / cases - self.BASELINE) / (1.0 - self.BASELINE)))
