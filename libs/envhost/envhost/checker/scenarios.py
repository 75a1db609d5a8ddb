"""Checks of the scenarios: that there are many, that splits share none, and that none gives its seed away."""

import itertools
from collections import defaultdict
from collections.abc import Hashable

from envhost.checker.faults import Broken
from envhost.checker.player import Calls, ChangedRequest
from envhost.checker.replay import record
from envhost.checker.snapshot import fingerprint
from envhost.checker.subject import ARBITRARY, ORACLE, Subject, Trial, label
from envhost.checker.watch import begin
from envhost.environment import SPLITS, Split

FEWEST_SEEDS = 10
MOST_SEEDS = 100
LEAST_DISTINCT = 0.9
TELLTALE_SEED = 7_316_492_058_143_877


def varied_scenarios(subject: Subject) -> str:
    """Scenarios are generated, not picked from a list."""
    for task in subject.tasks:
        seeds = len(_seeds(subject, task))
        distinct = seeds - sum(len(group) - 1 for group in _repeats(subject, task, ["train"]))
        if distinct < LEAST_DISTINCT * seeds:
            raise Broken(f"{label(task)}: {seeds} seeds give only {distinct} scenarios; draw more from setup.rng()")
    return ""


def disjoint_splits(subject: Subject) -> str:
    """No two splits share a scenario."""
    for task in subject.tasks:
        for group in _repeats(subject, task, list(SPLITS)):
            for (split, seed), (other_split, other_seed) in itertools.pairwise(group):
                if split != other_split:
                    raise Broken(
                        f"{label(task)}: seed {seed} of {split} and seed {other_seed} of {other_split} are the same"
                        " scenario; draw from setup.rng(), which knows the split, and from a large enough space"
                    )
    return f"{sum(len(_seeds(subject, task)) for task in subject.tasks) * len(SPLITS):,} scenarios compared"


def seed_hidden(subject: Subject) -> str:
    """Nothing that the agent gets shows the seed."""
    for task in subject.tasks:
        for step, seen in enumerate(_seen(subject, subject.play(task, TELLTALE_SEED, _best_policy(subject)))):
            if f"{TELLTALE_SEED}" in seen or f"{TELLTALE_SEED:x}" in seen.lower():
                raise Broken(f"{label(task)}, step {step}: the seed is shown; draw ids from setup.rng()")
    return ""


def _seeds(subject: Subject, task: str | None) -> range:
    return range(min(max(subject.episodes(task), FEWEST_SEEDS), MOST_SEEDS))


def _repeats(subject: Subject, task: str | None, splits: list[Split]) -> list[list[tuple[Split, int]]]:
    """Groups of resets that begin alike and also play alike. No call is made."""
    by_start = defaultdict(list)
    for split, seed in itertools.product(splits, _seeds(subject, task)):
        by_start[_start(subject, task, split, seed)].append((split, seed))
    by_play = defaultdict(list)
    for group in by_start.values():
        for split, seed in group if len(group) > 1 else ():
            trial = subject.play(task, seed, _best_policy(subject), split, may_call=False)
            # What would follow a call is unknown, so there the scenarios themselves must be alike too.
            rest = (trial.stopped_at, fingerprint(trial.scenario)) if trial.stopped_at else None
            by_play[_seen(subject, trial), rest].append((split, seed))
    return [group for group in by_play.values() if len(group) > 1]


def _start(subject: Subject, task: str | None, split: Split, seed: int) -> Hashable:
    """The first observation or, if the reset makes calls, its first requests."""
    scenario = subject.scenario(task, seed, split)
    begin(f"{label(task)}, seed {seed} of {split}: the reset")
    try:
        return str(subject.player.turn(subject.env, scenario, recorded=Calls()).observation.model_dump_json())
    except ChangedRequest as stop:
        return stop.asked


def _best_policy(subject: Subject) -> str:
    return ORACLE if subject.has_oracle else ARBITRARY


def _seen(subject: Subject, trial: Trial) -> tuple[str, ...]:
    if trial.error and not trial.observations:
        raise Broken(trial.error)
    outcomes = [None, *trial.outcomes]
    return tuple(record(subject.env, *pair) for pair in zip(trial.observations, outcomes, strict=False))
