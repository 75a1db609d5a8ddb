"""Builds what each task of an episode shows and how it is graded, from a seed or from a user's file."""

import random
from dataclasses import dataclass

from envhost import InvalidOptions, Setup
from envhost_configdebug.common.base import AnyFormat, Difficulty, Schema
from envhost_configdebug.files.reading import read, read_untrusted, report, saved_like
from envhost_configdebug.formats import all_formats
from envhost_configdebug.generation import tolerance
from envhost_configdebug.generation.description import describe
from envhost_configdebug.generation.injection import FAULTS, inject
from envhost_configdebug.models import Options
from envhost_configdebug.scoring.grade import AnswerKey
from envhost_configdebug.scoring.kept_content import KeptContentKey

_FILES_TRIED = 20


@dataclass(frozen=True)
class Puzzle:
    """One task of an episode. `format` is already held to `schema`."""

    format: AnyFormat
    schema: Schema
    difficulty: Difficulty
    description: str
    broken: str
    error: str
    key: AnswerKey


def puzzles(setup: Setup[Options]) -> tuple[Puzzle, ...]:
    options = setup.options
    formats = [each for each in all_formats().values() if setup.task in (None, each.task_id)]
    if options.file_type is not None:
        if options.file_type not in all_formats():
            raise InvalidOptions("file_type", f"{options.file_type!r} is not one of {', '.join(all_formats())}")
        if options.file_type != formats[0].file_type:
            raise InvalidOptions("file_type", f"{setup.task} is a task on {formats[0].file_type} files")
    if options.config is None and options.broken_config is None:
        if options.file_schema is not None:
            raise InvalidOptions("schema", "a schema needs a file of your own, as config or broken_config")
        return tuple(_generated(each, setup.rng(each.task_id), options.difficulty) for each in formats)
    if options.config is not None and options.broken_config is not None:
        raise InvalidOptions("broken_config", "give either config or broken_config")
    if setup.task is None:
        raise InvalidOptions("file_type", f"say what kind of file this is: one of {', '.join(all_formats())}")
    try:
        format = formats[0].with_schema(options.file_schema)
    except ValueError as error:
        raise InvalidOptions("schema", str(error)) from None
    if options.config is not None:
        return (_from_valid(format, options.config, options, setup.rng(format.task_id)),)
    return (_from_broken(format, options.broken_config or "", options),)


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


def _from_valid(format: AnyFormat, text: str, options: Options, rng: random.Random) -> Puzzle:
    valid = read_untrusted(format, text)
    tolerable = tolerance.in_working_file(valid)
    if options.tolerate and tolerable:
        format = format.tolerating(tolerable)
        valid = read_untrusted(format, text)
    if valid.findings:
        reason = f"this is not a valid {format.title}: {report(format, valid.findings)}"
        way_out = "\nIf the file works as it is, set the option tolerate to true."
        only_tolerable = not options.tolerate and len(tolerable) == len(valid.findings)
        raise InvalidOptions("config", reason + way_out if only_tolerable else reason)
    difficulty = options.difficulty or format.difficulty
    injected = inject(format, valid, rng, difficulty)
    if injected is None:
        raise InvalidOptions("config", "this file has no place for a fault that could be repaired")
    description = describe(format, "", injected.hints, options.file_schema)
    broken, error = saved_like(text, injected.broken.text), report(format, injected.broken.findings)
    return Puzzle(format, options.file_schema, difficulty, description, broken, error, injected.key)


def _from_broken(format: AnyFormat, text: str, options: Options) -> Puzzle:
    broken = read_untrusted(format, text)
    if options.tolerate and (tolerable := tolerance.in_broken_file(format, broken)):
        format = format.tolerating(tolerable)
        broken = read_untrusted(format, text)
    if not broken.findings:
        raise InvalidOptions("broken_config", "nothing is wrong with this file; send it as config to have it broken")
    error = report(format, broken.findings)
    if broken.past_limit:
        raise InvalidOptions("broken_config", error)
    description = describe(format, "", {}, options.file_schema)
    difficulty = options.difficulty or format.difficulty
    return Puzzle(format, options.file_schema, difficulty, description, text, error, KeptContentKey(format, broken))
