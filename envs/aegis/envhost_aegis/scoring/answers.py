"""The correct answer to a case, and the parts of an action that are compared with it."""

from dataclasses import dataclass

from envhost_aegis.models import Action, Decision
from envhost_aegis.world.regulations import cited


@dataclass(frozen=True)
class Answer:
    """The correct answer to a case.

    Attributes:
        rule: The citation of the deciding rule.
        evidence: The ids that prove the decision.
        related_rules: Rules that may be cited without affecting the reward.
        related_ids: Ids that may be given as evidence without affecting the reward.
        fact: The deciding fact, in words, for the feedback.
        scored_prefixes: An id affects the reward only if it starts with one of these.
        shorter_proofs: Subsets of the evidence that earn as much as all of it.
    """

    decision: Decision
    rule: str = ""
    evidence: frozenset[str] = frozenset()
    related_rules: frozenset[str] = frozenset()
    related_ids: frozenset[str] = frozenset()
    fact: str = ""
    scored_prefixes: tuple[str, ...] = ("",)
    shorter_proofs: frozenset[frozenset[str]] = frozenset()


def scored_rules(answer: Answer, action: Action) -> set[str]:
    """Return the cited rules that affect the reward."""
    return cited(action.regulation_citation or "") - answer.related_rules


def scored_ids(answer: Answer, action: Action) -> frozenset[str]:
    """Return the ids in the action's evidence that affect the reward."""
    given = {each.strip().upper() for each in action.evidence or ()} - answer.related_ids - {""}
    return frozenset(each for each in given if each.startswith(answer.scored_prefixes))
