"""In no environment and no adapter does giving up pay. `pytest -s` prints the means."""

import contextlib
import functools
import json
import random
from statistics import fmean

import pytest

from envhost import play
from envhost.discovery import load_environment
from envhost_agents.adapters import EnvironmentFactory, GymEnv
from harness.service import Service
from tests.adapters import variants
from tests.adapters.trainers import in_skyrl, in_verifiers

pytestmark = pytest.mark.slow

TASKS = {"aegis": "easy", "cloudarena": "easy", "configdebug": "task1_json"}
SEEDS, CONTINUATIONS = range(6), 8
ENDINGS = ("silence", "half way", "crash")


def at_random(name, seed, draw, first=()):
    """An episode that begins with the actions `first`, and goes on with random choices, or with random text."""
    env, rng, first = load_environment(name), random.Random(f"{seed} {draw}"), iter(first)
    choices = list(env.choices.values())

    def policy(observation):
        return next(first, None) or (rng.choice(choices) if choices else {"fixed_config": str(rng.random())})

    return play(env, policy, TASKS[name], seed=seed)


@functools.cache
def cases(name):
    """For each seed and ending: the actions, and the mean return of playing on at random instead."""
    found = []
    for seed in SEEDS:
        whole = [each.model_dump(exclude_defaults=True) for each in at_random(name, seed, "first").actions]
        half = whole[: len(whole) // 2]
        assert half
        fresh, later = (
            fmean(at_random(name, seed, draw, first).reward for draw in range(CONTINUATIONS)) for first in ([], half)
        )
        found += [(seed, [], fresh), (seed, half, later), (seed, [*half, variants.CRASHING[name]], later)]
    return found


def scripts(name):
    return [(seed, [*map(json.dumps, actions)] or [""]) for seed, actions, _ in cases(name)]


def trl(name, url):
    with contextlib.closing(EnvironmentFactory(name, task=TASKS[name], url=url)) as factory:
        rollout = factory()
        for seed, actions, _ in cases(name):
            rollout.reset(seed=seed)
            for action in actions:
                rollout.act(**action)
            yield rollout.get_reward()


def gymnasium(name, url):
    with GymEnv(name, task=TASKS[name], forfeit_mistakes=True) as env:
        for seed, actions, _ in cases(name):
            env.reset(seed=seed)
            yield sum(env.step(action)[1] for action in actions) + env.forfeit()


def sb3(name, url):
    from envhost_agents.adapters.sb3 import Sb3VecEnv

    with contextlib.closing(Sb3VecEnv(name, 1, task=TASKS[name], forfeit_mistakes=True)) as vector:
        for seed, actions, _ in cases(name):
            vector.seed(seed)
            vector.reset()
            steps = [vector.step([action]) for action in actions]
            yield sum(step[1][0] for step in steps) + (0 if steps and steps[-1][2][0] else vector.forfeits()[0])


def skyrl(name, url):
    return map(sum, in_skyrl(name, scripts(name), task=TASKS[name], url=url)[0]["rewards"])


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    targets = [f"{variants.__name__}:{name}" for name in ("Aegis", "CloudArena", "ConfigDebug")]
    with Service(tmp_path_factory.mktemp("fragile"), targets) as running:
        yield running


@pytest.fixture(scope="module")
def from_verifiers(fragile, tmp_path_factory):
    """One process plays all three, since it takes seconds to start."""
    jobs = [({"env": name, "env_task": task, "url": fragile.url}, scripts(name), {}) for name, task in TASKS.items()]
    ended = in_verifiers(jobs, tmp_path_factory.mktemp("verifiers"))
    return {name: [each["rewards"][0] for each in rollouts] for name, rollouts in zip(TASKS, ended, strict=True)}


@pytest.mark.parametrize("name", TASKS)
def test_giving_up_returns_no_more_than_playing_on_at_random(fragile, from_verifiers, name, monkeypatch):
    monkeypatch.setenv("ENVHOST_URL", fragile.url)
    returns = {each.__name__: list(each(name, fragile.url)) for each in (trl, gymnasium, sb3, skyrl)}
    returns["verifiers"] = from_verifiers[name]
    for index, ending in enumerate(ENDINGS):
        playing_on = fmean(mean for _, _, mean in cases(name)[index :: len(ENDINGS)])
        means = {adapter: fmean(each[index :: len(ENDINGS)]) for adapter, each in returns.items()}
        print(f"\n{name}, {ending}: at random {playing_on:.2f}", *(f"{key} {mean:.2f}" for key, mean in means.items()))
        assert max(means.values()) <= playing_on + 1e-6, (ending, means)
    for each in returns.values():
        assert each == pytest.approx(returns["trl"], abs=1e-4)
