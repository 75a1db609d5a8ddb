"""What our trainers charge for an episode that is not played to its end. They need no model for it."""

import random
import statistics

import pytest

from envhost import Client
from envhost_agents import crashes
from envhost_agents.training import Settings
from envhost_agents.training.play import play, play_out, return_of
from envhost_agents.training.runner import NO_ACTION_CAUSE, EpisodeRunner
from envhost_agents.training.sample import Sample, scripted

SILENCE = Sample((), (), "", None, None)


def mean_return(client, env, act, max_steps=200, **fields):
    runner = EpisodeRunner(client, client.env(env), Settings(trainer="reinforce", env=env, **fields), "giving-up", bool)
    played = play(runner, lambda texts: [act(runner.env) for _ in texts], range(8), "train", max_steps)
    assert len(played) == 8
    return statistics.fmean(map(return_of, played.values()))


def at_random():
    rng = random.Random(0)
    return lambda env: scripted(rng.choice(list(env.choices.values())))


@pytest.mark.parametrize(("env", "task"), [("aegis", "easy"), ("cloudarena", "easy")])
def test_silence_an_invalid_action_and_the_step_limit_lose_to_random_play(full_service, env, task):
    with Client(full_service.url) as client:
        played_on = mean_return(client, env, at_random(), task=task)
        silent = mean_return(client, env, lambda env: SILENCE, task=task)
        assert mean_return(client, env, lambda env: scripted({"no": "such"}), task=task) == silent < played_on
        assert mean_return(client, env, at_random(), max_steps=3, task=task) < played_on


@pytest.mark.slow
def test_a_crashing_action_costs_what_giving_up_does(client, monkeypatch):
    monkeypatch.setattr(crashes, "PAUSES_S", (0,))
    assert mean_return(client, "lamps", lambda env: scripted({"press": "red"}), options={"broken": ["red"]}) == -3


@pytest.mark.slow
def test_beside_single_steps_giving_up_earns_no_more_than_the_worst(client):
    runner = EpisodeRunner(client, client.env("dark"), Settings(trainer="grpo", env="dark"), "giving-up", bool)
    with runner.episodes([0]) as sessions:
        [moves] = runner.step_on_forks([sessions[0]], [[SILENCE, scripted({"press": "look"})]])
        assert ([move.reward for move in moves], sessions[0].forfeit()) == ([-1, -0.1], -0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "cause"), [(SILENCE, NO_ACTION_CAUSE), (scripted({"press": "look"}), "not done after 1 steps")]
)
def test_an_episode_that_is_charged_for_giving_up_is_closed_as_a_forfeit(client, sample, cause):
    runner = EpisodeRunner(client, client.env("dark"), Settings(trainer="reinforce", env="dark"), "giving-up", bool)
    with runner.episodes([0]) as sessions:
        play_out(runner, lambda texts: [sample], sessions.values(), 1)
    assert client.episode(sessions[0].result.episode_id).reason == f"forfeited: {cause}"
