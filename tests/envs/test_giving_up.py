"""In none of our environments does stopping early pay, and its price tells nothing that is hidden."""

import itertools
import math
import random

import pytest

from envhost import play
from envhost.discovery import load_environment
from envhost.local import make_setup
from tests.cloudarena.accounts import fleet, host

ENVS = {name: load_environment(name) for name in ("aegis", "cloudarena", "configdebug")}
every_task = pytest.mark.parametrize(("name", "task"), [(name, t.id) for name, env in ENVS.items() for t in env.tasks])


def leads(env, rollout):
    """For each state but the last, what stopping there earns above what the rollout went on to earn."""
    rewards = [outcome.reward for outcome in rollout.outcomes]
    prices = [env.abandonment_reward(rollout.scenario, state) for state in rollout.states[:-1]]
    return [price - math.fsum(rewards[step:]) for step, price in enumerate(prices)]


@every_task
def test_stopping_beats_random_play_from_no_state(name, task):
    env = ENVS[name]
    for seed in range(1 if name == "configdebug" else 5):
        assert max(leads(env, play(env, env.cheats(random.Random(seed))["random"], task, seed=seed))) <= 0


@pytest.mark.parametrize("task", ["easy", "medium", "hard", "triage"])
@pytest.mark.parametrize(
    ("name", "policy"),
    [("aegis", "always_approve"), *(("cloudarena", f"always_{each}") for each in ("delete", "stop", "resize"))],
)
def test_stopping_does_not_even_beat_a_policy_that_does_harm_at_every_turn(name, policy, task):
    env = ENVS[name]
    assert max(leads(env, play(env, env.cheats(random.Random(0))[policy], task))) <= 0


def test_the_same_holds_for_500_machines_that_are_all_in_use():
    env, options = ENVS["cloudarena"], fleet(*(host(f"i-{number}", cpu=80.0) for number in range(500)))
    for policy in ("random", "always_delete"):
        rollout = play(env, env.cheats(random.Random(0))[policy], "hard", options=options)
        assert rollout.reward < 5 * env.reward_range[0]
        assert max(leads(env, rollout)) <= 0


def test_a_mistake_or_a_harmful_step_before_stopping_gains_nothing_over_a_safe_one():
    env = ENVS["cloudarena"]
    scenario = env.scenario(make_setup(env, "hard"))
    first, _ = env.reset(scenario)

    def then_stop(state, **action):
        state, outcome = env.step(scenario, state, env.action_type(**action))
        return state, outcome.reward + env.abandonment_reward(scenario, state)

    assert then_stop(first, action_type="NOOP", target_id="nothing")[1] < env.abandonment_reward(scenario, first)
    deletions = (then_stop(first, action_type="DELETE", target_id=each) for each in scenario.ids)
    assert max(total for state, total in deletions if state.incidents) < then_stop(first, action_type="NOOP")[1]


@pytest.mark.parametrize(("name", "action", "first"), [("aegis", "FLAG", -50), ("cloudarena", "NOOP", -20.45)])
def test_the_price_follows_from_the_number_of_decisions_alone(name, action, first):
    env = ENVS[name]
    rollouts = (play(env, lambda _: {"action_type": action}, "hard", seed=seed) for seed in range(4))
    (prices,) = {tuple(env.abandonment_reward(each.scenario, state) for state in each.states) for each in rollouts}
    assert prices[0] == pytest.approx(first, abs=0.01)
    assert all(earlier < later for earlier, later in itertools.pairwise(prices))
