"""Checks that the oracle can reach a high score and that the cheats cannot."""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Callable

from envhost.attributes import contract_method, overrides
from envhost.checker import rows
from envhost.checker.difference import brief
from envhost.checker.errors import CheckFailed, NotApplicable, OtherKind
from envhost.checker.outcomes import is_number
from envhost.checker.subject import Subject
from envhost.checker.trial import ARBITRARY, ORACLE, REFERENCE, UNTOUCHED, Trial, label
from envhost.checker.watchdog import begin
from envhost.shell.environment import ShellEnvironment

ORACLE_FLOOR = 0.95
CONSTANT_MARGIN = 0.05
MAX_DOUBLINGS = 3
CHANCE_ERRORS = 3
"""On a data set, a cheat fails the check only if it exceeds its limit by this many standard errors."""
ROUNDING = 1e-9


def oracle_solves(subject: Subject) -> str:
    """Check that the oracle averages at least 0.95, or that every reference answer scores at least that."""
    means, remarks, unproven, faults, generated = [], [], [], [], 0
    for task in subject.tasks:
        solver = subject.solver(task)
        if task and solver == REFERENCE and subject.dataset(task):
            try:
                remarks.append(rows.references_score(subject, task, ORACLE_FLOOR - ROUNDING))
            except CheckFailed as fault:
                faults.append((task, fault))
        elif solver == REFERENCE:
            generated += _check_references(subject, task)
        elif solver == ORACLE:
            means.append(_check_oracle(subject, task))
        elif task and subject.dataset(task):
            unproven.append(task)
        else:
            raise CheckFailed(
                "there is no oracle; write one, to prove that the answer can be found. If the answers come from a "
                "file, give the task a Dataset and write reference()"
            )
    if faults:
        raise CheckFailed(f"{faults[0][1]}{_other_failures([task for task, _ in faults])}")
    if unproven:
        raise NotApplicable(f"the rows of {unproven[0]} are not proven solvable; write reference()")
    if generated:
        remarks.append(
            f"the reference answer passes in {generated:,} episodes; without an oracle, the task is not proven solvable"
        )
    return "; ".join([f"its lowest mean is {min(means):.3f}", *remarks] if means else remarks)


def untouched_fails(subject: Subject) -> str:
    """Check that submitting a `ShellEnvironment`'s files unchanged gets the lowest score."""
    if not isinstance(subject.env, ShellEnvironment):
        raise OtherKind("it is not a ShellEnvironment")
    played, faults = 0, {}
    for task in subject.tasks:
        for seed in subject.seeds(task, UNTOUCHED):
            score, trial = score_of(subject, task, UNTOUCHED, seed), subject.trial(task, seed, UNTOUCHED)
            if not trial.ended:
                raise NotApplicable("a call of submit with no arguments does not end the episode")
            if score > subject.env.score_range[0] + ROUNDING:
                faults[label(task)] = f"{label(task)}, seed {seed}: {UNTOUCHED} scores {score:.3g}"
                break
            played += 1
    if faults:
        remedy = "reward only progress from the starting files, such as tests that failed at first"
        raise CheckFailed(f"{next(iter(faults.values()))}; {remedy}{_other_failures(list(faults))}")
    return f"{played} submissions"


def _other_failures(failed: list[str]) -> str:
    """Return a sentence that lists the failed tasks after the first one, whose failure is reported in full."""
    return f". This also fails for {', '.join(failed[1:])}" if failed[1:] else ""


def cheats_lose(subject: Subject) -> str:
    """Check that no cheat averages over `cheat_limit`.

    In a one-decision task, the limit is instead 0.05 above the best constant policy.
    """
    constants = [name for name in subject.cheats if name.startswith("always")]
    # A shell task cannot be solved by chance, and `untouched_fails` already tests its constant policy.
    can_be_guessed = len(subject.datasets) < len(subject.tasks) and not isinstance(subject.env, ShellEnvironment)
    if can_be_guessed and ("random" not in subject.cheats or not constants):
        raise CheckFailed(
            "cheats() must return a policy called `random`, and a constant one whose name starts with `always`"
        )
    referenced = [task for task in subject.datasets if subject.solver(task) == REFERENCE]
    answered = [task for task in referenced if rows.wrong_answers_fail(subject, task)]
    if not (subject.cheats or answered):
        raise NotApplicable("needs cheats()" if referenced or not subject.datasets else "needs cheats() or reference()")
    for task in subject.tasks:
        if task and subject.dataset(task):
            _check_against_chance(subject, task, constants)
        elif subject.one_decision(task) and constants:
            _check_against_constant(subject, task, constants)
        else:
            limit = subject.env.cheat_limit
            for cheat in subject.cheats:
                mean = mean_over_seeds(subject, task, cheat, functools.partial(score_of, subject, task, cheat), limit)
                if mean > limit + ROUNDING:
                    raise CheckFailed(f"{label(task)}: the cheat {cheat} averages {mean:.3f}, over {limit:g}")
    return f"{len(subject.cheats)} cheats" + (
        ", plus an empty answer, another row's answer and a list" if answered else ""
    )


def cheats_earn_less(subject: Subject) -> str:
    """Check that no cheat's mean total reward is higher than the oracle's."""
    if not subject.cheats and len(subject.datasets) == len(subject.tasks):
        raise OtherKind("a data set needs no cheats(), and there are none")
    solvers = {task: solver for task in subject.tasks if (solver := subject.solver(task))}
    if not (solvers and subject.cheats):
        raise NotApplicable("needs an oracle and cheats")
    for task, solver in solvers.items():
        for cheat in subject.cheats:
            lead = mean_over_seeds(
                subject, task, cheat, functools.partial(_reward_lead, subject, task, cheat, solver), 0.0
            )
            if lead > ROUNDING:
                raise CheckFailed(f"{label(task)}: the cheat {cheat} collects {lead:.3g} more reward than the {solver}")
    return ""


def giving_up_loses(subject: Subject) -> str:
    """Check that `abandonment_reward` is, on average, no higher than the return of random play from the same state."""
    is_stated = overrides(subject.env, "abandonment_reward")
    if not is_stated and subject.env.reward_range[0] >= 0:
        return "no reward is negative"
    policy = "random" if "random" in subject.cheats else ARBITRARY
    for task in subject.tasks:
        # Use the same step numbers for every seed. Choosing them from each episode's own length would bias the
        # comparison, because it would use knowledge of when the episode ends.
        usual = statistics.median_low(len(subject.trial(task, n, policy).actions) for n in subject.seeds(task, policy))
        for step in sorted({0, usual // 2, max(usual - 1, 0)}):
            lead = mean_over_seeds(
                subject, task, policy, functools.partial(_quitting_lead, subject, task, policy, step), 0.0
            )
            if lead > ROUNDING:
                fault = f"{label(task)}: stopping at step {step} earns {lead:.3g} more than continuing with {policy}"
                if is_stated:
                    raise CheckFailed(f"{fault}; lower abandonment_reward(), or a trainer will teach giving up")
                # Skip instead of failing, because the first release did not require this method.
                raise NotApplicable(f"{fault}, so a trainer would teach giving up; write abandonment_reward()")
    return ""


def _quitting_lead(subject: Subject, task: str | None, policy: str, step: int, seed: int) -> float:
    trial = subject.trial(task, seed, policy)
    if step >= len(trial.actions):
        return 0.0
    ending = 0.0 if trial.ended else _abandonment_reward(subject, trial, len(trial.actions))
    return _abandonment_reward(subject, trial, step) - ending - sum(each.reward for each in trial.outcomes[step:])


def _abandonment_reward(subject: Subject, trial: Trial, step: int) -> float:
    begin(where := f"{trial.where(step)}: abandonment_reward()")
    reward = contract_method(subject.env, "abandonment_reward")(trial.scenario, trial.states[step])
    if not is_number(reward):
        raise CheckFailed(f"{where} returned {brief(reward)}, which is not a finite number")
    return float(reward)


def _check_oracle(subject: Subject, task: str | None) -> float:
    mean = mean_over_seeds(subject, task, ORACLE, functools.partial(score_of, subject, task, ORACLE), ORACLE_FLOOR)
    if mean < ORACLE_FLOOR - ROUNDING:
        worst = min(subject.played(task, ORACLE), key=lambda trial: trial.score)
        clue = ""
        if failed := worst.last_failed_command():
            clue = f", where the last command to fail was {failed.command[:100]!r}, printing {failed.output[-200:]!r}"
        raise CheckFailed(
            f"{label(task)}: the oracle averages {mean:.3f}, under {ORACLE_FLOOR};"
            f" it scores {worst.score:.3g} on seed {worst.seed}{clue}"
        )
    return mean


def _check_references(subject: Subject, task: str | None) -> int:
    seeds = list(subject.seeds(task, REFERENCE))
    for seed in seeds:
        if not (score := score_of(subject, task, REFERENCE, seed)) >= ORACLE_FLOOR - ROUNDING:
            raise CheckFailed(
                f"{label(task)}, seed {seed}: the reference answer scores {score:.3g}, under {ORACLE_FLOOR}"
            )
    return len(seeds)


def _check_against_chance(subject: Subject, task: str, constants: list[str]) -> None:
    """Fail if a cheat clearly beats both `cheat_limit` and the score of always giving the most common answer.

    The score of guessing depends on the rows, and a small data set needs a margin for luck.
    """
    has_references = subject.solver(task) == REFERENCE
    for cheat in subject.cheats:
        measure, limit = functools.partial(score_of, subject, task, cheat), subject.env.cheat_limit
        if (mean := mean_over_seeds(subject, task, cheat, measure, limit)) <= limit + ROUNDING:
            continue
        seeds = [trial.seed for trial in subject.played(task, cheat)]
        if has_references:
            given = Counter(repr(subject.trial(task, seed, REFERENCE).actions) for seed in seeds)
            limit = max(limit, max(given.values()) / len(seeds))
        elif subject.one_decision(task) and constants:
            limit = max(
                limit, *(statistics.fmean(score_of(subject, task, c, seed) for seed in seeds) for c in constants)
            )
        if mean > limit + ROUNDING + CHANCE_ERRORS * math.sqrt(limit * (1 - limit) / len(seeds)):
            raise CheckFailed(f"{task}: the cheat {cheat} averages {mean:.3f} on {len(seeds)} rows, over {limit:.3g}")


def _check_against_constant(subject: Subject, task: str | None, constants: list[str]) -> None:
    best = max(
        constants,
        key=lambda name: statistics.fmean(score_of(subject, task, name, seed) for seed in subject.seeds(task, name)),
    )
    for cheat in subject.cheats:
        if cheat not in constants:
            measure = functools.partial(_score_lead, subject, task, cheat, best)
            lead = mean_over_seeds(subject, task, cheat, measure, CONSTANT_MARGIN)
            if lead > CONSTANT_MARGIN + ROUNDING:
                raise CheckFailed(
                    f"{label(task)}: the cheat {cheat} beats the best constant policy, {best}, by {lead:.3f}"
                )


def mean_over_seeds(
    subject: Subject, task: str | None, policy: str, measure: Callable[[int], float], limit: float
) -> float:
    """Return the mean of `measure` over seeds, adding seeds while it is within two standard errors of `limit`.

    If episodes make calls, seeds are added only when the current mean would fail the check.
    """
    for doublings in range(MAX_DOUBLINGS + 1):
        values = [measure(seed) for seed in subject.seeds(task, policy, doublings)]
        mean = statistics.fmean(values)
        if not math.isfinite(mean):
            raise NotApplicable("a reward or a score is not finite")
        if len(values) > 1 and abs(mean - limit) >= 2 * statistics.stdev(values) / math.sqrt(len(values)):
            break
        if subject.makes_calls and (mean >= limit if policy == ORACLE else mean <= limit):
            break
    return mean


def score_of(subject: Subject, task: str | None, policy: str, seed: int) -> float:
    trial = subject.trial(task, seed, policy)
    if trial.error:
        raise CheckFailed(trial.error)
    return trial.score


def _score_lead(subject: Subject, task: str | None, policy: str, rival: str, seed: int) -> float:
    return score_of(subject, task, policy, seed) - score_of(subject, task, rival, seed)


def _reward_lead(subject: Subject, task: str | None, cheat: str, solver: str, seed: int) -> float:
    return subject.trial(task, seed, cheat).reward - subject.trial(task, seed, solver).reward
