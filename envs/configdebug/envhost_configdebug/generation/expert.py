"""Builds `expert` puzzles: which faults a split may combine, and how a user's file is held to the stricter rules."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from envhost import Split
from envhost_configdebug.common.base import AnyFormat, Fault, FaultKind, Schema
from envhost_configdebug.common.expert import ExpertFormat
from envhost_configdebug.files.reading import ParsedFile, read, report
from envhost_configdebug.formats import expert_format
from envhost_configdebug.generation.description import describe
from envhost_configdebug.generation.injection import FAULTS, Injected, inject
from envhost_configdebug.scoring.puzzle import Puzzle

_FILES_TRIED = 50


def generated(file_type: str, rng: random.Random, split: Split) -> Puzzle:
    format = expert_format(file_type)
    for _ in range(_FILES_TRIED):
        sample = format.generate_for(rng, split)
        held = format.with_schema(sample.schema).with_requirements(sample.requirements)
        valid = read(held, sample.text)
        if valid.findings:
            raise RuntimeError(f"a generated {format.title} is not valid: {valid.findings[0].message}")
        if injected := _inject_for(split, held, valid, rng):
            description = describe(held, sample.description, {}, sample.schema)
            error = report(held, injected.broken.findings)
            return Puzzle(held, sample.schema, "expert", description, injected.broken.text, error, injected.key)
    raise RuntimeError(f"no generated {format.title} had room for {FAULTS['expert']} faults")


def inject_into_own(
    ordinary: AnyFormat, schema: Schema, valid: ParsedFile, rng: random.Random
) -> tuple[AnyFormat, Injected | None]:
    """The format that grades a user's valid file, and the file with faults of meaning first, then ordinary ones."""
    format = expert_format(ordinary.file_type).with_schema(schema).with_tolerated(ordinary.tolerated)
    format = format.beside(ordinary.declared, ordinary.context).inside(ordinary.enclosing_block)
    valid = read(format, valid.text)
    if valid.findings:
        format = format.with_tolerated([*format.tolerated, *(finding.message for finding in valid.findings)])
        valid = read(format, valid.text)
    first = rng.sample(format.expert_kinds, len(format.expert_kinds))
    return format, inject(format, valid, rng, "expert", first=first)


def without_hints(kind: FaultKind[Any]) -> FaultKind[Any]:
    """A hint would name the faulty place, so a generated file's fault is used only if it can be repaired without."""

    def faults(text: str, tree: Any, rng: random.Random) -> Iterator[Fault]:
        return (replace(fault, hints={}) for fault in kind.inject(text, tree, rng))

    return replace(kind, inject=faults)


def _inject_for(split: Split, format: ExpertFormat[Any], valid: ParsedFile, rng: random.Random) -> Injected | None:
    """The file with all its faults, in a combination that belongs to the split. None if they do not fit."""
    kinds = [without_hints(kind) for kind in rng.sample(format.expert_kinds, len(format.expert_kinds))]
    pair: set[str] = set()
    if split == "test":
        pair = set(rng.choice(format.held_out_pairs))
        kinds.sort(key=lambda kind: kind.name not in pair)
    else:
        left_out = {rng.choice(each) for each in format.held_out_pairs}
        kinds = [kind for kind in kinds if kind.name not in left_out]
    injected = inject(format, valid, rng, "expert", kinds=(), first=kinds + kinds)
    if injected is None or injected.key.faults < FAULTS["expert"]:
        return None
    return injected if pair <= {each.kind for each in injected.key.injected_faults} else None
