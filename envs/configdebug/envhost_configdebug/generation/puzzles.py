"""Builds what each task of an episode shows and how it is graded, from a seed or from a user's file."""

import random

from envhost import InvalidOptions, Setup
from envhost_configdebug.common.base import AnyFormat, Difficulty
from envhost_configdebug.files.reading import read, report
from envhost_configdebug.formats import all_formats
from envhost_configdebug.generation import expert
from envhost_configdebug.generation.description import describe
from envhost_configdebug.generation.injection import FAULTS, inject
from envhost_configdebug.generation.own_files import own_puzzle
from envhost_configdebug.models import Options
from envhost_configdebug.scoring.puzzle import Puzzle

_FILES_TRIED = 20


def puzzles(setup: Setup[Options]) -> tuple[Puzzle, ...]:
    options = setup.options
    if setup.row and options.config is None and options.broken_config is None:
        drawn = {"config": setup.row["config"], "tolerate": True, "difficulty": options.difficulty or "expert"}
        options = options.model_copy(update=drawn)
    formats = [each for each in all_formats().values() if setup.task in (None, each.task_id)]
    if options.file_type is not None:
        if options.file_type not in all_formats():
            raise InvalidOptions("file_type", f"{options.file_type!r} is not one of {', '.join(all_formats())}")
        if options.file_type != formats[0].file_type:
            raise InvalidOptions("file_type", f"{setup.task} is a task on {formats[0].file_type} files")
    if options.config is None and options.broken_config is None:
        if options.file_schema is not None:
            raise InvalidOptions("schema", "a schema needs a file of your own, as config or broken_config")
        if options.difficulty == "expert":
            return tuple(expert.generated(each.file_type, setup.rng(each.task_id), setup.split) for each in formats)
        return tuple(_generated(each, setup.rng(each.task_id), options.difficulty) for each in formats)
    if options.config is not None and options.broken_config is not None:
        raise InvalidOptions("broken_config", "give either config or broken_config")
    if setup.task is None:
        raise InvalidOptions("file_type", f"say what kind of file this is: one of {', '.join(all_formats())}")
    return (own_puzzle(formats[0], options, setup.rng(formats[0].task_id)),)


def _generated(format: AnyFormat, rng: random.Random, difficulty: Difficulty | None) -> Puzzle:
    difficulty = difficulty or format.difficulty
    for _ in range(_FILES_TRIED):
        sample = format.generate(rng, difficulty)
        held = format.with_schema(sample.schema)
        valid = read(held, sample.text)
        if valid.findings:
            raise RuntimeError(f"a generated {format.title} is not valid: {report(held, valid.findings)}")
        injected = inject(held, valid, rng, difficulty)
        if injected and injected.key.faults == FAULTS[difficulty]:
            description = describe(held, sample.description, injected.hints, sample.schema)
            error = report(held, injected.broken.findings)
            return Puzzle(held, sample.schema, difficulty, description, injected.broken.text, error, injected.key)
    raise RuntimeError(f"no generated {format.title} had room for {FAULTS[difficulty]} faults")
