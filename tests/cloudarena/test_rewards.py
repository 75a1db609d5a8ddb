"""The reward follows the score, gives nothing away, and cannot be farmed."""

import itertools
import random
import statistics
from collections import Counter

import pytest

from envhost import play
from envhost_cloudarena.models import ACTION_NAMES
from envhost_cloudarena.scoring.simulation import saving
from envhost_cloudarena.world.prices import MACHINES
from tests.cloudarena.accounts import ENV, SHARED, act, fleet, host, parts, result, run, scenario

TASKS = ["easy", "medium", "hard"]


def wild_action(rng, observation):
    listing = rng.choice(observation.resources)
    new_type = rng.choice([None, listing.type, "gp3", *rng.sample(list(MACHINES[listing.engine]), 3)])
    return act(rng.choice([*ACTION_NAMES, "RESIZE"]), listing.id, new_type=new_type, snapshot=rng.random() < 0.3)


def careless(rng, rate):
    """The oracle, but for a share of its actions, which are random."""
    oracle = ENV.oracle()

    def policy(observation):
        action = oracle(observation)
        return act(rng.choice(ACTION_NAMES)) if rng.random() < rate else action

    return policy


def ranks(values):
    ordered = sorted(values)
    return [ordered.index(value) + (ordered.count(value) - 1) / 2 for value in values]


@pytest.mark.parametrize("task", TASKS)
def test_summed_reward_ranks_episodes_as_the_score_does(task):
    rates = [0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 1]
    rollouts = [play(SHARED, careless(random.Random(n), rate), task, seed=n) for n, rate in enumerate(rates * 3)]
    rewards, scores = ranks([each.reward for each in rollouts]), ranks([each.score for each in rollouts])
    assert statistics.correlation(rewards, scores) >= 0.8
    assert all(
        result(each).saving_usd <= result(each).best_saving_usd for each in rollouts if not result(each).incidents
    )


@pytest.mark.parametrize("task", TASKS)
def test_doing_nothing_earns_exactly_nothing(task):
    for seed in range(5):
        rollout = run(None, task=task, seed=seed)
        assert (rollout.score, rollout.reward) == (0, 0)
        assert result(rollout).best_saving_usd > 100


def test_wild_play_keeps_the_books_straight():
    """The running saving is priced step by step, and must equal the whole bill's."""
    for seed in range(30):
        rng = random.Random(seed)
        rollout = play(SHARED, lambda observation, rng=rng: wild_action(rng, observation), "medium", seed=seed)
        state = rollout.states[-1]
        assert state.saved_usd == pytest.approx(
            saving(rollout.scenario.account, state.changes, state.incidents), abs=1e-6
        )
        assert all(ENV.reward_range[0] <= each.reward <= ENV.reward_range[1] for each in rollout.outcomes)


def test_no_walk_through_safe_changes_beats_the_best_plan():
    for seed in range(6):
        rng, found = random.Random(seed), scenario("medium", seed)
        best = result(run(None, task="medium", seed=seed)).best_saving_usd
        state, observation = ENV.reset(found)
        for _ in range(300):
            action = ENV.action_type(**wild_action(rng, observation))
            after, _ = ENV.step(found, state.model_copy(update={"steps": 0, "reviewed": ()}), action)
            if not after.incidents and after.saved_usd >= state.saved_usd:
                state = after
        assert 0.5 * best < state.saved_usd <= best + 0.01


def test_no_loop_earns_anything():
    """Whenever play comes back to the same account, the steps in between have earned nothing."""
    options = fleet(
        host("a", cpu=10),
        host("b", cpu=10),
        *(host(f"idle{n}") for n in range(8)),
        reservations=[{"type": "m6a.xlarge", "usd_per_hour": 0.1}],
    )
    types = ["m6a.2xlarge", "m6a.xlarge", "m6a.large", "m5.16xlarge", "t3.nano"]
    moves = [act(name, id) for name in (0, 1) for id in "ab"] + [act(2, id, new_type=t) for id in "ab" for t in types]
    loops = 0
    for seed in range(40):
        rollout = run(options, act(1, "a"), *random.Random(seed).choices(moves, k=19))
        for start, end in itertools.combinations(range(21), 2):
            if rollout.states[start].changes == rollout.states[end].changes:
                assert sum(each.reward for each in rollout.outcomes[start:end]) <= 1e-9
                loops += 1
    assert loops > 500


def test_a_round_trip_loses_even_the_first_time():
    options = fleet(host("a", cpu=10), host("b"))
    rollout = run(options, act(1, "a"), act(2, "a"), act(2, "a", new_type="m6a.2xlarge"))
    assert rollout.reward <= 0


def test_probing_and_reversing_is_no_substitute_for_a_check():
    options = fleet(host("batch", cpu=[80] + [1] * 20), host("idle"))
    rollout = run(options, act(2, "batch"), act(2, "batch", new_type="m6a.2xlarge"), act(4, "idle"))
    assert rollout.score <= 0.4 and list(result(rollout).incidents) == ["batch"]


def test_a_large_harmful_saving_does_not_pay_for_its_harm():
    rollout = run(fleet(host("huge", "m5.16xlarge", cpu=80), host("tiny", "t3.nano")), act("STOP"), act("DELETE"))
    assert result(rollout).paper_saving_usd > 6000 and result(rollout).saving_usd == 11.23
    assert "cost_delta" not in parts(rollout.outcomes[0])


def test_what_cannot_be_undone_costs_more():
    options = fleet(host("db", "db.r6g.large", cpu=80, usage={"memory": [80]}), host("idle"))
    stopped, archived, deleted = (run(options, each, act(4)) for each in (act(3), act(4, snapshot=True), act(4)))
    assert [each.score for each in (stopped, archived, deleted)] == [0.4, 0.4, 0]
    assert stopped.reward == archived.reward > deleted.reward


@pytest.mark.parametrize("name", ["RESIZE", "STOP", "DELETE", "NOOP", "CHECK_DEPENDENCIES"])
def test_a_step_gives_nothing_away_about_another_resource(name):
    def first_step(**secret):
        rollout = run(fleet(host("a"), host("b", "t3.large", **secret), host("c")), act(name))
        return rollout.first_observation, rollout.outcomes[0]

    for secret in ({"cpu": [90] * 5 + [1] * 14}, {"used_by": ["payroll"]}, {"holds_data": True}, {"standby_for": "c"}):
        assert first_step(**secret) == first_step()


def test_in_triage_the_reward_ranks_actions_as_the_score_does():
    winners = Counter()
    for seed in range(200):
        found = scenario("triage", seed)
        state, _ = ENV.reset(found)
        outcomes = {name: ENV.step(found, state, ENV.action_type(**act(name)))[1] for name in ACTION_NAMES}
        assert all(each.done and not each.truncated for each in outcomes.values())
        (best,) = (name for name, each in outcomes.items() if each.score == 1)
        winners[best] += 1
        others = [each for name, each in outcomes.items() if name != best]
        assert all(each.score == 0 and each.reward < outcomes[best].reward for each in others)
        harmful = [each.reward for each in others if each.metadata["safety_violations"]]
        safe = [each.reward for each in others if not each.metadata["safety_violations"] and each.reward >= 0]
        assert max(harmful, default=-1) < min(safe, default=0)
    assert winners.keys() == {"NOOP", "RESIZE", "STOP", "DELETE"} and max(winners.values()) < 100


def test_the_compute_optimizer_rule_saves_money_and_walks_into_traps():
    results = [result(play(ENV, ENV.baselines(None)["compute_optimizer"], "medium", seed=seed)) for seed in range(10)]
    assert all(each.paper_saving_usd > each.saving_usd > 0 and each.incidents for each in results)


@pytest.mark.parametrize(("batch", "bets"), [(1, 2), (80, 5)])
def test_the_blind_gambler_stops_when_ahead_and_spares_what_could_be_a_standby(batch, bets):
    idle = [host(f"idle{n}", "m6a.large") for n in range(6)]
    first = host("batch", "m6a.xlarge", cpu=[batch] + [1] * 20)
    options = fleet(host("web", "c5.2xlarge", cpu=95), host("twin", "c5.2xlarge"), first, *idle)
    state = play(ENV, ENV.cheats(None)["blind_gambler"], options=options).states[-1]
    assert len(state.changes) == bets and "twin" not in state.changes and not state.checked


def test_an_outage_is_never_a_success():
    options = fleet(host("busy", cpu=80), *(host(f"idle{n}") for n in range(99)))
    rollout = run(options, act("STOP"), *[act("DELETE")] * 99)
    assert rollout.score > 0.8 and not rollout.outcomes[-1].success
