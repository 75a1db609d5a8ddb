"""Explains the correct answer once a case has closed. The explanation uses only that case's records."""

from collections.abc import Collection, Iterable

from envhost_aegis.cases.case import Case
from envhost_aegis.cases.facts import NearMiss
from envhost_aegis.models import Action
from envhost_aegis.scoring.answers import Answer, scored_ids, scored_rules
from envhost_aegis.scoring.rewards import Grade, Grader, Result
from envhost_aegis.world.regulations import REGULATIONS, cited

_VERDICTS: dict[Result, str] = {
    "right": "Right: {}.",
    "false_positives": "Wrong: {} was a false positive.",
    "false_negatives": "Wrong: {} was a false negative.",
    "wrong_severity": "Wrong: that case called for action, but not {}.",
    "undecided": "Undecided: that case had no room for another {}, and was closed.",
}
_TITLES = {rule.citation: rule.title for rule in REGULATIONS}
_MAX_QUOTES = 3
_MAX_QUOTE_LENGTH = 20


def explain(case: Case, action: Action, grade: Grade, cause: str) -> str:
    """Return the feedback as one line. `cause` is the closing decision, or the action that exceeded a limit."""
    answer = case.answer
    sentences = [_VERDICTS[grade.result].format(cause)]
    near_misses = _cited_near_misses(case, action, grade)
    if answer.decision == "APPROVE":
        sentences.append("The right decision was APPROVE, as no rule was met.")
        # A clean `expert` case has two main near misses: its owners and one of its payments.
        nearest = case.near_misses[: 2 if case.file else 1]
        near_misses = list(dict.fromkeys([*nearest, *near_misses]))
    else:
        sentences.append(
            f"The right decision was {answer.decision}, under {answer.rule}, {_TITLES[answer.rule]}. "
            f"Evidence: {_listed(answer.evidence)}. Deciding fact: {answer.fact}"
        )
        if grade.result == "right":
            sentences += _deductions(answer, action, grade)
    for each in near_misses:
        records = f" by {_listed(each.evidence)}" if each.evidence else ""
        sentences.append(f"{each.rule} was not met{records}: {each.fact}")
    return " ".join(" ".join(sentences).split())


def _cited_near_misses(case: Case, action: Action, grade: Grade) -> list[NearMiss]:
    """Return the near misses whose records a FLAG or BLOCK gave as evidence or, if none, whose rule it cited."""
    if action.action_type == "APPROVE" or grade.reward == 1 or grade.result == "undecided":
        return []
    ids = scored_ids(case.answer, action) - case.answer.evidence
    by_evidence = [each for each in case.near_misses if each.evidence & ids]
    if grade.result == "wrong_severity":  # The cited rule may be met too, although a more severe rule decides.
        return by_evidence[:_MAX_QUOTES]
    rules = cited(action.regulation_citation or "") - {case.answer.rule}
    return (by_evidence or [each for each in case.near_misses if each.rule in rules])[:_MAX_QUOTES]


def _deductions(answer: Answer, action: Action, grade: Grade) -> Iterable[str]:
    if grade.reward < 1:
        yield f"It was paid {grade.reward:.2f} of 1."
    if not grade.components["citation"]:
        rules = scored_rules(answer, action)
        fault = f"also named {_quoted(rules - {answer.rule})}" if answer.rule in rules else "did not name that rule"
        yield f"The citation earned nothing, because it {fault}."
    if grade.components["evidence"] < Grader.EVIDENCE:
        ids = scored_ids(answer, action)
        if stray := ids - answer.evidence:
            yield f"The evidence earned nothing, because it included {_quoted(stray)}, which did not prove the case."
        else:
            earned = f"{grade.components['evidence']:.2f} of {Grader.EVIDENCE}"
            yield f"The evidence earned {earned}, because it left out {_listed(answer.evidence - ids)}."


def _listed(ids: Iterable[str]) -> str:
    return ", ".join(sorted(ids))


def _quoted(texts: Collection[str]) -> str:
    """Quote the agent's input, limiting both the number of items and their length."""
    more = f" and {len(texts) - _MAX_QUOTES} more" if len(texts) > _MAX_QUOTES else ""
    return ", ".join(repr(each[:_MAX_QUOTE_LENGTH]) for each in sorted(texts)[:_MAX_QUOTES]) + more
