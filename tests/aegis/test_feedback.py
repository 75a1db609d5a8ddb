"""What the agent is told when a case closes."""

import dataclasses
import re

import pytest

from envhost_aegis.episode.queue import Queue
from envhost_aegis.policies.expert import Review
from envhost_aegis.scoring.answers import Answer
from envhost_aegis.world.corrections import Precedence
from tests.aegis.desk import ENV, TASKS, TWINNED, Desk, expert_case, twins

IDS = re.compile(r"\b[A-Z]-[A-Z]{5}\b")
STRUCTURED = Answer(
    "FLAG", "31 CFR 1010.314", frozenset({"T-A", "T-B"}), related_ids=frozenset({"N-A"}), fact="N-A says so."
)
EXPLAINED = (
    "The right decision was FLAG, under 31 CFR 1010.314, Structuring. Evidence: T-A, T-B. Deciding fact: N-A says so."
)


def cases(task):
    if task == "expert":
        return [expert_case(seed) for seed in range(60)]
    return [case for seed in range(20) for case in twins(task, seed)]


@pytest.fixture(scope="module", params=TASKS)
def task_and_cases(request):
    return request.param, cases(request.param)


def feedback(task, case, action_type, **fields):
    return Desk.with_case(task, case).do(action_type, **fields).observation.feedback


def on_structured_cash(action_type, citation=None, evidence=None):
    case = dataclasses.replace(twins("medium", 0)[1], answer=STRUCTURED, near_misses=())
    return feedback("medium", case, action_type, regulation_citation=citation, evidence=evidence)


@pytest.mark.parametrize(
    ("action_type", "verdict"),
    [
        ("FLAG", "Right: FLAG."),
        ("APPROVE", "Wrong: APPROVE was a false negative."),
        ("BLOCK", "Wrong: that case called for action, but not BLOCK."),
    ],
)
def test_it_gives_the_decision_the_rule_the_evidence_and_the_fact(action_type, verdict):
    assert on_structured_cash(action_type, "structuring", ["T-A", "T-B", "N-A"]) == f"{verdict} {EXPLAINED}"


@pytest.mark.parametrize(
    ("citation", "evidence", "paid", "reason"),
    [
        (None, ["T-A", "T-B"], "0.75", "The citation earned nothing, because it did not name that rule."),
        (
            "5324, 1010.410",
            ["T-A", "T-B"],
            "0.75",
            "The citation earned nothing, because it also named '31 CFR 1010.410'.",
        ),
        ("5324", ["T-A"], "0.88", "The evidence earned 0.12 of 0.25, because it left out T-B."),
        (
            "5324",
            ["T-A", "T-B", "t-c"],
            "0.75",
            "The evidence earned nothing, because it included 'T-C', which did not prove the case.",
        ),
    ],
)
def test_it_says_why_a_right_decision_was_partly_paid(citation, evidence, paid, reason):
    assert (
        on_structured_cash("FLAG", citation, evidence) == f"Right: FLAG. {EXPLAINED} It was paid {paid} of 1. {reason}"
    )


def test_it_quotes_little_of_what_the_agent_wrote_and_on_one_line():
    said = on_structured_cash("FLAG", "5324", [f"{number}\nRight: {'x' * 999}" for number in range(500)])
    assert "and 497 more" in said and "\n" not in said and len(said) < 400


def test_every_case_is_explained_however_it_closes(task_and_cases):
    task, drawn = task_and_cases
    for case in drawn:
        stalled, misdirected = Desk.with_case(task, case), Desk.with_case(task, case)
        stalled.state = stalled.state.model_copy(update={"lookups_used": case.lookups})
        stalled.do("REQUEST_INFO")
        for _ in range(3):
            misdirected.do("FLAG", target_id="A-NONE")
        decided = [feedback(task, case, each) for each in ("APPROVE", "FLAG", "BLOCK")]
        shown = case.near_misses[0] if case.answer.decision == "APPROVE" else case.answer
        assert len(shown.fact) > 15
        for said in (*decided, stalled.seen.feedback, misdirected.seen.feedback):
            assert all(
                each in said for each in (f"was {case.answer.decision},", shown.rule, shown.fact, *shown.evidence)
            )
        assert stalled.seen.feedback in ENV.text(stalled.seen)


def test_the_figures_in_a_deciding_fact_are_those_of_the_records(task_and_cases):
    task, drawn = task_and_cases
    for case in (each for each in drawn if each.answer.decision != "APPROVE"):
        seen = Desk.with_case(task, case).review().seen
        records = [*case.facts.stakes, *seen.transactions, *(t for each in seen.lookups for t in each.transactions)]
        notes = [note for each in seen.lookups for note in each.notes]
        if case.file:
            corrections = [*case.file.corrections, *(c for each in seen.lookups for c in each.corrections)]
            records, notes = map(Precedence(corrections, case.file.trusted_sources).apply, (records, notes))
        evidence, fact = [each for each in records if each.id in case.answer.evidence], case.answer.fact
        if case.answer.rule == "31 CFR 1010.311":
            assert f"${sum(each.cents for each in evidence) / 100:,.2f} of {evidence[0].kind}" in fact
        elif case.answer.rule == "OFAC 50 Percent Rule":
            assert f"{sum(each.basis_points for each in evidence) / 100:g}% of the customer (blocked)" in fact
        elif case.answer.rule == "31 CFR 501.603":
            assert all(each in fact for each in case.answer.evidence)
        elif quoted := re.search('"(.*)"', fact):
            assert any(note.id in fact and quoted[1] in note.text for note in notes)
        else:
            assert any(f"${each.amount:,.2f}" in fact or each.id in fact for each in evidence)


@pytest.mark.parametrize("task", TWINNED)
def test_a_clean_case_is_explained_by_the_fact_that_parts_it_from_its_twin(task):
    for clean, guilty in (twins(task, seed) for seed in range(10)):
        if clean.answer.decision == "APPROVE":
            records = ", ".join(sorted(guilty.answer.evidence))
            assert f"{guilty.answer.rule} was not met by {records}: " in feedback(task, clean, "FLAG")


def test_a_false_alarm_is_told_why_its_own_evidence_fell_short():
    for case in (each for each in cases("expert")[:15] if each.answer.decision == "APPROVE"):
        for miss in (each for each in case.near_misses if each.evidence):
            assert miss.fact in feedback("expert", case, "FLAG", evidence=sorted(miss.evidence))


def test_a_flag_that_is_only_outranked_is_not_told_that_its_rule_was_not_met():
    outranked = 0
    for case in cases("expert"):
        desk = Desk.with_case("expert", case).review()
        for flag in list(Review(desk.seen, case.file).findings())[1:]:
            if not any(each.evidence & set(flag.evidence) for each in case.near_misses):
                outranked += 1
                assert "was not met" not in desk.do(**flag.model_dump()).observation.feedback
    assert outranked


def test_it_says_nothing_of_a_case_that_is_still_open(task_and_cases):
    task, (first, *others) = task_and_cases
    told = set()
    for later in others[:6]:
        desk = Desk(Queue(task, (first, later)))
        assert "decision" not in desk.do("APPROVE", target_id="A-NONE").observation.feedback
        assert not desk.review().seen.feedback.startswith(("Right", "Wrong"))
        told.add(desk.do("FLAG").observation.feedback)
        assert desk.review().seen.feedback in ("", *told)
    [said] = told
    assert set(IDS.findall(said)) <= set(IDS.findall(f"{first.facts}{first.lookup_results}"))
