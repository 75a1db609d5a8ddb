"""Evaluation and training count a data set's rows, and not its episodes."""

import json
import random
from collections import Counter

import pytest

from envhost import AsyncClient
from envhost.description import Description
from envhost.runs.comparison import compare
from envhost.runs.estimates import interval
from envhost.server.audit import describe
from envhost.tools.calling import action_for_reply
from envhost_agents import training
from envhost_agents.evaluation import EvaluationError, ModelSettings, Report, Settings, evaluate
from envhost_agents.evaluation.prompt import read_action, system_prompt
from envhost_agents.training.runner import EpisodeRunner
from harness.calls import ok
from harness.service import eventually
from tests.datasets.quiz import QUIZ, Quiz, rows
from tests.evaluation.fake_model import FakeModel


def plan(**fields):
    settings = Settings(env="quiz", policy="random", **fields).planned_for(describe(Quiz()))
    return [f"{slot.task} {slot.seed}" for slot in map(settings.slot, range(settings.episodes))]


def test_the_plan_has_each_row_once_unless_asked_for_more():
    assert plan(tasks=["split"]) == ["split 0", "split 1", "split 2"]
    assert plan(tasks=["split"], seed=2) == ["split 2", "split 0", "split 1"]
    assert plan(tasks=["split"], episodes=5) == ["split 0", "split 1", "split 2", "split 0", "split 1"]
    assert Counter(plan(tasks=["split"], samples=3)) == {"split 0": 3, "split 1": 3, "split 2": 3}
    assert plan(tasks=["file", "split"]) == ["file 0", "split 0", "split 1", "split 2"]
    assert plan(tasks=["file", "endless"], episodes=4) == ["file 0", "endless 0", "endless 1", "endless 2"]
    assert len(plan(tasks=["split", "endless"])) == 6
    assert plan(tasks=["endless"], seed=5) == [f"endless {seed}" for seed in range(5, 25)]
    with pytest.raises(EvaluationError, match="no rows in validation"):
        plan(tasks=["split"], split="validation")
    with pytest.raises(EvaluationError, match=r"episodes \(20\) must be a multiple"):
        plan(tasks=["endless"], samples=3)


def test_a_training_batch_repeats_a_row_only_after_all_have_come():
    def drawn(task, count, seed=0):
        settings = training.Settings(trainer="grpo", env="quiz", task=task)
        return EpisodeRunner(None, describe(Quiz()), settings, "run", bool).draw_seeds(random.Random(seed), count)

    assert sorted(drawn("split", 7)) == list(range(7))
    assert len(set(many := drawn("split", 16))) == 16
    assert sorted(Counter(seed % 7 for seed in many).values()) == [2, 2, 2, 2, 2, 3, 3]
    assert {row for seed in range(30) for row in drawn("split", 2, seed)} == set(range(7))
    assert drawn("endless", 1) == [random.Random(0).getrandbits(53)]


def test_a_model_answers_in_plain_text_and_all_of_it_is_the_answer():
    fields = {"answer": {"type": "string"}}
    env = Description(
        name="sums", version="1", tasks=describe(Quiz()).tasks, schemas={"action": {"properties": fields}}
    )
    reply = "```python\nprint(3 * 6, 1)\n```\nAnswer: \\boxed{18}"
    assert "JSON" not in system_prompt(env)
    assert read_action(env, reply) == {"answer": reply}
    assert read_action(env, '{"answer": "18"}') == {"answer": "18"}
    assert read_action(env, 'So:\n```json\n{"answer": 18}\n```') == {"answer": 18}
    corrected = 'It is {"answer": 3}. No, wait: \\boxed{18}'
    assert read_action(env, corrected) == action_for_reply(env, corrected) == {"answer": corrected}


def knows_even_words(request):
    number = int(request["messages"][-1]["content"].rpartition(" ")[2].rstrip('?"}'))
    return json.dumps({"answer": f"secret-{number - number % 2}"})


@pytest.fixture
async def client(quiz):
    async with AsyncClient(quiz.url, quiz.admin_key) as connected:
        yield connected


@pytest.mark.slow
async def test_repeats_of_a_row_are_samples(client):
    with FakeModel(knows_even_words) as server:
        model = ModelSettings(name="fake", base_url=server.url)
        once = await evaluate(client, Settings(env="quiz", policy="llm", model=model), run_id="longer")
        thrice = await evaluate(client, Settings(env="quiz", policy="llm", model=model, episodes=30), run_id="longer")
    assert (once.episodes, thrice.episodes, len(server.requests), thrice.seeds) == (10, 30, 30, list(range(10)))
    assert once.ci95 == thrice.ci95 == interval([1, 0] * 5, (0, 1))
    assert (once.pass_at_k, thrice.pass_at_k) == ({1: 0.5}, {1: 0.5, 2: 0.5, 3: 0.5})


@pytest.mark.slow
def test_the_command_and_a_job_play_each_row_once(quiz, tmp_path):
    flags = ["--policy", "oracle", "--source", QUIZ, "--task", "file", "--task", "split", "--out", tmp_path]
    quiz.command("eval", "quiz", *flags, check=True)
    report = Report.load(tmp_path)
    assert [(each.episodes, each.mean_score) for each in report.by_task.values()] == [(10, 1), (3, 1)]
    assert f"10 rows, digest `{quiz.file_task()['data_digest']}`" in (tmp_path / "report.md").read_text()
    job = {"kind": "eval", "env": "quiz", "run_id": "job", "settings": {"policy": "random", "samples": 3}}
    ok(quiz.http.post("/v1/run-jobs", json=job), 202)
    eventually(lambda: ok(quiz.http.get("/v1/runs/job"))["status"] in ("done", "failed"))
    assert [ok(quiz.http.get("/v1/runs/job"))["summary"].get(name) for name in ("episodes", "failed")] == [30, 0]


@pytest.mark.slow
async def test_a_run_never_mixes_two_data_sets(quiz, client, tmp_path):
    settings = Settings(env="quiz", policy="random")
    before = await evaluate(client, settings, folder=tmp_path)
    try:
        with pytest.raises(EvaluationError, match="changed during the run"):
            await evaluate(client, settings, concurrency=1, on_episode=lambda _: quiz.serve(rows(10, "changed")))
        with pytest.raises(EvaluationError, match=r"cannot resume .* has other rows now"):
            await evaluate(client, settings, folder=tmp_path)
        with pytest.raises(EvaluationError, match="different data sets"):
            compare(before, await evaluate(client, settings))
        with pytest.raises(EvaluationError, match="other rows here than on the gateway"):
            await evaluate(client, Settings(env="quiz", policy="oracle"), local=Quiz())
    finally:
        quiz.serve(rows(10))
