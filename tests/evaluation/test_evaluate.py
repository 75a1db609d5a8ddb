import asyncio
import json
import threading

import pytest

from envhost import AsyncClient, EnvhostError
from envhost_agents import crashes
from envhost_agents.evaluation import EvaluationError, Report, Settings, evaluate, runner
from envhost_agents.evaluation.compliance import check_compliance
from envhost_agents.evaluation.folder import Folder
from tests.checker.sums import Sums
from tests.client.proxy import Proxy
from tests.evaluation.conftest import asking, in_turn
from tests.evaluation.fake_model import right_answer


async def test_the_oracle_plays_through_the_gateway_and_the_run_is_recorded(client, tmp_path):
    settings = Settings(env="sums", policy="oracle", tasks=["add", "parity"], episodes=8, samples=2, seed=5)
    report = await evaluate(client, settings, folder=tmp_path, local=Sums())
    assert (report.status, report.episodes, report.failed, report.mean_score) == ("done", 8, 0, 1.0)
    assert {task: each.mean_reward for task, each in report.by_task.items()} == {"add": 3.0, "parity": 1.0}
    assert (report.seeds, report.pass_at_k, report.compliance.status) == ([5, 6], {1: 1, 2: 1}, "compliant")
    episode = await client.episode(report.results[-1].episode_id)
    assert (episode.task, episode.split, episode.seed, episode.labels["run"]) == ("parity", "test", 6, report.run_id)
    assert Report.load(tmp_path) == report
    assert "Seeds: 5 to 6 of the test split" in (tmp_path / "report.md").read_text()
    run = await client.run(report.run_id)
    assert (run.kind, run.status, run.summary["mean_score"], len(run.points)) == ("eval", "done", 1.0, 8)


async def test_the_random_policy_needs_only_the_schema_and_repeats_itself(client):
    settings = Settings(env="sums", policy="random", episodes=3)
    reports = [await evaluate(client, settings) for _ in range(2)]
    episodes = [await client.episode(report.results[0].episode_id) for report in reports]
    first, second = ([json.dumps(step.action) for step in episode.steps[1:]] for episode in episodes)
    assert first == second
    assert len(set(first)) > 1
    assert (list(reports[0].by_task), reports[0].mean_score, reports[0].counts) == (["add"], 0, {"mistakes": 9})


async def test_an_endless_episode_is_forfeited_and_one_that_raises_is_crashed(client, model, monkeypatch):
    monkeypatch.setattr(crashes, "PAUSES_S", (0,))
    model.answer = in_turn('{"do": "raise"}', *['{"add": 1}'] * 4)
    report = await evaluate(client, asking(model).model_copy(update={"env": "moody", "max_steps": 4}), concurrency=1)
    broken, endless = report.results
    assert (broken.status, broken.score, broken.reason.split(":")[0]) == ("crashed", 0, "environment_failed")
    assert (endless.status, endless.score, endless.steps) == ("forfeited", 0, 4)
    assert (await client.episode(endless.episode_id)).reason == "forfeited: not done after 4 steps"
    assert (await client.episode(broken.episode_id)).reason.startswith("forfeited: its action broke the episode")


async def test_a_run_with_a_folder_does_not_wait_for_the_archive(client, tmp_path, monkeypatch):
    async def unavailable_once(*arguments, **fields):
        monkeypatch.undo()
        raise EnvhostError("unavailable", "the archive is down")

    monkeypatch.setattr(client, "save_run", unavailable_once)
    report = await evaluate(client, Settings(env="sums", policy="random", episodes=3), folder=tmp_path)
    run = await client.run(report.run_id)
    assert (report.status, run.status, len(run.points)) == ("done", "done", 3)


async def test_a_model_is_shown_instructions_text_and_recent_steps(client, model, tmp_path):
    settings = asking(model, 1, history=1, constrain=True, extra={"top_p": 0.5, "max_tokens": None})
    report = await evaluate(client, settings, folder=tmp_path, model_key="hush")
    assert (report.mean_score, report.tokens) == (1.0, {"prompt": 30, "completion": 6})
    last = model.requests[-1]
    assert [each["role"] for each in last["messages"]] == ["system", "user", "assistant", "user"]
    assert last["messages"][0]["content"].startswith(Sums.instructions)
    assert (last["top_p"], "max_tokens" in last, last["authorization"]) == (0.5, False, "Bearer hush")
    assert last["response_format"]["json_schema"]["schema"] == Sums.action_type.model_json_schema()
    assert not any("hush" in path.read_text() for path in tmp_path.iterdir())


async def test_a_model_may_mend_a_reply_that_is_unparsable_or_refused(client, model):
    model.answer = in_turn("I think 7", '{"answer": "seven"}')
    report = await evaluate(client, asking(model, 1))
    assert (report.mean_score, report.mistakes) == (1.0, 2)
    assert "action.answer" in model.requests[2]["messages"][-1]["content"]


async def test_nonsense_is_the_models_mistake_and_dodges_no_penalty(client, model):
    model.answer = lambda request: "Lovely weather."
    report = await evaluate(client, asking(model, repairs=1))
    assert (report.failed, report.forfeited, report.mistakes) == (0, 2, 4)
    assert (report.mean_score, report.mean_reward, report.success_rate) == (0, -2, 0)


async def test_a_passing_outage_and_an_overlong_prompt_cost_nothing(client, model):
    model.answer = in_turn(429, 500, '{"answer": 0}', 400)
    report = await evaluate(client, asking(model, 1))
    assert (report.failed, report.results[0].reward) == (0, 2)
    assert [len(request["messages"]) for request in model.requests[3:5]] == [4, 2]


@pytest.mark.parametrize("outage", [503, 400, b"<html>", b"{}", b'{"choices": []}'])
async def test_an_outage_is_a_failed_episode_which_resuming_plays_again(client, model, tmp_path, outage):
    model.answer = in_turn(outage)
    report = await evaluate(client, asking(model, retries=0), folder=tmp_path, concurrency=1, model_key="hush")
    assert (report.episodes, report.failed, report.mean_score, report.results[0].score) == (2, 1, 1.0, None)
    assert model.url in report.results[0].reason
    assert (await client.episode(report.results[0].episode_id)).reason == "the session was closed"
    assert "hush" not in report.results[0].reason
    again = await evaluate(client, asking(model), folder=tmp_path)
    assert (again.failed, again.results[1], len(model.requests)) == (0, report.results[1], 7)


async def test_a_server_that_stays_down_ends_the_run_with_no_score(client, model):
    model.answer = lambda request: 503
    report = await evaluate(client, asking(model, 500, retries=0), concurrency=1)
    assert (report.status, report.episodes, report.failed, report.mean_score) == ("failed", 20, 20, None)


async def test_a_wrong_key_stops_the_run_at_once(client, model):
    model.answer = lambda request: 401
    with pytest.raises(EvaluationError, match="check the model's URL, name and key"):
        await evaluate(client, asking(model, 50), concurrency=1)
    assert len(model.requests) == 1


@pytest.mark.parametrize("in_folder", [True, False])
async def test_a_stopped_run_goes_on_from_the_step_it_reached(client, model, tmp_path, monkeypatch, in_folder):
    monkeypatch.setattr(runner, "STOP_GRACE_S", 0.01)
    reached, release = threading.Event(), threading.Event()

    def stalls_at_the_fifth(request):
        if len(model.requests) == 5:
            reached.set()
            release.wait(60)
        return right_answer(request)

    model.answer = stalls_at_the_fifth
    where = {"folder": tmp_path} if in_folder else {"run_id": "stopped-and-resumed"}
    first = await evaluate(client, asking(model), concurrency=1, should_stop=reached.is_set, **where)
    release.set()
    assert (first.status, first.episodes, (await client.run(first.run_id)).status) == ("stopped", 1, "stopped")
    heard = []
    second = await evaluate(client, asking(model, 3), concurrency=1, on_episode=heard.append, **where)
    assert (second.status, second.mean_reward, [each.index for each in heard]) == ("done", 3, [0, 1, 2])
    assert model.requests[5] == model.requests[4]
    assert len(model.requests) == 10
    assert (first.tokens["prompt"], second.tokens["prompt"], second.unanswered) == (40, 90, 1)


async def test_an_episode_that_ended_just_before_a_kill_is_not_played_again(client, model, tmp_path, monkeypatch):
    def killed_mid_line(folder, name, data):
        if name == "episodes.jsonl":
            (folder.path / name).write_text('{"index": 0, "ta')
            raise asyncio.CancelledError
        append(folder, name, data)

    append = Folder.append
    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(Folder, "append", killed_mid_line)
        await evaluate(client, asking(model, 1), folder=tmp_path)
    report = await evaluate(client, asking(model, 1), folder=tmp_path)
    assert (report.mean_reward, report.tokens["prompt"], len(model.requests)) == (3, 30, 3)


async def test_a_run_is_not_resumed_with_other_settings_but_a_false_start_is_forgiven(client, tmp_path):
    with pytest.raises(EnvhostError, match="ronds"):
        await evaluate(client, Settings(env="sums", policy="random", options={"ronds": 1}), folder=tmp_path)
    await evaluate(client, Settings(env="sums", policy="random", episodes=2), folder=tmp_path)
    with pytest.raises(EvaluationError, match="seed was 0; episodes was 2"):
        await evaluate(client, Settings(env="sums", policy="random", episodes=1, seed=1), folder=tmp_path)
    assert Report.load(tmp_path).episodes == 2


def test_a_folder_serves_one_evaluation_and_nothing_else(tmp_path):
    held = Folder(tmp_path / "run")
    with pytest.raises(EvaluationError, match="another evaluation is under way"):
        Folder(tmp_path / "run")
    held.release()
    with pytest.raises(EvaluationError, match="holds other files"):
        Folder(tmp_path)


async def test_the_oracle_must_be_of_the_hosted_version(client):
    class Later(Sums):
        version = "2"

    with pytest.raises(EvaluationError, match="the gateway has sums 1"):
        await evaluate(client, Settings(env="sums", policy="oracle"), local=Later())


async def test_compliance_is_computed_from_the_routes(host):
    with Proxy(host.port) as proxy:
        proxy.refuse(500)
        async with AsyncClient(proxy.url) as client:
            found = await check_compliance(client, "sums")
    assert found.status == "not_compliant"
    assert len(found.checks) == 6
    assert sum(found.checks.values()) >= 4
    assert (await check_compliance(client, "sums")).status == "unknown"
