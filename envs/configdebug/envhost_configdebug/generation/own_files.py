"""Builds a puzzle from a user's file, or raises `InvalidOptions` with the reason why the file is rejected."""

import random
import re

from envhost import InvalidOptions
from envhost_configdebug.common.base import AnyFormat, Schema
from envhost_configdebug.common.text import Lines
from envhost_configdebug.files.reading import ParsedFile, read, read_untrusted, report, saved_like
from envhost_configdebug.formats import expert_format
from envhost_configdebug.generation import tolerance
from envhost_configdebug.generation.context import with_context
from envhost_configdebug.generation.description import describe
from envhost_configdebug.generation.injection import Injected, inject
from envhost_configdebug.models import Options
from envhost_configdebug.scoring.broken_files.answer_key import BrokenFileKey
from envhost_configdebug.scoring.puzzle import Puzzle

_TEMPLATE = re.compile(r"(?<!\$)\{\{|\{%|<%")


def own_puzzle(format: AnyFormat, options: Options, rng: random.Random) -> Puzzle:
    """Returns the puzzle for the option `config` or `broken_config`."""
    try:
        format = format.with_schema(options.file_schema)
    except ValueError as error:
        raise InvalidOptions("schema", str(error)) from None
    if options.context:
        format = with_context(format, options.context)
    if options.config is not None:
        return _from_valid(format, options.config, options, rng)
    return _from_broken(format, options.broken_config or "", options)


def _from_valid(format: AnyFormat, text: str, options: Options, rng: random.Random) -> Puzzle:
    format, valid = _first_reading(format, text, "config")
    if options.tolerate:
        format, valid = tolerance.in_working_file(format, valid)
    if valid.findings:
        raise InvalidOptions("config", _refusal(format, valid))
    difficulty = options.difficulty or format.difficulty
    if difficulty == "expert":
        format, injected = _inject_at_expert(format, options.file_schema, valid, rng)
    else:
        injected = inject(format, valid, rng, difficulty)
    injected = injected or inject(format, valid, rng, "easy", format.fallback_kinds)
    if injected is None:
        raise InvalidOptions("config", "this file has no place for a fault that could be repaired")
    description = describe(format, "", injected.hints, options.file_schema)
    broken, error = saved_like(text, injected.broken.text), report(format, injected.broken.findings)
    return Puzzle(format, options.file_schema, difficulty, description, broken, error, injected.key)


def _inject_at_expert(
    ordinary: AnyFormat, schema: Schema, valid: ParsedFile, rng: random.Random
) -> tuple[AnyFormat, Injected | None]:
    """Injects semantic faults first, and then ordinary ones. Returns the `expert` format and the result."""
    format = expert_format(ordinary.file_type).with_schema(schema).with_tolerated(ordinary.tolerated)
    format = format.beside(ordinary.declared, ordinary.context).inside(ordinary.enclosing_block)
    valid = read(format, valid.text)
    if valid.findings:
        format = format.with_tolerated([*format.tolerated, *(finding.message for finding in valid.findings)])
        valid = read(format, valid.text)
    first = rng.sample(format.expert_kinds, len(format.expert_kinds))
    return format, inject(format, valid, rng, "expert", first=first)


def _from_broken(format: AnyFormat, text: str, options: Options) -> Puzzle:
    """Applies stricter and stricter rules until one finds a fault, since the user says that there is one.

    Suspicious constructs count only if there is no ordinary finding. As a last resort, a snippet is assumed to be
    missing its enclosing block.
    """
    format, broken = _first_reading(format, text, "broken_config")
    lenient, *stricter = tolerance.in_broken_file(format, broken) if options.tolerate else [format]
    for format in (lenient, lenient.with_suspicions(), *stricter, lenient.inside("")):
        if (broken := read_untrusted(format, text)).findings:
            break
    else:
        raise InvalidOptions("broken_config", "nothing is wrong with this file; send it as config to have it broken")
    error = report(format, broken.findings)
    description = describe(format, "", {}, options.file_schema)
    difficulty = options.difficulty or format.difficulty
    return Puzzle(format, options.file_schema, difficulty, description, text, error, BrokenFileKey(format, broken))


def _first_reading(format: AnyFormat, text: str, option: str) -> tuple[AnyFormat, ParsedFile]:
    """Parses the file, inside its enclosing block if it is a snippet. Returns the format used and the result."""
    reading = read_untrusted(format, text)
    if reading.past_limit:
        raise InvalidOptions(option, f"this file is too large to be used: {reading.findings[0].message}")
    if block := format.enclosing_block_of(reading.text):
        return format.inside(block), read(format.inside(block), reading.text)
    return format, reading


def _refusal(format: AnyFormat, reading: ParsedFile) -> str:
    """Builds the rejection message: the findings, their likely cause, and any option that would accept the file."""
    lines = [f"this is not a valid {format.title}: {report(format, reading.findings)}"]
    lines.append(format.likely_cause(reading.tree, reading.findings))
    if not tolerance.in_working_file(format, reading)[1].findings:
        lines.append("If the file works as it is, set the option tolerate to true.")
    elif _TEMPLATE.search(Lines(reading.text)[reading.findings[0].line]):
        lines.append("It looks like a template. Send the file that the template gives.")
    return "\n".join(filter(None, lines))
