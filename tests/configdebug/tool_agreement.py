"""Compares a format's rules with its real tool, on one generated file for each kind of fault."""

import pytest

from envhost_configdebug.common.base import Sample
from envhost_configdebug.common.text import apply
from envhost_configdebug.files.reading import MeteredReader
from envhost_configdebug.files.repair import repair_steps
from tests.support.configdebug import FORMATS, grade, programs

SEEDS_TO_TRY = 100

each_real_tool = pytest.mark.parametrize(
    "file_type",
    [pytest.param(name, marks=pytest.mark.docker if name == "dockerfile" else pytest.mark.slow) for name in FORMATS],
)


def expected_verdicts(kinds, file_with_fault):
    """Yields files, each with whether the tool must accept it: a valid file, its paid repairs, and its broken form.

    `file_with_fault(seed, kind)` returns the seed's valid file, and what `inject` makes of it with one fault of that
    kind. Each kind starts at a seed of its own, so that the tool sees many different files.
    """
    for first_seed, kind in enumerate(kinds):
        tried = ((seed, *file_with_fault(seed, kind)) for seed in range(first_seed, first_seed + SEEDS_TO_TRY))
        seed, file, task = next(((seed, file, task) for seed, file, task in tried if task), (None, None, None))
        assert task, f"no file has a place for {kind.name}"
        repairs = [repair_steps(MeteredReader(task.key.format), task.broken, task.hints)[-1].text]
        repairs += [apply(file.text, edits) for edits in task.key.injected_faults[0].fault.alternatives]
        for text in dict.fromkeys([file.text, *(each for each in repairs if grade(task, each) == 0.99)]):
            yield Sample(text, f"seed {seed}, valid or repaired after {kind.name}", file.schema), True
        yield Sample(task.broken.text, f"seed {seed}, {kind.name}", file.schema), bool(kind.harm)


def assert_the_tool_agrees(file_type, cases):
    files, expected = zip(*cases, strict=True)
    results = zip(files, expected, FORMATS[file_type].judge(files, programs(file_type)), strict=True)
    disputed = [f"{file.description}: {got.message}\n{file.text}" for file, due, got in results if got.accepted != due]
    assert not disputed, "\n".join([f"{len(disputed)} of {len(files)} files", *disputed[:3]])
