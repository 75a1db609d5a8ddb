"""The `stress` grader."""

import json

import pytest

from envhost import Ending, play
from tests.cloudarena.accounts import ENV, act, fleet, host, result, run


def stress(rollout):
    return ENV.long_graders["stress"].grade(Ending(rollout.scenario, rollout.states[-1], rollout.actions))


def test_doing_nothing_risks_nothing_and_scores_nothing():
    verdict = stress(run(None))
    assert (verdict.value, verdict.details["outage_probability"], verdict.details["saving_usd"]["p95"]) == (0, 0, 0)


def test_deleting_an_idle_host_saves_the_same_in_every_future():
    verdict = stress(run(fleet(host("a")), act("DELETE")))
    assert verdict.value == 1 and set(verdict.details["saving_usd"].values()) == {746.5}


def test_less_headroom_means_more_outages():
    verdicts = [stress(run(fleet(host("a", cpu=cpu)), act("RESIZE"))).details for cpu in (25, 42, 45, 70)]
    safe, tight, on_the_limit, over = (each["outage_probability"] for each in verdicts)
    assert (safe, over) == (0, 1) and 0.05 < tight < 0.3 and on_the_limit == pytest.approx(0.5, abs=0.06)
    assert verdicts[1]["harm_probability"] == {"a": tight}
    assert (verdicts[1]["saving_usd"]["p5"], verdicts[1]["saving_usd"]["p95"]) == (0, 373.25)


def test_surplus_credits_spread_the_saving():
    spread = stress(run(fleet(host("a", cpu=50)), act("RESIZE", new_type="t3.2xlarge"))).details["saving_usd"]
    assert spread["p5"] < spread["p50"] < spread["p95"]


def test_a_reversed_mistake_still_counts_in_the_value():
    options = fleet(host("a", cpu=80), host("b"))
    rollout = run(options, act(2, "a"), act(2, "a", new_type="m6a.2xlarge"), act(4, "b"))
    verdict = stress(rollout)
    assert verdict.details["outage_probability"] == 0 and verdict.value == pytest.approx(rollout.score)


def test_a_grade_is_json_and_the_same_each_time():
    rollout = play(ENV, ENV.oracle(), options=fleet(host("idle"), host("light", cpu=30)))
    verdict = stress(rollout)
    assert verdict == stress(rollout) and json.loads(json.dumps(verdict.details, allow_nan=False)) == verdict.details
    assert 0 < verdict.value <= 1 and verdict.details["best_saving_usd"] == result(rollout).best_saving_usd
