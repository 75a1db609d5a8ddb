"""The correct answer to a case, and the parts of an action that are compared with it."""

from dataclasses import dataclass

from envhost_aegis.models import Action, Decision
from envhost_aegis.world.regulations import cited


@dataclass(frozen=True)
class Answer:
    """What a case calls for. Related rules and ids are fair to mention: they neither earn nor cost.

    Nor do ids that begin with none of `marked_prefixes`. Each of `shorter_proofs` is a part of the evidence that earns
    as much as the whole. `fact` says what decides, for the feedback.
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
    """The rules that an action cites and that count for or against it."""
    return cited(action.regulation_citation or "") - answer.related_rules


def scored_ids(answer: Answer, action: Action) -> frozenset[str]:
    """The ids in an action's evidence that count for or against it."""
    given = {each.strip().upper() for each in action.evidence or ()} - answer.related_ids - {""}
    return frozenset(each for each in given if each.startswith(answer.scored_prefixes))
