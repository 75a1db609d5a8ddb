"""The five actions, their targets, and what AWS refuses."""

import pytest
from pydantic import ValidationError

from envhost_cloudarena.models import ACTION_NAMES, Action
from tests.cloudarena.accounts import act, fleet, host, parts, result, run

ACCOUNT = fleet(
    host("web", cpu=30),
    host("nano", "t3.nano"),
    host("member", autoscaling_group="pool"),
    host("source", "db.m5.large"),
    host("replica", "db.m5.large", replica_of="source"),
    {"id": "ami", "kind": "image"},
    {"id": "snap", "kind": "snapshot", "size_gb": 100, "attached_to": "ami"},
    {"id": "vol", "kind": "volume", "type": "gp2", "size_gb": 100, "attached_to": "nano"},
    {"id": "eip", "kind": "address", "attached_to": "nano"},
)


@pytest.mark.parametrize(("number", "name"), list(enumerate(ACTION_NAMES)))
def test_an_action_by_number_or_by_name(number, name):
    assert {Action(action_type=each).action_type for each in (number, str(number), name, name.lower())} == {name}


@pytest.mark.parametrize("action_type", [5, -1, True, 1.5, "REBOOT", "", None, [2]])
def test_anything_else_is_malformed(action_type):
    with pytest.raises(ValidationError):
        Action(action_type=action_type)


def test_any_action_but_a_check_moves_on():
    rollout = run(ACCOUNT, act(1), act(2), act(2), act(0))
    assert [each.observation.under_review for each in rollout.outcomes[:4]] == ["web", "nano", "member", "source"]
    assert rollout.states[-1].changes["web"].type == "m6a.xlarge"
    assert rollout.outcomes[-1].done and not rollout.outcomes[-1].truncated


def test_a_named_target_is_not_reviewed_again():
    rollout = run(ACCOUNT, act("STOP", "nano"), act("NOOP"))
    assert [each.observation.under_review for each in rollout.outcomes[:2]] == ["web", "member"]


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        (act("STOP", "nothing"), "no resource 'nothing'"),
        (act("RESIZE", "web", new_type="m7g.large"), "keeps the architecture"),
        (act("RESIZE", "web", new_type="db.m5.large"), "not a known instance type"),
        (act("RESIZE", "web", new_type="m6a.2xlarge"), "already"),
        (act("RESIZE", "nano"), "no smaller type"),
        (act("RESIZE", "vol", new_type="50"), "cannot shrink"),
        (act("RESIZE", "eip"), "can be resized"),
        (act("STOP", "vol"), "can be stopped"),
        (act("STOP", "member"), "would replace it"),
        (act("DELETE", "member"), "would replace it"),
        (act("STOP", "source"), "read replica"),
        (act("STOP", "replica"), "read replica"),
        (act("DELETE", "snap"), "registered image ami"),
        (act("DELETE", "vol"), "attached to nano"),
        (act("DELETE", "eip"), "attached to nano"),
        (act("DELETE", "nano", snapshot=True), "final snapshot"),
    ],
)
def test_a_refusal_is_feedback_and_changes_nothing(action, reason):
    rollout = run(ACCOUNT, action)
    assert reason in rollout.outcomes[0].observation.feedback
    assert parts(rollout.outcomes[0]) == {"action_quality": -0.05}
    assert rollout.states[1] == rollout.states[0].model_copy(update={"steps": 1})


def test_what_blocked_a_change_can_be_removed_first():
    order = ["ami", "snap", "nano", "vol", "eip", "replica"]
    rollout = run(ACCOUNT, *(act("DELETE", each) for each in order), act("STOP", "source"), act("STOP", "nano"))
    assert list(rollout.states[-1].changes) == [*order, "source"]
    assert "has been deleted" in rollout.outcomes[7].observation.feedback
    assert not result(rollout).incidents


def test_checks_run_out_on_hard():
    ids = [each.id for each in run(None, task="hard").first_observation.resources]
    rollout = run(None, *(act(1, each) for each in ids), task="hard")
    last = rollout.outcomes[len(ids) - 1].observation
    assert (len(ids), len(last.findings), last.checks_left, last.feedback) == (40, 32, 0, "No checks are left.")


def test_a_check_turns_14_days_into_90():
    rollout = run(None, act(1))
    before, after = rollout.first_observation.history.cpu_peak, rollout.outcomes[0].observation.history.cpu_peak
    assert (len(before), len(after), after[-14:]) == (14, 90, before)


def test_stalling_is_cut_short_and_still_scored():
    rollout = run(fleet(host("a"), host("b")), act("DELETE"), *[act(1)] * 9)
    assert (len(rollout.outcomes), rollout.outcomes[-1].truncated, rollout.score) == (6, True, 0.5)
