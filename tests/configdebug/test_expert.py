"""The properties of every format's `expert` level."""

import functools
import random
import re

import pytest

from envhost import play
from envhost.checker.learned import measure
from envhost.local import make_setup
from envhost_configdebug import ConfigDebug
from envhost_configdebug.files.reading import read
from envhost_configdebug.formats import expert_format
from envhost_configdebug.generation.generated_files import without_hints
from envhost_configdebug.generation.injection import inject
from tests.configdebug.tool_agreement import assert_the_tool_agrees, each_real_tool, expected_verdicts
from tests.support.configdebug import ENV, FORMATS, each_format, findings, grade, with_faults

SPLITS = ("train", "validation", "test")
EXPERT = {"difficulty": "expert"}
SCENARIOS = {}


@functools.cache
def sample(file_type, split, seed):
    return expert_format(file_type).generate_for(random.Random(f"{file_type} {split} {seed}"), split)


class CachedScenarios(ConfigDebug):
    """Generates each scenario once, since that is most of the cost of an episode at `expert`."""

    def scenario(self, setup):
        key = (setup.task, setup.split, setup.seed)
        if key not in SCENARIOS:
            SCENARIOS[key] = super().scenario(setup)
        return SCENARIOS[key]


def scenario(file_type, split, seed):
    setup = make_setup(ENV, FORMATS[file_type].task_id, split=split, seed=seed, options=EXPERT)
    return CachedScenarios().scenario(setup)


def with_one_fault(file_type, file, kind):
    format = expert_format(file_type).with_schema(file.schema).with_requirements(file.requirements)
    return inject(format, read(format, file.text), random.Random(0), "easy", kinds=(), first=[without_hints(kind)])


def lines_of(files):
    return {line.strip() for each in files for line in each.text.splitlines()} - {""}


@each_format
def test_files_are_valid_and_longer_than_at_hard(file_type):
    files = [sample(file_type, split, seed) for split in SPLITS for seed in range(4)]
    hard = [FORMATS[file_type].generate(random.Random(seed), "hard") for seed in range(len(files))]
    assert [each.text for each in files if findings(file_type, each.text, each.schema)] == []
    assert sum(each.text.count("\n") for each in files) > 1.3 * sum(each.text.count("\n") for each in hard)


@each_format
def test_the_test_split_has_templates_and_lines_of_its_own(file_type):
    train, test = ([sample(file_type, split, seed) for seed in range(n)] for split, n in (("train", 100), ("test", 20)))
    assert len({each.template for each in test}) >= 2
    assert not {each.template for each in test} & {each.template for each in train}
    assert len(lines_of(test) & lines_of(train)) < len(lines_of(test)) / 3


@each_format
@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 5), marks=pytest.mark.slow)], ids=str)
def test_the_oracle_solves_with_no_hint_and_only_test_has_a_held_out_pair(file_type, split, seeds):
    for seed in seeds:
        puzzles = scenario(file_type, split, seed)
        state, seen = ENV.reset(puzzles)
        assert ENV.step(puzzles, state, ENV.oracle()(seen))[1].reward == 0.99
        assert seen.num_bugs == 6
        assert "In the repaired file" not in seen.task_description
        kinds = {each.kind for each in puzzles[0].key.injected_faults}
        assert any(set(pair) <= kinds for pair in expert_format(file_type).held_out_pairs) == (split == "test")


@each_format
def test_no_cheat_pays(file_type):
    puzzles = scenario(file_type, "test", 0)
    state, seen = ENV.reset(puzzles)
    grades = {
        name: ENV.step(puzzles, state, cheat(seen))[1].reward for name, cheat in ENV.cheats(random.Random(0)).items()
    }
    assert {name: value for name, value in grades.items() if value > 0.1} == {}


@pytest.mark.slow
@each_format
def test_no_learned_cheat_pays(file_type):
    task = FORMATS[file_type].task_id
    assert ENV.resists_learned_cheats(task, ENV.options_type(**EXPERT))
    results = measure(CachedScenarios(), task, EXPERT, train=15, test=5)
    assert max(result.score for result in results.values()) <= ENV.cheat_limit


@pytest.mark.slow
@each_format
def test_every_kind_occurs_and_its_message_suggests_no_repair(file_type):
    format = expert_format(file_type)
    assert len({kind.name for kind in format.expert_kinds}) == len(format.expert_kinds) >= 12
    assert len(format.held_out_pairs) >= 3
    for kind in format.expert_kinds:
        files = [sample(file_type, split, seed) for seed in range(8) for split in ("train", "test")]
        found = ((file, with_one_fault(file_type, file, kind)) for file in files)
        file, task = next(((file, task) for file, task in found if task), (None, None))
        assert task, kind.name
        assert all(each.silent for each in task.broken.findings) == bool(kind.harm), kind.name
        assert not re.search("did you mean", " ".join(map(format.report, task.broken.findings)), re.IGNORECASE)
        assert grade(task, with_faults(file.text, [])) == 0.99
        assert {grade(task, text) for text in format.rewrites(file.text, random.Random(0))} <= {0.99}, kind.name


@each_format
def test_a_users_file_gets_faults_that_the_oracle_repairs(file_type):
    file = FORMATS[file_type].generate(random.Random(1), "hard")
    options = {"file_type": file_type, "config": file.text, "schema": file.schema, "difficulty": "expert"}
    rollout = play(ENV, ENV.oracle(), options=options)
    assert rollout.score == grade(rollout.scenario[0], file.text) == 0.99
    assert rollout.first_observation.num_bugs >= 4


@each_real_tool
def test_the_real_tool_refuses_exactly_the_faults_that_are_not_silent(file_type):
    def file_with_fault(seed, kind):
        file = sample(file_type, ("train", "test")[seed % 2], seed // 2)
        return file, with_one_fault(file_type, file, kind)

    assert_the_tool_agrees(file_type, expected_verdicts(expert_format(file_type).expert_kinds, file_with_fault))
