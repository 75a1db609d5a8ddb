import json
import mmap
import resource

import pytest
from pydantic import ValidationError

from envhost import InvalidOptions
from envhost.environment import SPLITS
from envhost.local import make_setup

pytestmark = pytest.mark.slow


def puzzle_of(env, task, split="train", seed=0, **options):
    return env.scenario(make_setup(env, task, split=split, seed=seed, options=options))


def outcome_of(env, puzzle, reply):
    return env.step(puzzle, None, env.action_type(answer=reply))[1]


@pytest.mark.parametrize("task", ["leg_counting", "rotate_matrix", "emoji_mystery"])
@pytest.mark.parametrize(
    "form",
    [
        "@",
        "Let me see.\n<answer>\n@\n</answer>\nDone.",
        "<think>Is it <answer>7</answer>?</think> <ANSWER>@</ANSWER>",
        "<answer>7</answer> No, that is wrong. <answer>```text\n@\n```</answer>",
        "<answer>**@**</answer>",
        "So it is $\\boxed{@}$.",
    ],
)
def test_an_answer_is_found_as_models_write_it(env, task, form):
    puzzle = puzzle_of(env, task)
    outcome = outcome_of(env, puzzle, form.replace("@", puzzle.reference))
    assert (outcome.reward, outcome.score, outcome.success, outcome.done) == (1, 1, True, True)


@pytest.mark.parametrize("task", ["leg_counting", "gsm_symbolic"])
@pytest.mark.parametrize(
    "form",
    [
        "<answer>-1, @</answer>",
        "<answer>1 \\boxed{@}</answer>",
        "\\boxed{@} <answer>-1</answer>",
        "<answer>@</answer><answer>-1</answer>",
        "<think><answer>@</answer>",
    ],
)
def test_a_reply_has_one_guess(env, task, form):
    puzzle = puzzle_of(env, task)
    assert outcome_of(env, puzzle, f"The answer is {puzzle.reference}.").score == 1
    assert outcome_of(env, puzzle, form.replace("@", puzzle.reference)).score == 0


def test_partial_credit_is_reported_and_not_paid(env):
    puzzle = puzzle_of(env, "leg_counting")
    outcome = outcome_of(env, puzzle, puzzle.reference * 2)
    assert (outcome.reward, outcome.success, outcome.metadata["library_score"]) == (0, False, 0.5)


def test_splits_share_no_question_even_where_there_are_few(env):
    asked = [
        {puzzle_of(env, "prime_factorization", split, seed, max_value=41).item["question"] for seed in range(300)}
        for split in SPLITS
    ]
    assert sum(map(len, asked)) == len(set.union(*asked)) == 40


def test_options_reach_the_generator_and_each_task_lists_its_own(env):
    puzzle = puzzle_of(env, "basic_arithmetic", min_terms=9, max_terms=9, operators=["*"], allow_negation=False)
    assert puzzle.item["question"].count("*") == 8
    for task in env.tasks:
        listed = task.details["options"]["properties"]
        defaults = json.loads(json.dumps({name: each["default"] for name, each in listed.items()}))
        assert not [each for each in listed.values() if each.get("type") == "string" and "enum" not in each]
        if task.id in ("aiw", "rearc", "word_sorting", "simple_integration", "time_intervals"):
            assert puzzle_of(env, task.id, **defaults).item["question"] == puzzle_of(env, task.id).item["question"]


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("leg_counting", {"max_animal": 4}, "no task has the option 'max_animal'"),
        ("leg_counting", {"max_terms": 4}, "options.max_terms: leg_counting has no such option; it has min_animals"),
        ("leg_counting", {"max_animals": "many"}, "options.max_animals: Input should be a valid integer"),
        ("leg_counting", {"max_animals": 1}, "options.max_animals: .* max_animals must be >= min_animals"),
        ("leg_counting", {"size": 1}, "no task has the option 'size'"),
        ("spell_backward", {"data_file": "words.csv"}, "no task has the option 'data_file'"),
        ("basic_arithmetic", {"operators": ["**"]}, r"options.operators.0: Input should be '\+'"),
        ("basic_arithmetic", {"operators": ["+"] * 101}, "at most 100 items"),
        ("rubiks_cube", {"cube_size": 2}, "no question with a reference answer for the split train"),
    ],
)
def test_a_mistaken_option_is_named(env, task, options, words):
    with pytest.raises((InvalidOptions, ValidationError), match=words):
        puzzle_of(env, task, **options)


def test_options_that_cost_too_much_are_refused(env, monkeypatch):
    monkeypatch.setattr("envhost_reasoning_gym.generators.puzzles.DRAWING_LIMIT_S", 0.05)
    with pytest.raises(InvalidOptions, match=r"needs over 0\.05 s"):
        puzzle_of(env, "count_primes", max_n=20_000_000)


@pytest.mark.parametrize(
    "fault", [lambda: 1 / 0, lambda: any(False for _ in range(10**8)), lambda: mmap.mmap(-1, 2 << 30)]
)
def test_a_scorer_that_raises_or_passes_a_limit_gives_0(env, fault, monkeypatch):
    puzzle, limit = puzzle_of(env, "leg_counting"), resource.getrlimit(resource.RLIMIT_AS)
    monkeypatch.setattr("envhost_reasoning_gym.generators.puzzles.SCORING_LIMIT_S", 0.05)
    monkeypatch.setattr(puzzle.generator, "score_answer", lambda *_: (fault(), 1.0)[1])
    outcome = outcome_of(env, puzzle, puzzle.reference)
    assert (outcome.done, outcome.score, resource.getrlimit(resource.RLIMIT_AS)) == (True, 0, limit)
