import pytest

from envhost.description import Description, TaskInfo
from envhost.runs.training import CHOSEN
from envhost_agents.training import Settings
from envhost_agents.training.defaults import choose

TASKS = [TaskInfo(id="long"), TaskInfo(id="short", one_decision=True)]
PICKING = Description(name="toy", version="1", tasks=TASKS, choices={name: {"say": name} for name in "abc"})
WRITING = Description(name="toy", version="1", tasks=TASKS)


def chosen(env=PICKING, gpu=False, trainer="reinforce", **fields):
    return choose(Settings(trainer=trainer, env="toy", **fields), env, has_gpu=gpu, has_fast_bfloat16=True)


@pytest.mark.parametrize(
    ("fields", "adapt"),
    [
        ({}, "head"),
        ({"gpu": True}, "layers"),
        ({"env": WRITING}, "layers"),
        ({"actions": "write"}, "layers"),
        ({"dataset": "questions.csv"}, "layers"),
        ({"layers": 2}, "layers"),
        ({"learning_rate": 1e-4}, "layers"),
        ({"backend": "unsloth"}, "layers"),
    ],
)
def test_the_head_is_chosen_only_where_a_model_on_a_cpu_picks(fields, adapt):
    found = chosen(**fields)
    assert found["adapt"] == adapt and ("bfloat16" in found) != ("gpu" in fields)
    assert found.keys() <= set(CHOSEN) and "depth" not in CHOSEN


def test_what_the_user_gave_is_kept_even_if_it_is_the_fields_default():
    given = {name: Settings.model_fields[name].default for name in CHOSEN} | {"learning_rate": 0.1}
    assert chosen(task="short", **given) == {}
    assert chosen(task="short", learning_rate=None)["learning_rate"] > 0


def test_the_heads_rank_grows_with_the_rewards_that_the_run_will_see():
    short, long = chosen(task="short", updates=5), chosen(task="short", updates=5000)
    assert (short["rank"], chosen(task="short", updates=50)["rank"], long["rank"]) == (16, 100, 192)
    assert long["learning_rate"] < short["learning_rate"] == chosen(rank=16)["learning_rate"]
    assert "batch" not in chosen(task="long")
