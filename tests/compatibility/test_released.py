"""A replica and a client of the release 112859c, whose replicas speak protocol 1, with today's gateway and worker.

The archive of that package was made by `git archive --format=zip 112859c:libs/envhost envhost`.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from envhost import Client, protocol
from envhost_backends.replicas.discovery import Replicas
from harness.calls import Native, ok, refused
from harness.service import MOODY, Service, free_port, kill
from harness.tools import ROOT
from tests.support.backends import header_of, step
from tests.support.watched import WATCHED, Watch

RELEASED = ROOT / "tests" / "stored" / "envhost-112859c.zip"
WITH_RELEASED = os.environ | {"PYTHONPATH": str(RELEASED)}
PORTS = {MOODY: free_port(), WATCHED: free_port()}


def start_replica(target):
    command = [sys.executable, "-m", "envhost.server", target, "--listen", f"127.0.0.1:{PORTS[target]}"]
    return subprocess.Popen(command, cwd=ROOT, env=WITH_RELEASED)


@pytest.fixture(scope="module")
def replicas():
    running = {target: start_replica(target) for target in PORTS}
    yield running
    for process in running.values():
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def service(replicas, tmp_path_factory):
    addresses = ",".join(f"127.0.0.1:{port}" for port in PORTS.values())
    folder = tmp_path_factory.mktemp("released")
    with Service(folder, [], replicas=addresses, step_deadline_s=5, outage_patience_s=60) as running:
        yield running


def test_the_replica_speaks_protocol_1(service):
    with socket.create_connection(("127.0.0.1", PORTS[MOODY]), 60) as connection, connection.makefile("rb") as stream:
        greeting = json.loads(stream.read(int.from_bytes(stream.read(4))))
    assert (greeting["name"], "protocol" in greeting, protocol.VERSION > 1) == ("moody", False, True)


def test_its_tools_are_listed_though_it_lists_none(service):
    [[tool]] = [env["tools"] for env in ok(service.http.get("/v1/envs"))["envs"] if env["name"] == "moody"]
    assert (tool["function"]["name"], "add" in tool["function"]["parameters"]["properties"]) == ("act", True)


def test_the_client_plays_forks_and_grades(service):
    script = Path(__file__).with_name("released_client.py")
    seen = json.loads(subprocess.check_output([sys.executable, script, service.url], env=WITH_RELEASED))
    assert seen.pop("package").startswith(str(RELEASED))
    assert seen == {"fork": 3, "score": 1.0, "steps": 3, "reset": 0, "replay": 1.0}


def test_giving_up_costs_the_lowest_reward_and_the_text_is_whole(service):
    with Client(service.url) as client, client.create("moody") as session:
        shown = [session.result.observation, session.step({}).observation]
        assert session.forfeit() == ok(service.http.get(f"/v1/sessions/{session.id}/forfeit"))["reward"] == -1000
        body = {"observations": shown, "previous": [None, shown[0]]}
        assert ok(service.http.post("/v1/envs/moody/render", json=body))["rendered"] == client.render("moody", shown)


def test_state_and_audits(service):
    session = Native(service.http, options={"padding": "x" * 2000})
    ok(session.step({"add": 4}))
    assert ok(service.http.get(f"/envs/moody/sessions/{session.id}/state"))["total"] == 4
    assert ok(service.http.post("/envs/moody/validate-graders"))["graders_passed"] == 2


def test_a_failing_step_costs_only_itself(service):
    actions = [{"do": do} for do in ("raise", "exit", "nan for an integer", "hang", "")]
    ops = [{"op": "step", "session_id": Native(service.http).id, "action": each} for each in actions]
    *failed, good = ok(service.http.post("/v1/batch", json={"ops": ops}))["results"]
    assert [each["error"]["code"] for each in failed] == [*["environment_failed"] * 3, "environment_timeout"]
    assert good["step"] == 1
    refused(Native(service.http).step({"add": 13}), 422, "invalid")


async def test_waiting_steps_run_side_by_side_and_a_repeat_joins(service, tmp_path):
    watch = Watch(tmp_path)
    async with Replicas([f"watched=127.0.0.1:{PORTS[WATCHED]}"], 120, outage_s=60).running() as found:
        backend, headers = await found.find("watched"), [header_of(watch) for _ in range(4)]
        sent = [step(backend, each, do="wait", tag=each.episode_id) for each in headers * 2]
        await asyncio.to_thread(watch.until_started, 4)
        assert await step(backend, header_of(watch)) == "stepped"
        watch.open()
        assert await asyncio.gather(*sent) == ["stepped"] * 8
    assert set(watch.runs().values()) == {1}


def test_an_episode_goes_on_after_the_replica_is_killed(service, replicas):
    session = Native(service.http, options={"padding": "x" * 2000})
    ok(session.step())
    top = psutil.Process(replicas[MOODY].pid)
    kill([top, *top.children()])
    replicas[MOODY].wait()
    replicas[MOODY] = start_replica(MOODY)
    assert ok(session.step())["observation"] | {"luck": 0} == {"total": 2, "padding": 2000, "luck": 0}
