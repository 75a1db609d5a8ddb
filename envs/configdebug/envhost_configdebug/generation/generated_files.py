"""Builds a puzzle from a generated file."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from envhost import Split
from envhost_configdebug.common.base import AnyFormat, Difficulty, Fault, FaultKind, Sample
from envhost_configdebug.common.expert import ExpertFormat
from envhost_configdebug.files.reading import ParsedFile, read, report
from envhost_configdebug.formats import expert_format
from envhost_configdebug.generation.description import describe
from envhost_configdebug.generation.injection import FAULTS, Injected, inject
from envhost_configdebug.scoring.puzzle import Puzzle

_MAX_FILES_TRIED = 50

_Candidate = tuple[Sample, Injected | None]
"""A generated file, and the result of injecting faults into it."""


def generated_puzzle(format: AnyFormat, rng: random.Random, difficulty: Difficulty, split: Split) -> Puzzle:
    """Generates files until one has room for all of the difficulty's faults."""
    for _ in range(_MAX_FILES_TRIED):
        if difficulty == "expert":
            sample, injected = _expert_candidate(expert_format(format.file_type), rng, split)
        else:
            sample, injected = _candidate(format, rng, difficulty)
        if injected and injected.key.faults == FAULTS[difficulty]:
            configured = injected.key.format
            description = describe(configured, sample.description, injected.hints, sample.schema)
            error = report(configured, injected.broken.findings)
            return Puzzle(configured, sample.schema, difficulty, description, injected.broken.text, error, injected.key)
    raise RuntimeError(f"no generated {format.title} had room for {FAULTS[difficulty]} faults")


def without_hints(kind: FaultKind[Any]) -> FaultKind[Any]:
    """Removes the hints from a kind's faults. At `expert`, a hint would reveal where the fault is."""

    def faults(text: str, tree: Any, rng: random.Random) -> Iterator[Fault]:
        return (replace(fault, hints={}) for fault in kind.inject(text, tree, rng))

    return replace(kind, inject=faults)


def _candidate(format: AnyFormat, rng: random.Random, difficulty: Difficulty) -> _Candidate:
    sample = format.generate(rng, difficulty)
    format = format.with_schema(sample.schema)
    return sample, inject(format, _read_valid(format, sample), rng, difficulty)


def _expert_candidate(format: ExpertFormat[Any], rng: random.Random, split: Split) -> _Candidate:
    """A `test` file must contain both kinds of one held-out pair. A file of another split never does."""
    sample = format.generate_for(rng, split)
    format = format.with_schema(sample.schema).with_requirements(sample.requirements)
    kinds = [without_hints(kind) for kind in rng.sample(format.expert_kinds, len(format.expert_kinds))]
    pair: set[str] = set()
    if split == "test":
        pair = set(rng.choice(format.held_out_pairs))
        kinds.sort(key=lambda kind: kind.name not in pair)
    else:
        left_out = {rng.choice(each) for each in format.held_out_pairs}
        kinds = [kind for kind in kinds if kind.name not in left_out]
    injected = inject(format, _read_valid(format, sample), rng, "expert", kinds=(), first=kinds + kinds)
    has_pair = injected and pair <= {each.kind for each in injected.key.injected_faults}
    return sample, injected if has_pair else None


def _read_valid(format: AnyFormat, sample: Sample) -> ParsedFile:
    valid = read(format, sample.text)
    if valid.findings:
        raise RuntimeError(f"a generated {format.title} is not valid: {report(format, valid.findings)}")
    return valid
