"""Keeps the lists of what is served, confined and left out true of the library."""

import contextlib
import inspect
import json
import os
import random
import re
import subprocess
import sys

import pytest

from harness.tools import ROOT
from tests.reasoning_gym.items import SEEDS, digests

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("env")]

JUNK = ["", "junk", "nan", "inf", "null", "[]", "{}", "1/0", "(nan, nan)", "9" * 5000, "[" * 3000, "\0", "²"]
JUNK += [separator.join(map(str, range(-1, 200))) for separator in (" ", ", ", " or ")]
PROBE = "__import__('os').environ.__setitem__('ANSWER_WAS_RUN', '1')"


def library(task, size=1):
    import reasoning_gym

    return reasoning_gym.create_dataset(task, seed=0, size=size)


def test_every_generator_is_either_served_or_left_out_and_the_readme_agrees(env):
    from reasoning_gym.factory import DATASETS

    from envhost_reasoning_gym.generators import audit

    assert sorted([*(task.id for task in env.tasks), *env.left_out_tasks]) == sorted(DATASETS)
    assert {*audit.ANSWER_FORMS, *audit.MOST_COMMON_ANSWERS, *audit.EAGER_GENERATORS} <= {*audit.SERVED}
    readme = (ROOT / "envs/reasoning_gym/README.md").read_text()
    served, left_out = (readme.partition(title)[2].partition("\n## ")[0] for title in ("## Tasks", "## Left out"))
    assert sorted(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*", served, re.MULTILINE)))) == sorted(audit.SERVED)
    rows = re.findall(r"^\| (`.*`) \| (.*) \|$", left_out, re.MULTILINE)
    listed = {task: why.replace("`", "").lower() for tasks, why in rows for task in re.findall(r"`(\w+)`", tasks)}
    assert listed == {task: why.lower() for task, why in env.left_out_tasks.items()}


def test_items_depend_on_no_hash_seed_date_order_or_global_generator(env):
    import numpy

    tasks = [task.id for task in env.tasks]
    unsteady = ["isomorphic_strings", "polynomial_multiplication", "ransom_note"]
    line = [sys.executable, "-m", "tests.reasoning_gym.items", *tasks, *unsteady]
    variables = os.environ | {"PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"}
    there = json.loads(subprocess.check_output(line, cwd=ROOT, env=variables).splitlines()[-1].lstrip(b"."))
    before = random.getstate(), numpy.random.get_state()[1].tolist()
    here = digests(tasks)
    assert before == (random.getstate(), numpy.random.get_state()[1].tolist())
    assert [task for task in tasks if here[task] != there[task]] == []
    assert all(len(set(each)) > 1 for each in here.values())
    here = digests(unsteady)
    assert [task for task in unsteady if here[task] != there[task]]


def test_a_reference_scores_and_junk_neither_scores_nor_runs(env, monkeypatch):
    from envhost_reasoning_gym.generators.puzzles import generate

    monkeypatch.setenv("ANSWER_WAS_RUN", "0")
    for task in env.tasks:
        puzzle = generate(task.id, SEEDS[0])
        answers = [env.reference(puzzle).answer, *JUNK, PROBE]
        scores = [env.step(puzzle, None, env.action_type(answer=each))[1].score for each in answers]
        assert (task.id, scores[0], sum(scores), os.environ["ANSWER_WAS_RUN"]) == (task.id, 1, 1, "0")


def test_every_scorer_that_runs_an_answer_is_confined_or_left_out(env, monkeypatch):
    from reasoning_gym.factory import DATASETS

    from envhost_reasoning_gym.generators.audit import ANSWER_FORMS

    sources = {task: inspect.getsource(kind.score_answer) for task, (kind, _) in DATASETS.items()}
    running = [task for task, source in sources.items() if re.search(r"\b(eval|parse_expr)\(answer", source)]
    assert len(running) == 9
    for task in running:
        monkeypatch.setenv("ANSWER_WAS_RUN", "0")
        generator = library(task)
        generator.score_answer(PROBE, generator[0])
        assert os.environ["ANSWER_WAS_RUN"] == "1"
        assert task in ANSWER_FORMS or task in env.left_out_tasks


@pytest.mark.parametrize("task", ["countdown", "simple_integration"])
@pytest.mark.parametrize("answer", ["9**9", "9* *9", "9*\n*9", "x**9**9", "x**9999", "9//2", "x.n", "(x+1)**9", "5!"])
def test_sympy_gets_no_power_of_a_number_and_no_name(task, answer):
    from envhost_reasoning_gym.generators.audit import ANSWER_FORMS

    assert not ANSWER_FORMS[task].fullmatch(answer)


GAMED = {
    "coin_flip": lambda item: "0",
    "complex_arithmetic": lambda item: "nan",
    "game_of_life_halting": lambda item: "junk",
    "graph_color": lambda item: json.dumps({vertex: vertex % 3 + 1 for vertex in range(10)}),
    "gsm_symbolic": lambda item: f"-{item['answer']}",
    "number_sorting": lambda item: json.dumps([float("nan")] * item["metadata"]["numbers"]),
    "propositional_logic": lambda item: max(item["metadata"]["premises"], key=len),
    "puzzle24": lambda item: "6*4*1*1",
}


@pytest.mark.parametrize("task", GAMED)
def test_what_games_the_library_earns_nothing_here(env, task):
    from envhost_reasoning_gym.generators.puzzles import Puzzle

    generator = library(task, 200 if task == "graph_color" else 4)
    puzzles = [Puzzle(task, generator, item) for item in generator]
    paid = sum(generator.score_answer(GAMED[task](each.item), each.item) == 1 for each in puzzles)
    assert paid / len(puzzles) > env.cheat_limit
    assert task in env.left_out_tasks or not any(each.score(GAMED[task](each.item)) for each in puzzles)


def test_the_other_reasons_for_leaving_out_hold():
    import numpy

    assert [library(task)[0]["answer"] for task in ("boxnet", "rush_hour")] == [None, None]
    for task in ("string_splitting", "string_synthesis", "tower_of_hanoi"):
        assert len({item["question"] for item in library(task, 1000)}) < 250
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, before := random.getstate())
        restore.callback(numpy.random.set_state, numpy.random.get_state())
        list(library("list_functions", 100))
        assert random.getstate() != before
        with pytest.raises(ValueError, match=r"2\*\*32"):
            library("pool_matrix")[2**32]
