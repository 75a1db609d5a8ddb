"""Ways into ConfigDebug that its tests share."""

import functools
import random

import pytest

from envhost import InvalidOptions, play
from envhost.local import make_setup
from envhost_configdebug import ConfigDebug
from envhost_configdebug.common.text import apply
from envhost_configdebug.files.reading import read, read_untrusted
from envhost_configdebug.formats import all_formats
from envhost_configdebug.generation.injection import inject
from harness.tools import conda_program, system_program

ENV = ConfigDebug()
FORMATS = all_formats()
DIFFICULTIES = ("easy", "medium", "hard")

each_format = pytest.mark.parametrize("file_type", FORMATS)


def puzzle(file_type, seed=0, **options):
    return ENV.scenario(make_setup(ENV, seed=seed, options={"file_type": file_type, **options}))[0]


def grade(task, text):
    """The grade that an episode gives a bare file, for a puzzle or for what `inject` returned."""
    format = getattr(task, "format", None) or task.key.format
    return task.key.grade(read_untrusted(format, text)).value


def findings(file_type, text, schema=None):
    return read_untrusted(FORMATS[file_type].with_schema(schema), text).findings


@functools.cache
def generated(file_type, seed):
    """A generated file, its format (held to its schema), and its difficulty."""
    difficulty = DIFFICULTIES[seed % 3]
    sample = FORMATS[file_type].generate(random.Random(f"{file_type} {seed}"), difficulty)
    return sample, FORMATS[file_type].with_schema(sample.schema), difficulty


@functools.cache
def injected(file_type, seed, kind=None):
    """The seed's file with its difficulty's faults, or with one fault of `kind`. None if that does not fit."""
    sample, format, difficulty = generated(file_type, seed)
    kinds = [each for each in format.fault_kinds if each.name == kind] or None
    return inject(format, read(format, sample.text), random.Random(seed), "easy" if kind else difficulty, kinds)


def programs(file_type):
    """The format's real tools, in the releases that its rules follow."""
    packages = FORMATS[file_type].programs
    return {name: conda_program(name, spec) if spec else system_program(name) for name, spec in packages.items()}


def with_faults(text, injected_faults):
    return apply(text, [edit for each in injected_faults for edit in each.fault.edits])


def accepted(file_type, text, seeds=2, **options):
    """Checks that a valid file gets faults, and that it and the oracle repair them. Returns the last puzzle."""
    for seed in range(seeds):
        rollout = play(ENV, ENV.oracle(), seed=seed, options={"file_type": file_type, "config": text, **options})
        task = rollout.scenario[0]
        assert (rollout.score, grade(task, text), grade(task, task.broken)) == (0.99, 0.99, 0.01)
    return task


def refusal(file_type, **options):
    with pytest.raises(InvalidOptions) as refused:
        puzzle(file_type, **options)
    return refused.value.message
