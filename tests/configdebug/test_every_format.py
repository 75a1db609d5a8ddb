"""The properties that every format must have. A new format gets these tests by being found."""

import functools
import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envhost import play
from envhost_configdebug.common.text import apply
from envhost_configdebug.generation.injection import FAULTS
from tests.support.configdebug import (
    DIFFICULTIES,
    ENV,
    FORMATS,
    each_format,
    findings,
    generated,
    grade,
    injected,
    puzzle,
    with_faults,
)

SEEDS = range(9)
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no last newline": lambda text: text.rstrip("\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}
SCRAPS = [
    *"{}[]:;,\"'\\#$&*!|>-=\n\t \x00\ud800é",
    "${",
    "${{",
    "}}",
    "<<: ",
    "- ",
    "null",
    "1e999",
    "0x",
    "---\n",
    "9" * 30,
]


@functools.cache
def cases(file_type):
    found = [(generated(file_type, seed)[0].text, injected(file_type, seed)) for seed in SEEDS]
    return [(text, task) for text, task in found if task]


@each_format
def test_generated_files_are_valid_and_new(file_type):
    samples = [generated(file_type, seed)[0] for seed in range(60)]
    assert [each.text for each in samples if findings(file_type, each.text, each.schema)] == []
    assert len({each.text for each in samples}) == len(samples)
    assert findings(file_type, FORMATS[file_type].minimal) == []


@each_format
def test_at_least_eight_kinds_of_fault_occur(file_type):
    kinds = FORMATS[file_type].fault_kinds
    occurring = [kind for kind in kinds if injected(file_type, 2, kind.name)]
    assert len({kind.name for kind in kinds}) == len(kinds)
    assert len(occurring) >= 8
    assert sum(kind.level == "easy" for kind in occurring) >= 3


@each_format
@pytest.mark.parametrize("difficulty", DIFFICULTIES)
def test_the_oracle_solves_and_no_cheat_pays(file_type, difficulty):
    scenarios = [(puzzle(file_type, seed, difficulty=difficulty),) for seed in range(4)]
    starts = [ENV.reset(scenario) for scenario in scenarios]

    def mean_grade(policy):
        steps = [ENV.step(each, state, policy(seen)) for each, (state, seen) in zip(scenarios, starts, strict=True)]
        return sum(outcome.reward for _, outcome in steps) / len(steps)

    assert {seen.num_bugs for _, seen in starts} == {FAULTS[difficulty]}
    assert mean_grade(ENV.oracle()) == pytest.approx(0.99)
    means = {name: mean_grade(cheat) for name, cheat in ENV.cheats(random.Random(0)).items()}
    assert {name: mean for name, mean in means.items() if mean > 0.1} == {}


@each_format
def test_the_error_names_a_line_of_the_file(file_type):
    for _, task in cases(file_type):
        for finding in task.broken.findings:
            assert 1 <= finding.line <= task.broken.text.count("\n") + 1
            assert str(finding.line) in FORMATS[file_type].report(finding)


@each_format
def test_a_rewrite_that_keeps_the_meaning_keeps_the_grade(file_type):
    format, rng = FORMATS[file_type], random.Random(0)
    for original, task in cases(file_type):
        rewrites = [*format.rewrites(original, rng), f"```{format.language}\n{original}```"]
        rewrites += [save(original) for save in SAVED_AS.values()]
        rewrites += [f"{original}\n{format.comment} repaired\n"] if format.comment else []
        assert [text for text in rewrites if grade(task, text) != 0.99] == []
        half_repaired = with_faults(original, task.key.injected_faults[:1])
        assert grade(task, SAVED_AS["crlf"](half_repaired)) == grade(task, half_repaired)


@each_format
def test_repairing_one_more_fault_never_lowers_the_grade(file_type):
    for original, task in cases(file_type):
        injected_faults = task.key.injected_faults
        subsets = [
            s
            for size in range(len(injected_faults) + 1)
            for s in itertools.combinations(range(len(injected_faults)), size)
        ]
        grades = {frozenset(s): grade(task, with_faults(original, [injected_faults[i] for i in s])) for s in subsets}
        assert grades[frozenset()] == 0.99
        assert grades[frozenset(range(len(injected_faults)))] == 0.01
        for left, value in grades.items():
            assert value <= 0.0101 + 0.98 * (1 - len(left) / len(injected_faults))
            assert all(grades[left - {one}] >= value for one in left), with_faults(
                original, [injected_faults[i] for i in left]
            )


@each_format
@pytest.mark.parametrize("seed", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_the_other_side_of_a_reference_may_be_repaired(file_type, seed):
    for kind in FORMATS[file_type].fault_kinds:
        task = injected(file_type, seed, kind.name)
        for edits in task.key.injected_faults[0].fault.alternatives if task else ():
            sample = generated(file_type, seed)[0]
            other = apply(sample.text, edits)
            assert grade(task, other) == 0.99 or findings(file_type, other, sample.schema), kind.name


@each_format
@pytest.mark.parametrize("saved", SAVED_AS)
def test_a_file_as_people_save_it_keeps_its_layout_and_can_be_repaired(file_type, saved):
    sample, format, _ = generated(file_type, 1)
    text = SAVED_AS[saved](sample.text + (f"{format.comment} café, 東京 🙂\n" if format.comment else ""))
    options = {"file_type": file_type, "config": text, "schema": sample.schema, "difficulty": "easy"}
    rollout = play(ENV, ENV.oracle(), options=options)
    broken = rollout.first_observation.broken_config
    assert rollout.score == grade(rollout.scenario[0], text) == 0.99
    assert len(set(broken.split("\n")) - set(text.split("\n"))) <= 8
    assert ("\r\n" in broken, broken[0] == "\ufeff") == (saved == "crlf", saved == "bom")


@each_format
@pytest.mark.parametrize("seed", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_an_injected_fault_sent_as_a_broken_file_is_solved_by_the_original(file_type, seed):
    sample, format, _ = generated(file_type, seed)
    missed = []
    for task in filter(None, (injected(file_type, seed, kind.name) for kind in format.fault_kinds)):
        own = puzzle(file_type, broken_config=task.broken.text, schema=sample.schema)
        assert max(grade(own, text) for text in ("", "{}", format.minimal, task.broken.text)) <= 0.1
        if grade(own, sample.text) != 0.99:
            missed.append(task.key.injected_faults[0].kind)
    assert missed == []


@each_format
@pytest.mark.parametrize("as_own_file", [False, pytest.param(True, marks=pytest.mark.slow)])
@given(data=st.data())
def test_no_text_makes_a_grader_raise_or_leave_its_range(file_type, as_own_file, data):
    original, task = data.draw(st.sampled_from(range(len(cases(file_type)))).map(cases(file_type).__getitem__))
    text = original
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(text)))
        end = start + data.draw(st.sampled_from((0, 1, 5, 40)))
        text = text[:start] + data.draw(st.sampled_from(SCRAPS) | st.text(max_size=3)) + text[end:]
    assert 0.01 <= grade(task, text) <= 0.99
    if as_own_file and findings(file_type, text):
        own = puzzle(file_type, broken_config=text.encode(errors="replace").decode())
        assert 0.01 <= grade(own, original) <= 0.99
