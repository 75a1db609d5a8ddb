"""Through a real service, under a name that envhost.toml gives it."""

import json

import pytest

from envhost import Client, EnvhostError
from envhost.checker import check_environment
from envhost.local import make_setup
from harness.service import Service
from tests.evaluation.fake_model import FakeModel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def host(env, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gym")
    (folder / "envhost.toml").write_text('[envs.puzzles]\nsource = "reasoning-gym"\nprocesses = 1\n')
    with Service(folder, ["puzzles"], config=folder / "envhost.toml") as running:
        yield running


def test_a_model_scores_1_on_every_task_when_it_is_right_and_0_when_it_is_not(env, host, tmp_path):
    puzzles = [env.scenario(make_setup(env, task.id, split="train")) for task in env.tasks]
    due = {
        each.item["question"].strip(): [f"I think {{so}}.\n{env.reference(each).answer}", "junk"] for each in puzzles
    }
    with FakeModel(lambda request: due[request["messages"][-1]["content"].strip()].pop()) as model:
        line = ["eval", "puzzles", "--policy", "llm", "--model", "scripted", "--base-url", model.url, "--all-tasks"]
        line += ["--split", "train", "--samples", 2, "--episodes", 2 * len(puzzles), "--out", tmp_path, "--json"]
        done = host.command(*line)
    assert done.returncode == 0, done.stderr
    scores = sorted((each["task"], each["score"]) for each in json.loads(done.stdout)["results"])
    assert scores == sorted((task.id, score) for task in env.tasks for score in (0, 1))
    assert "Reply in plain text" in model.requests[0]["messages"][0]["content"]


def test_the_reference_answers_play_as_the_oracle(host, tmp_path):
    line = ["eval", "puzzles", "--policy", "oracle", "--source", "reasoning-gym", "--task", "gcd", "--episodes", 2]
    done = host.command(*line, "--option", "min_value=5000", "--option", "max_value=9000", "--out", tmp_path, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["mean_score"] == 1


def test_asking_for_a_task_that_is_left_out_gives_the_reason(host):
    words = "puzzles leaves out the task 'puzzle24': 6"
    with Client(host.url) as client, pytest.raises(EnvhostError, match=words):
        client.create("puzzles", task="puzzle24")
    assert words in host.command("eval", "puzzles", "--policy", "random", "--task", "puzzle24").stderr


def test_a_task_of_each_kind_passes_the_checks(env):
    report = check_environment("reasoning-gym", tasks=["acre", "binary_matrix", "leg_counting"], episodes=4)
    assert report.failures == []
