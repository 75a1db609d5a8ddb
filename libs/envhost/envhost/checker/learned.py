"""Checks learned cheats, which are fitted on the oracle's `train` episodes and then play `test`."""

import functools
import random
import statistics
from collections.abc import Mapping
from typing import Any, NamedTuple

from envhost.attributes import contract_method, overrides
from envhost.checker.errors import CheckFailed, NotApplicable, OtherKind
from envhost.checker.fairness import ROUNDING, mean_over_seeds, score_of
from envhost.checker.subject import Subject
from envhost.checker.trial import Trial, label
from envhost.checker.watchdog import begin
from envhost.environment import AnyEnvironment, Demonstration

DEMONSTRATIONS_PER_EPISODE = 5
"""The number of training episodes for the cheats, as a multiple of the number that each policy plays."""


class CheatResult(NamedTuple):
    """A learned cheat's mean score and mean reward on `test`."""

    score: float
    reward: float


def learned_cheats_lose(subject: Subject) -> str:
    """Check that no learned cheat averages over `cheat_limit` on `test`, in the tasks that claim to resist them."""
    if not overrides(subject.env, "learned_cheats"):
        raise OtherKind("it has no learned_cheats()")
    limit, resisting, beaten = subject.env.cheat_limit, [], []
    options = subject.env.options_type.model_validate(subject.options)
    for task in filter(None, subject.tasks):
        dataset = subject.dataset(task)
        if not subject.solver(task) or (dataset and not (dataset.sizes["train"] and dataset.sizes["test"])):
            continue
        begin(f"{task}: resists_learned_cheats()")
        resists = contract_method(subject.env, "resists_learned_cheats")(task, options)
        resisting += [task] if resists else []
        for cheat in _fit(subject, task, DEMONSTRATIONS_PER_EPISODE * subject.usual_episodes):
            score = functools.partial(score_of, subject, task, cheat)
            if resists:
                if (mean := mean_over_seeds(subject, task, cheat, score, limit)) > limit + ROUNDING:
                    raise CheckFailed(f"{task}: the learned cheat {cheat} averages {mean:.3f} on test, over {limit:g}")
            elif (mean := statistics.fmean(map(score, subject.seeds(task, cheat)))) > limit + ROUNDING:
                beaten += [] if subject.one_decision(task) else [f"{cheat} scores {mean:.2f} on {task}"]
    if not subject.learned:
        raise NotApplicable("needs an oracle, and scenarios in both train and test")
    claim = (
        f"they stay within cheat_limit on {', '.join(resisting)}"
        if resisting
        else "no task claims to resist them with these options"
    )
    return "; ".join([claim, *beaten])


def measure(
    env: AnyEnvironment, task: str, options: Mapping[str, Any] | None = None, train: int = 200, test: int = 50
) -> dict[str, CheatResult]:
    """Fit the learned cheats on `train` episodes, and return their results on `test` episodes.

    Tests and benchmarks use this function.
    """
    subject, results = Subject(env, [task], test, options or {}, None), {}
    for cheat in _fit(subject, task, train):
        score = statistics.fmean(score_of(subject, task, cheat, seed) for seed in range(test))
        results[cheat] = CheatResult(score, statistics.fmean(trial.reward for trial in subject.played(task, cheat)))
    return results


def _fit(subject: Subject, task: str, episodes: int) -> list[str]:
    """Fit the task's learned cheats, store them in `subject.learned`, and return their names."""
    solver, dataset, demonstrations = subject.solver(task) or "", subject.dataset(task), []
    for seed in range(min(episodes, dataset.sizes["train"]) if dataset else episodes):
        scenario = subject.build_scenario(task, "train", seed)
        trial = subject.play(Trial(task, "train", seed, solver, scenario))
        if trial.error:
            raise CheckFailed(trial.error)
        demonstrations.append(Demonstration(trial.observations, trial.actions))
    begin(f"{label(task)}: learned_cheats()", loading=True)
    fitted = subject.policy_source.learned_cheats(demonstrations)
    others = [*subject.policies(task), *subject.policy_source.baselines(random.Random(0))]
    if twice := [name for name in fitted if name in others]:
        raise CheckFailed(f"{twice[0]} is the name of both a learned cheat and another policy; rename one")
    subject.learned[task] = fitted
    return list(fitted)
