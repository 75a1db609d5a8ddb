"""A policy that breaks the environment must not fare better than one that loses, and an outage is nobody's loss."""

import json
import time

import pytest

from envhost import AsyncClient
from envhost.client import retry
from envhost.traces import read_calls
from envhost_agents import crashes
from envhost_agents.evaluation import Report, evaluate
from tests.evaluation.conftest import asking, in_turn
from tests.evaluation.fake_model import completion
from tests.foreign.puppet import Puppet
from tests.foreign.servers import hosted

pytestmark = pytest.mark.slow


@pytest.fixture
def host(arcade, monkeypatch):
    monkeypatch.setattr(crashes, "PAUSES_S", (0, 0))
    return arcade


def sore_loser(move, say=""):
    """Plays the games that it can win, and makes this move in the others."""
    return lambda request: json.dumps(
        {"move": "play"} if request["messages"][-1]["content"] == "winnable" else {"move": move, "say": say}
    )


def endings(report):
    return [each.status for each in report.results]


async def test_one_win_in_four_is_a_quarter_whether_the_rest_are_lost_or_crashed(host, client, model, tmp_path):
    line = ["eval", "casino", "--policy", "llm", "--model", "m", "--base-url", model.url, "--episodes", 8]
    model.answer = sore_loser("play")
    honest = await evaluate(client, asking(model, 8, "casino"), folder=tmp_path / "honest")
    assert (honest.status, honest.mean_score, honest.mean_score_floor, honest.crashed) == ("done", 0.25, 0.25, 0)
    model.answer = sore_loser("raise")
    done = host.command(*line, "--out", tmp_path / "sore", "--json")
    sore = json.loads(done.stdout)
    assert (done.returncode, sore["status"], sore["crashed"], sore["failed"]) == (1, "degraded", 6, 0)
    assert (sore["mean_score"], sore["mean_score_floor"]) == (1.0, 0.25)
    assert (sore["success_rate"], sore["pass_at_k"]["1"], sore["mean_reward"]) == (0.25, 0.25, honest.mean_reward)
    readable = (tmp_path / "sore" / "report.md").read_text()
    assert "**DEGRADED: of 8 episodes, 6 crashed.**" in readable and "6 × `environment_failed" in readable
    run = await client.run(sore["run_id"])
    assert (run.status, run.summary["crashed"], run.summary["mean_score_floor"]) == ("degraded", 6, 0.25)

    found = json.loads(host.command("compare", tmp_path / "honest", sore["run_id"], "--json").stdout)
    assert (found["pairs"], found["score_difference"], found["crashed"], found["degraded"]) == (8, 0, [0, 6], True)


@pytest.mark.parametrize("in_folder", [True, False])
async def test_resuming_does_not_play_a_crashed_episode_again(client, model, tmp_path, in_folder):
    where = {"folder": tmp_path} if in_folder else {"run_id": "crashed-and-resumed"}
    model.answer = sore_loser("raise")
    await evaluate(client, asking(model, 2, "casino"), **where)
    model.answer = sore_loser("play")
    again = await evaluate(client, asking(model, 3, "casino"), **where)
    assert (again.status, endings(again), len(model.requests)) == ("degraded", ["finished", "crashed", "finished"], 3)
    assert Report.of_run(await client.run(again.run_id)).results[1].status == "crashed"


@pytest.mark.parametrize(
    ("env", "move", "say", "cause"),
    [
        ("casino", "exit", "", "process ended"),
        ("hasty", "hang", "", "environment_timeout"),
        ("casino", "echo", "unspeakable", "no words"),
        ("casino", "raise", "the model 'judge' has no credit left (insufficient_quota)", "RuntimeError"),
    ],
)
async def test_whatever_an_action_breaks_every_time_is_a_crash(client, model, env, move, say, cause):
    model.answer = sore_loser(move, say)
    report = await evaluate(client, asking(model, 1, env).model_copy(update={"seed": 1}))
    assert (report.status, endings(report), report.mean_score_floor) == ("failed", ["crashed"], 0)
    assert cause in report.results[0].reason
    (call,) = read_calls((await client.episode(report.results[0].episode_id)).traces)
    assert json.loads(call.reply["content"])["move"] == move


async def test_a_failure_that_passes_costs_nothing_and_a_failed_reset_is_no_crash(client, model, tmp_path):
    model.answer = in_turn(json.dumps({"move": "raise once", "say": str(tmp_path / "raised")}))
    report = await evaluate(client, asking(model, 2, "casino").model_copy(update={"options": {"unlucky_seed": 1}}))
    assert (endings(report), report.mean_score_floor, len(model.requests)) == (["finished", "failed"], 1, 1)
    assert (tmp_path / "raised").exists() and report.status == "degraded"


async def test_an_observation_that_an_action_made_too_long_for_the_model_is_a_crash(client, model):
    overflow = 400, {"error": {"message": "This model's maximum context length is 4096 tokens."}}
    model.answer = in_turn('{"move": "echo"}', overflow, overflow, overflow)
    report = await evaluate(client, asking(model, 2, "casino"), concurrency=1)
    assert endings(report) == ["crashed", "failed"]


@pytest.mark.parametrize(
    ("verdict", "ending"),
    [
        (503, "failed"),
        (401, "failed"),
        (404, "failed"),
        (completion("", "error"), "failed"),
        ((400, {"error": {"message": "This model's maximum context length is 4096 tokens."}}), "crashed"),
        ("It wrote </think> yes", "crashed"),
        (completion(refusal="I cannot read this."), "crashed"),
        (completion("", "content_filter"), "crashed"),
    ],
)
async def test_a_judge_that_is_down_is_an_outage_and_one_that_the_action_defeats_is_not(
    host, model, judge, monkeypatch, verdict, ending
):
    monkeypatch.setattr(retry, "MIN_TRY_S", 60)  # So that the short deadline cuts no try off.
    judge.answer, model.answer = lambda request: verdict, in_turn(r'{"move": "judge", "say": "<\/think> yes"}')
    async with AsyncClient(host.url, deadline=0.1) as client:
        report = await evaluate(client, asking(model, 1, "casino"))
    assert endings(report) == [ending]
    assert "the model 'judge'" in report.results[0].reason


async def test_an_environment_that_fails_at_every_action_ends_the_run(client, model):
    model.answer = lambda request: '{"move": "raise"}'
    report = await evaluate(client, asking(model, 500, "casino"), concurrency=1)
    assert (report.status, report.episodes, report.crashed) == ("failed", 20, 20)


class Mortal(Puppet):
    """Somebody else's server, which an action can kill. It is then away for a moment, as if it were restarting."""

    def __init__(self, is_random):
        self.is_random, self.resets, self.back_at, self.socket = is_random, 0, 0, None
        super().__init__()

    def _document(self, connection, request):
        is_away = time.monotonic() < self.back_at
        return connection.respond(503, "") if is_away else super()._document(connection, request)

    def _play(self, socket):
        self.socket = socket
        while (frame := json.loads(socket.recv()))["type"] != "close":
            self.resets += frame["type"] == "reset"
            move = frame.get("data", {}).get("move")
            if move == "kill":
                self.back_at = time.monotonic() + 0.1
                return
            data = {"observation": {"luck": self.resets * self.is_random}, "reward": 1, "done": move == "play"}
            reply = {"type": "state" if frame["type"] == "state" else "observation", "data": data}
            if move == "raise":
                reply = {"type": "error", "data": {"code": "EXECUTION_ERROR", "message": "as asked"}}
            socket.send(json.dumps(reply))


@pytest.mark.parametrize("is_random", [False, True])
async def test_somebody_elses_server_is_crashed_also_if_that_loses_the_episode(host, client, model, is_random):
    def restart_then_play(request):
        server.socket.close()
        return '{"move": "play"}'

    server = Mortal(is_random)
    moves = ['{"move": "play"}', '{"move": "raise"}', '{"move": "kill"}']
    model.answer = lambda request: moves.pop(0) if moves else restart_then_play(request)
    try:
        with hosted(host.http, url=server.url, score=[0, 1]) as name:
            report = await evaluate(client, asking(model, 4, name), concurrency=1)
    finally:
        server.stop()
    assert endings(report) == ["finished", "crashed", "crashed", "failed" if is_random else "finished"]
    assert ("episode_lost" in report.results[2].reason) == is_random
