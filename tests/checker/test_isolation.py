"""Environments that keep something between episodes. The checks run in a fork, so nothing here is ever changed."""

import functools
import os
import random

import pytest

from envhost.checker import check_environment
from tests.checker.broken import Altered, GlobalRandom
from tests.checker.sums import Sums, solve

LEAKS = []
KEPT = {}


def leaks(*words):
    def note(kind):
        LEAKS.append(pytest.param(kind, words, id=kind.__name__))
        return kind

    return note


def finding(env):
    (found,) = check_environment(env, only=["isolated_episodes"], episodes=2, tasks=["add"]).findings
    return found


@leaks("alone and then after other episodes: metadata.wins was", "self.wins")
class OnSelf(Altered):
    wins = 0

    def alter(self, outcome):
        outcome.metadata["wins"] = self.wins
        self.wins += bool(outcome.success)


@leaks("metadata.veteran was False, then True", "InTheClass.endings")
class InTheClass(Altered):
    """It shows only once several episodes have ended, and never changes again."""

    endings = []

    def alter(self, outcome):
        outcome.metadata["veteran"] = len(self.endings) > 5
        self.endings.extend([1] * outcome.done)


@leaks("observation.numbers[0] was", "test_isolation.KEPT")
class CachedByTooLittle(Sums):
    def scenario(self, setup):
        return KEPT.setdefault(setup.task, super().scenario(setup))


@leaks("a default argument of InADefault.alter()")
class InADefault(Altered):
    def alter(self, outcome, seen=set()):  # noqa: B006
        outcome.metadata["new"] = str(outcome.observation) not in seen
        seen.update([str(outcome.observation)] * outcome.done)


@leaks("the scenario")
class ChangesItsScenarioAtTheEnd(Sums):
    def step(self, scenario, state, action):
        state, outcome = super().step(scenario, state, action)
        if outcome.success:
            scenario[0].numbers.sort()
        return state, outcome


@functools.cache
def shared_numbers():
    return list(range(100, 104))


@leaks("the cache of tests.checker.test_isolation.shared_numbers()")
class ChangesWhatIsCached(Sums):
    def scenario(self, setup):
        setup.rng().shuffle(numbers := shared_numbers())
        return [each.model_copy(update={"numbers": list(numbers)}) for each in super().scenario(setup)]


@leaks("in turn with other episodes: metadata.steps was 1, then", "test_isolation.KEPT")
class ClearedByEachReset(Sums):
    """One episode after another is right, and so is a last step alone."""

    def reset(self, scenario):
        KEPT["steps"] = 0
        return super().reset(scenario)

    def step(self, scenario, state, action):
        following, outcome = super().step(scenario, state, action)
        if state.round == 0:
            KEPT["steps"] = outcome.metadata["steps"] = KEPT["steps"] + 1
        return following, outcome


@leaks("step 3, alone and then after other episodes: it raised KeyError")
class PreparedByAReset(Sums):
    def reset(self, scenario):
        KEPT["bonus"] = 0
        return super().reset(scenario)

    def step(self, scenario, state, action):
        state, outcome = super().step(scenario, state, action)
        outcome.reward += KEPT["bonus"]
        return state, outcome


@leaks("with its actions taken on seed")
class VerdictCachedByTheAnswer(Sums):
    def step(self, scenario, state, action):
        following, outcome = super().step(scenario, state, action)
        outcome.reward = KEPT.setdefault(action.answer, outcome.reward)
        return following, outcome


@leaks("or the code reads a clock or a global random generator")
class SeedsTheGlobalGenerator(Altered):
    def reset(self, scenario):
        random.seed(solve(scenario[0]))
        return super().reset(scenario)

    def alter(self, outcome):
        outcome.metadata["luck"] = 0 if outcome.done else random.random()


@pytest.mark.parametrize(("kind", "words"), LEAKS)
def test_a_leak_is_caught_and_its_place_is_named(kind, words):
    found = finding(kind())
    assert found.status == "failed"
    assert [each for each in words if each not in found.message] == [], found.message


def test_caches_and_counters_that_change_no_episode_pass():
    class Caches(Sums):
        steps = []

        def scenario(self, setup):
            return KEPT.setdefault((setup.task, setup.split, setup.seed), super().scenario(setup))

        def step(self, scenario, state, action):
            self.steps.append(len(shared_numbers()))
            self.latest = action
            return super().step(scenario, state, action)

    found = finding(Caches())
    assert (found.status, found.message) == ("passed", "18 episodes alone, 8 interleaved")


def test_chance_is_not_taken_for_a_leak():
    found = finding(GlobalRandom())
    assert (found.status, found.message) == (
        "skipped",
        "an episode is not deterministic, even in a fresh process; see the check same_again",
    )


def test_a_step_that_ends_only_a_fresh_process_is_named():
    class NeedsAReset(Sums):
        def reset(self, scenario):
            self.ready = True
            return super().reset(scenario)

        def step(self, scenario, state, action):
            return super().step(scenario, state, action) if hasattr(self, "ready") else os._exit(0)

    (found,) = check_environment(NeedsAReset(), only=["isolated_episodes"], episodes=1).failures
    assert found.check == "calls_return"
    assert found.message.endswith("alone in a fresh process, ended its process with status 0")
