"""Checks of what each step returns: rewards, scores, metadata and endings."""

import json
import math
from typing import Any

from envhost.checker.difference import brief
from envhost.checker.errors import CheckFailed, NotApplicable
from envhost.checker.subject import LONGEST_EPISODE, Subject


def nothing_raises(subject: Subject) -> str:
    """Check that no well-formed action raises an exception, even if it is a bad move."""
    trials = list(subject.trials())
    for trial in trials:
        if trial.error:
            raise CheckFailed(trial.error)
    return f"{len(trials):,} episodes, {sum(len(trial.outcomes) for trial in trials):,} steps"


def rewards_in_range(subject: Subject) -> str:
    """Check that every reward is a finite number within `reward_range`."""
    low, high = subject.env.reward_range
    rewards = []
    for where, outcome in subject.steps():
        if not (is_number(outcome.reward) and low <= outcome.reward <= high):
            raise CheckFailed(f"{where}: the reward is {outcome.reward!r}, and reward_range is {low:g} to {high:g}")
        rewards.append(outcome.reward)
    return f"seen {min(rewards):.3g} to {max(rewards):.3g}, declared {low:g} to {high:g}"


def rewards_explained(subject: Subject) -> str:
    """Check that `metadata.reward_components` lists the parts of each reward, and that they add up to it."""
    names: set[str] = set()
    for where, outcome in subject.steps():
        parts = outcome.metadata.get("reward_components")
        if not isinstance(parts, dict) or not all(map(is_number, parts.values())):
            raise CheckFailed(f"{where}: metadata.reward_components must map names to numbers, and is {brief(parts)}")
        if not math.isclose(math.fsum(parts.values()), outcome.reward, abs_tol=1e-6):
            raise CheckFailed(f"{where}: the reward is {outcome.reward!r}, which is not the sum of {brief(parts)}")
        names.update(parts)
    return ", ".join(sorted(names))


def episodes_end(subject: Subject) -> str:
    """Check that every episode ends within `max_steps`."""
    limit = subject.env.max_steps
    for trial in subject.trials():
        if not trial.ended and len(trial.outcomes) >= limit:
            raise CheckFailed(f"{trial.where()}: not done after max_steps ({limit}); end it with done and truncated")
    trials = [trial for trial in subject.trials() if trial.policy in subject.policies(trial.task) and not trial.error]
    if not trials or not all(trial.ended for trial in trials):
        raise NotApplicable(f"needs an oracle or cheats, and follows an episode for {LONGEST_EPISODE:,} steps at most")
    return f"the longest took {max(len(trial.outcomes) for trial in trials)} of {limit} steps"


def endings_scored(subject: Subject) -> str:
    """Check that `score` and `success` are set if and only if `done` is, and that `truncated` implies `done`."""
    low, high = subject.env.score_range
    if not 0 <= low < high <= 1:
        raise CheckFailed(f"score_range is {low:g} to {high:g}; it must be within 0 to 1")
    for where, outcome in subject.steps():
        if not outcome.done:
            if outcome.truncated or outcome.score is not None or outcome.success is not None:
                raise CheckFailed(f"{where}: truncated, score or success is set, but done is not")
        elif not (outcome.score is not None and is_number(outcome.score) and low <= outcome.score <= high):
            raise CheckFailed(f"{where}: the score is {outcome.score!r}, and score_range is {low:g} to {high:g}")
        elif not isinstance(outcome.success, bool):
            raise CheckFailed(f"{where}: success is {outcome.success!r}; the last step must say True or False")
    return ""


def declared_types(subject: Subject) -> str:
    """Check the types of states, observations and progress, and that metadata is JSON and contains the `counts`."""
    env = subject.env
    if env.safety_count is not None and env.safety_count not in env.counts:
        raise CheckFailed(f"safety_count is {env.safety_count!r}, which is not one of counts")
    for trial, step in subject.shown("progress()"):
        pairs = [(trial.states[step], env.state_type), (trial.observations[step], env.observation_type)]
        for value, kind in [*pairs, (env.progress(trial.scenario, trial.states[step]), env.progress_type)]:
            if not isinstance(value, kind):
                raise CheckFailed(f"{trial.where(step)}: got a {type(value).__name__} in place of a {kind.__name__}")
    for where, outcome in subject.steps():
        try:
            json.dumps(outcome.metadata, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise CheckFailed(f"{where}: metadata is not JSON data: {error}") from error
        for count in env.counts:
            if not is_number(outcome.metadata.get(count)):
                raise CheckFailed(f"{where}: counts lists {count!r}, but metadata has no number with that key")
    return ""


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
