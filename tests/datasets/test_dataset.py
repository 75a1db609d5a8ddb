"""Splits, seeds and sources."""

import itertools
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envhost import Dataset, DatasetError, Questions, play
from envhost.datasets import dataset as module
from envhost.datasets.rows import MAX_ROW_BYTES
from envhost.description import nth_scenario
from envhost.environment import SPLITS
from envhost.local import make_setup
from tests.datasets.quiz import Quiz, rows


def split_of(dataset, column="question"):
    return {row[column]: split for split in SPLITS for row in dataset.rows(split)}


def test_a_fifth_is_held_out_and_the_same_rows_in_every_release():
    dataset = Dataset(rows(1000))
    assert dataset.sizes == {"train": 827, "validation": 81, "test": 92}
    assert [row["answer"] for row in dataset.rows("test")][:3] == ["secret-1", "secret-2", "secret-10"]
    assert split_of(Questions(rows(1000))) == split_of(dataset)


def test_new_rows_a_new_order_and_corrected_answers_move_no_row():
    before, after = split_of(Dataset(rows(200))), split_of(Dataset(rows(500, "corrected")[::-1]))
    assert before.items() <= after.items()


def test_a_question_that_is_asked_twice_is_in_one_split():
    again = [{"question": f" what  is WORD {number}", "answer": f"secret-{number}"} for number in range(200)]
    dataset = Dataset([*rows(200), *again])
    places = {(row["answer"], split) for split in SPLITS for row in dataset.rows(split)}
    assert (len(places), sum(dataset.sizes.values())) == (200, 400)


def test_rows_with_one_key_stay_together():
    made = [{"book": number // 10, "page": number} for number in range(400)]
    dataset = Dataset(made, key="book", holdout=0.5)
    assert len({(row["book"], split) for split in SPLITS for row in dataset.rows(split)}) == 40
    assert all(dataset.sizes.values())
    with pytest.raises(DatasetError, match="row 1: it has no column 'title'"):
        Dataset(made, key="title")


def test_with_no_holdout_every_split_has_all_rows_in_order():
    dataset = Dataset(iter(rows(30)), holdout=0)
    assert ([list(dataset.rows(split)) for split in SPLITS], dataset.has_holdout) == ([rows(30)] * 3, False)


def test_the_digest_follows_the_rows_their_order_and_their_splits():
    sets = [Dataset(each) for each in (rows(30), rows(30), rows(29), rows(30)[::-1], rows(30, "other"))]
    assert len({each.digest for each in (*sets, Dataset(rows(30), holdout=0))}) == 5


def test_the_seed_is_the_rows_index():
    env = Quiz()
    setup = make_setup(env, "split", split="test", seed=2**53 - 1)
    assert (setup.seed, setup.row["question"], "secret" in repr(setup)) == (1, "What is word 1?", False)
    assert hash(setup) == hash(make_setup(env, "split", split="test", seed=1))
    assert play(env, lambda _: {"answer": "secret-2"}, "split", seed=9).score == 1


@pytest.mark.parametrize(
    ("source", "more", "message"),
    [
        ([], {}, "is empty"),
        (["a question"], {}, "row 1: a row must map names to values, and this is a str"),
        ([{"a": object()}], {}, "row 1: the row cannot be stored"),
        ({"training": rows(1)}, {}, "splits are train, validation, test, and not .*training"),
        ({"train": rows(1)}, {"holdout": 0}, "has its own splits"),
        (rows(1), {"holdout": 20}, "holdout must be a fraction"),
    ],
)
def test_a_mistake_is_named(source, more, message):
    with pytest.raises(DatasetError, match=message):
        Dataset(source, **more)


def test_the_size_of_a_row_and_the_count_of_rows(monkeypatch):
    fitting = "x" * (MAX_ROW_BYTES - len('{"a":""}'))
    assert list(Dataset([{"a": fitting}], holdout=0).rows()) == [{"a": fitting}]
    with pytest.raises(DatasetError, match="row 1: the row has 4,194,305 bytes"):
        Dataset([{"a": fitting + "x"}])
    monkeypatch.setattr(module, "MAX_ROWS", 3)
    assert sum(Dataset(rows(3)).sizes.values()) == 3
    with pytest.raises(DatasetError, match="more than 3 rows"):
        Dataset(rows(4))


@given(st.lists(st.integers(0, 6), min_size=1, max_size=5))
def test_tasks_take_turns_until_each_runs_out(sizes):
    turns = [(task, seed) for seed, task in itertools.product(range(6), range(len(sizes))) if seed < sizes[task]]
    assert [nth_scenario(sizes, index) for index in range(sum(sizes))] == turns


def test_no_heavy_library_is_imported_until_it_is_used():
    heavy = "{'chardetng_py', 'webencodings', 'pyarrow', 'datasets', 'sympy', 'math_verify'}"
    program = f"import sys, envhost.server.host, tests.datasets.quiz; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
