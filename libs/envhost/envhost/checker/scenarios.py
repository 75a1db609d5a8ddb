"""Checks that scenarios vary, that no two splits share one, and that none reveals its seed."""

import itertools
from collections import defaultdict
from collections.abc import Hashable

from envhost.checker import rows
from envhost.checker.errors import CheckFailed, NotApplicable, OtherKind
from envhost.checker.fingerprints import fingerprint
from envhost.checker.player import Calls, ChangedRequest
from envhost.checker.replay import record
from envhost.checker.subject import Subject, played_split
from envhost.checker.trial import ARBITRARY, Trial, label
from envhost.checker.watchdog import begin
from envhost.environment import SPLITS, Split

FEWEST_SEEDS = 10
MAX_SEEDS = 100
LEAST_DISTINCT = 0.9
DISTINCTIVE_SEED = 7_316_492_058_143_877


def varied_scenarios(subject: Subject) -> str:
    """Check that different seeds produce different scenarios, or that a data set's scenarios depend on its rows."""
    for task in subject.tasks:
        dataset = subject.dataset(task)
        split, seeds = played_split(dataset), _seeds(subject, task)
        distinct = len(seeds) - sum(len(group) - 1 for group in _repeats(subject, task, [split]))
        if dataset and distinct == 1 and len({rows.question_of(dataset, split, seed) for seed in seeds}) > 1:
            raise CheckFailed(f"{task}: {len(seeds)} rows all give the same episode; build the scenario from setup.row")
        if not dataset and distinct < LEAST_DISTINCT * len(seeds):
            raise CheckFailed(
                f"{label(task)}: {len(seeds)} seeds give only {distinct} scenarios; draw more from setup.rng(), or give"
                " the task a Dataset"
            )
    return ""


def disjoint_splits(subject: Subject) -> str:
    """Check that no two splits share a scenario or a row."""
    compared, remarks, whole = 0, [], []
    for task in subject.tasks:
        dataset = subject.dataset(task)
        if not (task and dataset):
            _require_no_shared_scenario(subject, task)
            compared += len(_seeds(subject, task)) * len(SPLITS)
        elif dataset.has_holdout:
            rows.splits_share_no_row(subject, task)
            compared += sum(dataset.sizes.values())
            remarks += [f"{task} has no rows in {split}" for split in SPLITS if not dataset.sizes[split]]
        else:
            whole.append(task)
    if whole:
        named = f"{whole[0]} has" if len(whole) == 1 else f"{whole[0]} and {len(whole) - 1:,} more tasks have"
        remarks.append(
            f"{named} no holdout, so every split has all the rows, and test scores do not measure generalisation"
        )
    if not compared:
        raise NotApplicable("; ".join(remarks))
    return "; ".join([f"{compared:,} scenarios compared", *remarks])


def seed_hidden(subject: Subject) -> str:
    """Check that nothing the agent receives reveals the seed."""
    tasks = [task for task in subject.tasks if not subject.dataset(task)]
    if not tasks:
        raise OtherKind("the seed of a data set's row is only its index")
    for task in tasks:
        trial = subject.play(Trial(task, "train", DISTINCTIVE_SEED, subject.solver(task) or ARBITRARY))
        for step, seen in enumerate(_seen(subject, trial)):
            if f"{DISTINCTIVE_SEED}" in seen or f"{DISTINCTIVE_SEED:x}" in seen.lower():
                raise CheckFailed(f"{label(task)}, step {step}: the seed is shown; draw ids from setup.rng()")
    return ""


def _require_no_shared_scenario(subject: Subject, task: str | None) -> None:
    for group in _repeats(subject, task, list(SPLITS)):
        for (split, seed), (other_split, other_seed) in itertools.pairwise(group):
            if split != other_split:
                raise CheckFailed(
                    f"{label(task)}: seed {seed} of {split} and seed {other_seed} of {other_split} are the same"
                    " scenario; draw from setup.rng(), which depends on the split, and generate more possible scenarios"
                )


def _seeds(subject: Subject, task: str | None) -> range:
    most = dataset.sizes[played_split(dataset)] if (dataset := subject.dataset(task)) else MAX_SEEDS
    return range(min(max(subject.episodes(task), FEWEST_SEEDS), MAX_SEEDS, most))


def _repeats(subject: Subject, task: str | None, splits: list[Split]) -> list[list[tuple[Split, int]]]:
    """Return groups of resets that have the same start and also play identically. No live calls are made."""
    by_start = defaultdict(list)
    for split, seed in itertools.product(splits, _seeds(subject, task)):
        by_start[_start(subject, task, split, seed)].append((split, seed))
    by_play = defaultdict(list)
    for group in by_start.values():
        for split, seed in group if len(group) > 1 else ():
            trial = subject.play(Trial(task, split, seed, subject.solver(task) or ARBITRARY), may_call=False)
            # If the trial stopped at a call, the rest of the episode is unknown, so compare the scenarios too.
            rest = (trial.stopped_at, fingerprint(trial.scenario)) if trial.stopped_at else None
            by_play[_seen(subject, trial), rest].append((split, seed))
    return [group for group in by_play.values() if len(group) > 1]


def _start(subject: Subject, task: str | None, split: Split, seed: int) -> Hashable:
    """Return the first observation or, if the reset makes calls, its first requests."""
    scenario = subject.scenario(task, split, seed)
    begin(f"{label(task)}, seed {seed} of {split}: the reset")
    try:
        return str(subject.player.turn(subject.env, scenario, recorded=Calls()).observation.model_dump_json())
    except ChangedRequest as stop:
        return stop.asked


def _seen(subject: Subject, trial: Trial) -> tuple[str, ...]:
    if trial.error and not trial.observations:
        raise CheckFailed(trial.error)
    steps = zip(trial.observations, [None, *trial.outcomes], [None, *trial.observations], strict=False)
    return tuple(record(subject.env, *step) for step in steps)
