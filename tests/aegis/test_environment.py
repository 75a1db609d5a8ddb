import subprocess
from pathlib import Path

import pytest
from pydantic import ValidationError

from envhost import play
from envhost.checker import check_environment
from envhost.checker.suite import CHECKS
from envhost.discovery import module_folder
from envhost_aegis.models import Action
from envhost_aegis.policies.oracle import decide
from harness.tools import openenv_command
from tests.aegis.desk import ENV, QUEUES, TASKS, TWINNED, Desk, twins
from tests.support.golden import assert_golden


@pytest.mark.parametrize("task", TASKS)
def test_lookups_are_free_until_one_too_many_closes_the_case(task):
    desk = Desk.of(task)
    account = desk.seen.account_metadata
    for left in reversed(range(desk.seen.lookups_left)):
        assert desk.do("REQUEST_INFO").reward == 0.0
        assert (desk.seen.lookups_left, desk.seen.account_metadata) == (left, account)
    outcome = desk.do("REQUEST_INFO")
    assert (outcome.reward, outcome.metadata["reward_components"]) == (-5.0, {"undecided": -5.0})
    assert (outcome.metadata["undecided"], outcome.done) == (1, task == "triage")


@pytest.mark.parametrize("task", QUEUES)
def test_a_decision_shows_the_next_case_with_a_fresh_budget(task):
    desk = Desk.of(task, cases=2)
    budget = desk.seen.lookups_left
    assert not desk.review().do("FLAG").done
    assert desk.seen.account_metadata == desk.queue.cases[1].account
    assert (desk.seen.lookups, desk.seen.lookups_left, desk.seen.cases_left) == ((), budget, 1)
    assert desk.do("FLAG").done
    assert (desk.seen.transactions, desk.seen.cases_left) == ((), 0)


def test_counts_and_progress_follow_the_decisions():
    desk = Desk.of("medium", cases=20)
    bad = [case.answer.decision != "APPROVE" for case in desk.queue.cases]
    outcomes = [desk.do(action) for action in ["APPROVE"] * 10 + ["BLOCK"] * 10]
    expected = {
        "right": bad[:10].count(False),
        "false_negatives": bad[:10].count(True),
        "false_positives": bad[10:].count(False),
        "wrong_severity": bad[10:].count(True),
    }
    assert all(expected.values())
    assert outcomes[-1].metadata.items() >= expected.items()
    assert ENV.progress(desk.queue, desk.state).model_dump().items() >= {"current_tier": "medium", **expected}.items()
    assert (outcomes[-1].score, outcomes[-1].success) == (0.0, False)


def test_a_decision_on_another_target_gets_feedback_and_cannot_stall():
    desk = Desk.of("easy")
    for _ in range(2):
        assert desk.do("APPROVE", target_id="A-OTHER").reward == 0.0
        assert "'A-OTHER' is not the account under review" in desk.seen.feedback
        assert desk.seen.cases_left == 10
    assert desk.do("APPROVE", target_id="A-OTHER").reward == -5.0
    desk.do("APPROVE", target_id=desk.seen.account_metadata.target_id.lower())
    assert desk.seen.cases_left == 8


@pytest.mark.parametrize(
    ("fields", "feedback"),
    [({"topic": "ownership", "target_id": "P-NONE"}, "no ownership for 'P-NONE'"), ({"topic": "regulation"}, "query")],
)
def test_a_mistaken_lookup_gets_feedback_and_is_spent(fields, feedback):
    desk = Desk.of("hard")
    assert desk.do("REQUEST_INFO", **fields).reward == 0.0
    assert feedback in desk.seen.feedback
    assert (desk.seen.lookups, desk.seen.lookups_left) == ((), 7)


@pytest.mark.parametrize(
    "action", [{}, {"action_type": "WAIT"}, {"action_type": "FLAG", "topic": "x"}, {"action_type": "FLAG", "why": ""}]
)
def test_a_malformed_action_is_refused(action):
    with pytest.raises(ValidationError):
        Action.model_validate(action)


def test_lookups_can_be_narrowed_to_a_party_or_an_account():
    desk = Desk.with_case("hard", next(c for s in range(50) if (c := twins("hard", s)[1]).pivot == "share returned"))
    assert desk.ask("Customer File").parties == (desk.case.customer,)
    graph = desk.ask("ownership")
    assert graph.stakes == desk.case.facts.stakes
    top = next(each for each in graph.parties if each.id not in {stake.company for stake in graph.stakes})
    assert desk.ask("ownership", target_id=top.id).stakes == ()
    assert desk.ask("customer_file", target_id=top.id).parties == (top,)
    assert desk.ask("screening", target_id=top.id).subject == top.name
    hop = next(
        each
        for each in desk.case.facts.transactions
        if each.kind == "transfer_out" and each not in desk.seen.transactions
    )
    linked = desk.ask("history", target_id=hop.account).transactions
    assert hop in linked
    assert all(hop.account in (each.account, each.counterparty) for each in linked)


@pytest.mark.parametrize(
    ("query", "first"),
    [("31 U.S.C. 5324", "31 CFR 1010.314"), ("wire sender address", "31 CFR 1010.410"), ("weak alias", "OFAC FAQ 124")],
)
def test_rule_texts_are_retrieved_by_citation_or_keyword(query, first):
    assert Desk.of("easy").ask("regulation", query=query).regulations[0].citation == first


@pytest.mark.parametrize("topic", ["screening", "regulation"])
@pytest.mark.parametrize("query", ["---", "\x00", "<b>{0}</b>", "🙂"])
def test_an_odd_query_finds_nothing(topic, query):
    desk = Desk.of("easy")
    found = desk.ask(topic, query=query)
    assert (found.candidates, found.regulations) == ((), ())
    assert "nothing found" in ENV.text(desk.seen)


@pytest.mark.parametrize("task", TWINNED)
def test_the_text_and_the_view_show_the_evidence(task):
    for seed in range(20):
        desk = Desk.with_case(task, twins(task, seed)[1]).review()
        view = "".join(widget.model_dump_json() for widget in ENV.view(desk.seen))
        assert all(each in ENV.text(desk.seen) and each in view for each in desk.case.answer.evidence)
    desk.do(**decide(desk.seen).model_dump())
    assert [widget.tone for widget in ENV.view(desk.seen)] == ["good", "plain"]


@pytest.mark.parametrize("task", ENV.tasks, ids=TASKS)
def test_a_task_grader_scores_actions_on_seed_zero(task):
    actions = play(ENV, ENV.oracle(), task.id).actions
    assert task.grader() == 0.0
    assert task.grader(actions[:-1]) == 0.0
    assert task.grader([each.model_dump() for each in actions]) == 1.0


def test_the_choices_can_decide_any_triage_case():
    for seed in range(20):
        desk = Desk.of("triage", seed)
        assert desk.do(**ENV.choices[desk.case.answer.decision]).success


def test_golden_episodes():
    assert_golden(ENV, Path(__file__).with_name("golden.json"))


@pytest.mark.slow
def test_the_contract_is_kept():
    """Only the checks of scores need full queues. The others rebuild a scenario for each replay, so theirs is short."""
    of_scores = ["task_graders", "oracle_solves", "cheats_lose", "cheats_earn_less", "giving_up_loses"]
    others = [name for name in CHECKS if name not in of_scores]
    assert check_environment(ENV, episodes=3, only=of_scores).failures == []
    assert check_environment(ENV, episodes=2, only=others, options={"cases": 2}).failures == []


@pytest.mark.slow
def test_openenv_accepts_the_manifest():
    command = openenv_command("validate", module_folder(ENV), "--level", "static")
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "PASS" in result.stdout
