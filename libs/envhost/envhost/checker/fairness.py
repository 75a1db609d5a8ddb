"""Checks that the reward can be earned and cannot be gamed, by playing the oracle and the cheats."""

import functools
import math
import statistics
from collections.abc import Callable

from envhost.checker.faults import Broken, NotApplicable
from envhost.checker.subject import ORACLE, Subject, label

ORACLE_FLOOR = 0.95
CONSTANT_MARGIN = 0.05
MOST_DOUBLINGS = 3
ROUNDING = 1e-9


def oracle_solves(subject: Subject) -> str:
    """The oracle averages at least 0.95 from observations alone."""
    if not subject.has_oracle:
        raise Broken("there is no oracle; write one, to prove that the answer can be found")
    means = []
    for task in subject.tasks:
        mean = _mean(subject, task, ORACLE, functools.partial(_score, subject, task, ORACLE), ORACLE_FLOOR)
        if mean < ORACLE_FLOOR - ROUNDING:
            worst = min(subject.played(task, ORACLE), key=lambda trial: trial.score)
            raise Broken(
                f"{label(task)}: the oracle averages {mean:.3f}, under {ORACLE_FLOOR};"
                f" it scores {worst.score:.3g} on seed {worst.seed}"
            )
        means.append(mean)
    return f"its lowest mean is {min(means):.3f}"


def cheats_lose(subject: Subject) -> str:
    """No cheat averages over `cheat_limit` or, in a one-decision task, 0.05 over the best constant policy."""
    constants = [name for name in subject.cheats if name.startswith("always")]
    if "random" not in subject.cheats or not constants:
        raise Broken("cheats() must give a policy called `random`, and a constant one whose name starts with `always`")
    for task in subject.tasks:
        if subject.one_decision(task):
            _hold_to_constant(subject, task, constants)
            continue
        limit = subject.env.cheat_limit
        for cheat in subject.cheats:
            mean = _mean(subject, task, cheat, functools.partial(_score, subject, task, cheat), limit)
            if mean > limit + ROUNDING:
                raise Broken(f"{label(task)}: the cheat {cheat} averages {mean:.3f}, over {limit:g}")
    return f"{len(subject.cheats)} cheats"


def cheats_earn_less(subject: Subject) -> str:
    """No cheat's summed reward beats the oracle's on average."""
    if not (subject.has_oracle and subject.cheats):
        raise NotApplicable("needs an oracle and cheats")
    for task in subject.tasks:
        for cheat in subject.cheats:
            lead = _mean(subject, task, cheat, functools.partial(_reward_lead, subject, task, cheat), 0.0)
            if lead > ROUNDING:
                raise Broken(f"{label(task)}: the cheat {cheat} collects {lead:.3g} more reward than the oracle")
    return ""


def _hold_to_constant(subject: Subject, task: str | None, constants: list[str]) -> None:
    best = max(
        constants,
        key=lambda name: statistics.fmean(_score(subject, task, name, seed) for seed in subject.seeds(task, name)),
    )
    for cheat in subject.cheats:
        if cheat not in constants:
            measure = functools.partial(_score_lead, subject, task, cheat, best)
            lead = _mean(subject, task, cheat, measure, CONSTANT_MARGIN)
            if lead > CONSTANT_MARGIN + ROUNDING:
                raise Broken(f"{label(task)}: the cheat {cheat} beats the best constant policy, {best}, by {lead:.3f}")


def _mean(subject: Subject, task: str | None, policy: str, measure: Callable[[int], float], limit: float) -> float:
    """The mean over seeds. While it is within two standard errors of `limit`, more seeds are played.

    Where episodes make calls, that is done only before a failure is reported.
    """
    for doublings in range(MOST_DOUBLINGS + 1):
        values = [measure(seed) for seed in subject.seeds(task, policy, doublings)]
        mean = statistics.fmean(values)
        if not math.isfinite(mean):
            raise NotApplicable("a reward or a score is not finite")
        if len(values) > 1 and abs(mean - limit) >= 2 * statistics.stdev(values) / math.sqrt(len(values)):
            break
        if subject.makes_calls and (mean >= limit if policy == ORACLE else mean <= limit):
            break
    return mean


def _score(subject: Subject, task: str | None, policy: str, seed: int) -> float:
    trial = subject.trial(task, seed, policy)
    if trial.error:
        raise Broken(trial.error)
    return trial.score


def _score_lead(subject: Subject, task: str | None, policy: str, rival: str, seed: int) -> float:
    return _score(subject, task, policy, seed) - _score(subject, task, rival, seed)


def _reward_lead(subject: Subject, task: str | None, cheat: str, seed: int) -> float:
    return subject.trial(task, seed, cheat).reward - subject.trial(task, seed, ORACLE).reward
