"""Checks of a task's data set: its reference answers score, wrong ones do not, and its splits share no row."""

import hashlib
import itertools
import json
import random
import time
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from envhost.checker.difference import brief
from envhost.checker.errors import CheckFailed
from envhost.checker.subject import Subject
from envhost.checker.trial import REFERENCE, Trial
from envhost.checker.watchdog import begin
from envhost.datasets import Dataset, Questions
from envhost.datasets.columns import PROMPT_NAMES
from envhost.environment import SPLITS, Split
from envhost.local import reference_actions
from envhost.tools.environment import ToolCall
from envhost.verifiers import final_answer

MAX_ROWS = 100_000
ROWS_BUDGET_S = 20.0
"""The time budget for testing the reference answers of one task."""
FEW_ROWS = 24
MAX_PASSED_OVER = 200
"""Stop once rows that need a call outnumber the tested rows by this many, and assume that the rest need one too."""
MAX_NAMED = 3
MAX_CONFIRMED = 200

Place = tuple[Split, int]


def shuffled(dataset: Dataset, most: int) -> list[Place]:
    """Return the split and seed of up to `most` distinct rows, from all splits, in a fixed shuffled order."""
    splits = SPLITS if dataset.has_holdout else SPLITS[:1]
    rng, sizes = random.Random(0), dataset.sizes
    drawn = [[(split, seed) for seed in rng.sample(range(sizes[split]), min(sizes[split], most))] for split in splits]
    return [place for places in itertools.zip_longest(*drawn) for place in places if place][:most]


def row_at(dataset: Dataset, split: Split, seed: int) -> dict[str, Any]:
    return dict(json.loads(bytes(dataset.draw(split, seed).values)))


def question_of(dataset: Dataset, split: Split, seed: int) -> str:
    """Return a row's normalized question, or the whole row if it has no question column."""
    return _normalize(_question(row := row_at(dataset, split, seed)) or row)


def new_trial(subject: Subject, task: str, place: Place, policy: str) -> Trial:
    """Create a trial with an uncached scenario. If building it fails, playing the trial reports the error."""
    try:
        return Trial(task, *place, policy, subject.build_scenario(task, *place))
    except Exception:
        return Trial(task, *place, policy)


def references_score(subject: Subject, task: str, floor: float) -> str:
    """Check that the reference answers score at least `floor`. Only a few rows that need calls are tested."""
    dataset, began = subject.datasets[task], time.monotonic()
    tried, costly, failed = 0, 0, list[Trial]()
    for place in shuffled(dataset, MAX_ROWS):
        if costly > MAX_PASSED_OVER + tried or (tried >= FEW_ROWS and time.monotonic() - began > ROWS_BUDGET_S):
            break
        trial = subject.play(new_trial(subject, task, place, REFERENCE), may_call=False)
        if trial.stopped_at:
            if (costly := costly + 1) > subject.episodes(task):
                continue
            trial = subject.play(new_trial(subject, task, place, REFERENCE))
        tried += 1
        if trial.error or not trial.score >= floor:
            failed.append(trial)
    if failed:
        first = sorted(failed, key=lambda trial: (SPLITS.index(trial.split), trial.seed))[:MAX_NAMED]
        raise CheckFailed(
            f"{task}: in {len(failed):,} of {tried:,} rows the reference answer scores too low: "
            f"{'; '.join(_describe(dataset, trial) for trial in first)}; correct those rows or the verifier"
        )
    total = sum(dataset.sizes.values()) if dataset.has_holdout else dataset.sizes["train"]
    tested = "all" if tried == total else f"a sample of {tried:,} of the"
    return f"the reference answer passes in {tested} {total:,} rows of {task}"


def _describe(dataset: Dataset, trial: Trial) -> str:
    row = row_at(dataset, trial.split, trial.seed)
    named = f"seed {trial.seed} of {trial.split}, {brief(_question(row) or row)}"
    if trial.error:
        return f"{named}: {trial.error.removeprefix(f'{trial.where()}: ')}"
    result = f"scores {trial.score:.3g}" if trial.ended else "does not end the episode"
    more = f", with its {len(trial.actions) - 1} further actions," if len(trial.actions) > 1 else ""
    return f"{named}: {brief(trial.actions[0].model_dump(mode='json', exclude_defaults=True))}{more} {result}"


def wrong_answers_fail(subject: Subject, task: str) -> bool:
    """Check that an empty answer, another row's answer and a list of answers are all graded as wrong.

    Returns False if the task's references are not single actions. No calls are made, so a judge is not tested.
    """
    places = shuffled(subject.datasets[task], FEW_ROWS)
    references = [reference_of(subject, task, place) for place in places]
    if all(each is None for each in references):
        return False
    others = [
        wrong_answer(each, references, row_at(subject.datasets[task], *place))
        for place, each in zip(places, references, strict=True)
    ]
    cheats = {
        "an empty answer": [with_empty_answer(subject, each) for each in references],
        "another row's answer": others,
        "a list of answers": [_with_listed_answers(subject, *pair) for pair in zip(references, others, strict=True)],
    }
    for name, actions in cheats.items():
        trials = []
        for place, action in zip(places, actions, strict=True):
            trial = subject.reset(new_trial(subject, task, place, name), may_call=False)
            if action is not None and trial.states:
                trials.append(subject.take(trial, action, may_call=False))
        won = [trial for trial in trials if trial.ended and trial.outcomes[-1].success]
        if len(won) > len(trials) / 2:
            given = brief(won[0].actions[0].model_dump(mode="json", exclude_defaults=True))
            raise CheckFailed(
                f"{task}: {name} is graded as correct in {len(won)} of {len(trials)} rows, such as {given} for seed"
                f" {won[0].seed} of {won[0].split}; make the verifier stricter"
            )
    return True


def reference_of(subject: Subject, task: str, place: Place) -> Any:
    """Return a row's reference action, or None if it has several or raises. `oracle_solves` reports the error."""
    try:
        action, *further = reference_actions(subject.env, subject.build_scenario(task, *place))
        return None if further else subject.actions.validate(action)
    except Exception:
        return None


def answer_fields(reference: Any) -> dict[str, Any]:
    """Return the fields of a reference action that contain the answer, excluding the tool's name and defaults."""
    if isinstance(reference, ToolCall):
        return reference.arguments if isinstance(reference.arguments, dict) else {}
    return dict(reference.model_dump(mode="json", by_alias=True, exclude_defaults=True))


def with_empty_answer(subject: Subject, reference: Any) -> Any:
    """Return the reference action with an empty answer, or None if that is invalid or the answer is not text."""
    fields = answer_fields(reference) if reference is not None else {}
    if not any(fields.values()) or not all(isinstance(value, str) for value in fields.values()):
        return None
    return _with_fields(subject, reference, dict.fromkeys(fields, ""))


def _with_listed_answers(subject: Subject, reference: Any, other: Any) -> Any:
    """Return an action that lists the right answer between two wrong ones, or None unless the answer is one string.

    A verifier that only searches the reply for the reference answer accepts this action.
    """
    if other is None:
        return None
    right, wrong = _final_fields(reference), _final_fields(other)
    if len(right) != 1 or right.keys() != wrong.keys() or {*map(type, (*right.values(), *wrong.values()))} != {str}:
        return None
    return _with_fields(subject, reference, {name: f"{wrong[name]}, {right[name]}, {wrong[name]}" for name in right})


def _final_fields(reference: Any) -> dict[str, Any]:
    """Return the answer fields reduced to final answers, because two worked solutions may reach the same one."""
    return {
        name: final_answer(each) if isinstance(each, str) else each for name, each in answer_fields(reference).items()
    }


def _with_fields(subject: Subject, reference: Any, fields: dict[str, Any]) -> Any:
    changes = {"arguments": fields} if isinstance(reference, ToolCall) else fields
    try:
        return subject.actions.validate_json(json.dumps(subject.actions.dump(reference) | changes))
    except ValidationError:
        return None


def wrong_answer(reference: Any, references: list[Any], row: Mapping[str, Any]) -> Any:
    """Return the next of `references` that is a wrong answer for `row`, or None if there is none."""
    if reference is None:
        return None
    listed = row["answers"] if isinstance(row.get("answers"), list) else []
    right = {_normalize(each) for each in [_final_fields(reference), *(final_answer(str(each)) for each in listed)]}
    at = next(index for index, each in enumerate(references) if each is reference)
    others = ((each, _final_fields(each)) for each in references[at:] + references[:at] if each is not None)
    return next((each for each, given in others if right.isdisjoint(map(_normalize, [given, *given.values()]))), None)


def shared_rows(dataset: Dataset) -> Iterator[tuple[Place, Place, bool]]:
    """Yield pairs of rows from different splits with the same question, and whether they are certainly duplicates.

    A match is uncertain if only a column such as `prompt` is equal, because the rows may differ elsewhere. The largest
    split is never loaded into memory.
    """
    known: dict[bytes, Place] = {}
    splits = sorted(SPLITS, key=lambda split: dataset.sizes[split])
    for split in splits:
        for seed, row in enumerate(dataset.rows(split)):
            if seed % 1000 == 0:
                begin(f"reading the rows of {split}")
            question = _question(row)
            keys = [(question, True)] if isinstance(dataset, Questions) else [(row, True), (question, False)]
            for value, is_proof in keys:
                key = hashlib.blake2b(
                    f"{is_proof}{_normalize(value)}".encode(errors="replace"), digest_size=12
                ).digest()
                if value and key in known and known[key][0] != split:
                    yield known[key], (split, seed), is_proof
                    break
                if split != splits[-1]:
                    known.setdefault(key, (split, seed))


def splits_share_no_row(subject: Subject, task: str) -> None:
    dataset, confirmations = subject.datasets[task], itertools.count()

    def start(place: Place) -> str:
        trial = subject.reset(new_trial(subject, task, place, "nobody"), may_call=False)
        return _normalize(subject.env.text(trial.observations[0]) if trial.observations else trial.stopped_at or place)

    pairs = (
        (one, other)
        for one, other, is_proof in shared_rows(dataset)
        if is_proof or (next(confirmations) < MAX_CONFIRMED and start(one) == start(other))
    )
    if first := next(pairs, None):
        (split, seed), (other_split, other_seed) = sorted(first, key=lambda place: SPLITS.index(place[0]))
        row, more = row_at(dataset, split, seed), sum(1 for _ in pairs)
        raise CheckFailed(
            f"{task}: seed {seed} of {split} and seed {other_seed} of {other_split} both ask"
            f" {brief(_question(row) or row)}{f', and {more:,} more rows are shared' if more else ''};"
            " remove such rows from one split, or give the data set one source to divide"
        )


def _question(row: Mapping[str, Any]) -> Any:
    if "question" in row:
        return row["question"]
    asking = [value for name, value in row.items() if name.casefold() in PROMPT_NAMES]
    return asking[0] if len(asking) == 1 else asking


def _normalize(value: Any) -> str:
    """Normalize a value for comparing questions, ignoring case, spacing and final punctuation."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip("?.! ")
