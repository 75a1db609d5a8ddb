"""What a stop, Ctrl-C and `kill -9` leave of a run."""

import asyncio
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from envhost import Client
from envhost_agents import runs
from envhost_agents.evaluation import Report, evaluate, record, runner
from harness.service import eventually
from tests.evaluation.conftest import asking, in_turn
from tests.evaluation.fake_model import right_answer

pytestmark = pytest.mark.slow

WITHOUT_A_FOLDER = """
import asyncio, sys
from envhost import AsyncClient
from envhost_agents.evaluation import Settings, evaluate, record
record.HEARTBEAT_S = 0.1
asyncio.run(evaluate(AsyncClient(), Settings.model_validate_json(sys.argv[1]), run_id="killed", concurrency=1))
"""


@pytest.fixture
def host(arcade):
    return arcade


class Stall:
    """Holds the model's fifth request until it is released."""

    def __init__(self, model):
        self.reached, self.release, self._model = threading.Event(), threading.Event(), model
        model.answer = self

    def __call__(self, request):
        if len(self._model.requests) >= 5 and not self.reached.is_set():
            self.reached.set()
            self.release.wait(60)
        return right_answer(request)


def test_ctrl_c_waits_for_the_open_reply_so_that_every_token_is_counted(host, model, tmp_path):
    stall = Stall(model)
    line = [sys.executable, "-m", "envhost_cli", "eval", "sums", "--policy", "llm", "--model", "fake", "--json"]
    line += ["--base-url", model.url, "--episodes", "1000", "--concurrency", "2", "--out", tmp_path]
    with subprocess.Popen(line, env=host.variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert stall.reached.wait(120)
        process.send_signal(signal.SIGINT)
        assert any(b"Stopping" in line for line in process.stderr)
        time.sleep(3 * runner.STOP_POLL_S)  # A run that did not wait would have left by now.
        stall.release.set()
        report = json.loads(process.stdout.read())
    assert (process.returncode, report["status"], report["unanswered"]) == (1, "stopped", 0)
    assert report["tokens"]["prompt"] == report["by_task"]["add"]["tokens"]["prompt"] == 10 * len(model.requests)


async def test_a_killed_run_is_shown_as_interrupted_and_keeps_its_tokens(host, client, model):
    stall = Stall(model)

    def run():
        return host.http.get("/v1/runs/killed").json()

    line = [sys.executable, "-c", WITHOUT_A_FOLDER, asking(model).model_dump_json()]
    with subprocess.Popen(line, env=host.variables) as process:
        try:
            assert stall.reached.wait(60)
            eventually(lambda: run()["points"][-1]["values"].get("unanswered"))
            last_point_at = run()["updated_at"]
            eventually(lambda: (now := run())["updated_at"] > last_point_at + 1 and now["status"] == "running")
        finally:
            process.kill()
            stall.release.set()
    eventually(lambda: run()["status"] == "interrupted")
    assert {each.run_id: each.status for each in await client.runs()}["killed"] == "interrupted"
    report = await evaluate(client, asking(model), run_id="killed")
    assert (report.tokens["prompt"], report.unanswered, len(model.requests)) == (60, 1, 7)
    assert run()["status"] == "done"


async def test_a_failed_try_is_paid_for_too(client, model, tmp_path):
    model.answer = in_turn('{"answer": 0}', 503)
    await evaluate(client, asking(model, 1, retries=0), run_id="paid-for")
    report = await evaluate(client, asking(model, 1), run_id="paid-for", folder=tmp_path)
    assert (report.results[0].tries, report.tokens["prompt"]) == (2, 40)
    assert (await evaluate(client, asking(model, 1), folder=tmp_path)).tokens["prompt"] == 40


async def test_a_run_that_outlasts_an_outage_of_the_archive_is_recorded_again(client, model, tmp_path, monkeypatch):
    async def away_once(*arguments):
        monkeypatch.setattr(client, "add_points", add_points)
        raise TimeoutError

    stall, add_points = Stall(model), client.add_points
    monkeypatch.setattr(record, "HEARTBEAT_S", 0.05)
    monkeypatch.setattr(client, "add_points", away_once)
    playing = asyncio.create_task(evaluate(client, asking(model), run_id="outlasts", folder=tmp_path, concurrency=1))
    await asyncio.to_thread(stall.reached.wait, 60)
    async with asyncio.timeout(60):
        while len((await client.run("outlasts")).points) < 2:
            await asyncio.sleep(0.05)
    stall.release.set()
    assert (await playing).status == "done"


def test_a_trainers_heartbeats_keep_its_run_alive(host, monkeypatch):
    monkeypatch.setattr(runs, "HEARTBEAT_S", 0.05)
    with Client(host.url) as client:
        client.save_run("trains", kind="grpo", env="sums", summary={"heartbeat_s": 0.05})
        client.save_run("promises-nothing", kind="grpo", env="sums", summary={"heartbeat_s": "never"})
        eventually(lambda: client.run("trains").status == "interrupted")
        with runs.heartbeats(client, "trains"):
            eventually(lambda: client.run("trains").status == "running")
        assert client.run("promises-nothing").status == "running"


async def test_a_folder_that_the_first_release_left_opens_and_resumes(client, model, tmp_path):
    """Its run was stopped after five replies: one episode had finished, one had failed, and one was under way."""
    folder = shutil.copytree(Path(__file__).with_name("released"), tmp_path / "run")
    before = Report.load(folder)
    assert (before.failed, before.crashed, before.mean_score_floor, before.lost_many) == (1, 0, 1, True)
    report = await evaluate(client, asking(model, 3), folder=folder)
    assert (report.run_id, report.status, report.results[0]) == (before.run_id, "done", before.results[0])
    assert (len(model.requests), report.tokens["prompt"]) == (6, 110)
