import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from websockets.exceptions import ConnectionClosedOK, InvalidStatus

from harness.calls import Native, new_id, ok, refused, socket
from harness.service import http_client
from harness.tools import system_program

BASE = "/envs/moody"
RESET, STEP, STATE = {"type": "reset"}, {"type": "step", "data": {"add": 2}}, {"type": "state"}


@pytest.fixture
def http(service):
    """A caller with a cookie jar of its own."""
    with http_client(service.url + BASE) as client:
        yield client


def curl(service, route, *arguments):
    command = [system_program("curl"), "-s", "--noproxy", "*", f"{service.url}{BASE}/{route}", *arguments]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_fifty_interleaved_http_sessions_keep_their_own_episodes(http):
    headers = [{"x-session-id": new_id()} for _ in range(50)]
    for each in headers:
        ok(http.post("/reset", headers=each))

    def step(n):
        ok(http.post("/step", json={"action": {"add": 20 + n}}, headers=headers[n]))

    with ThreadPoolExecutor(8) as threads:
        for turn in range(4):  # Of two unnumbered steps of one session at once, one may be refused as overtaken.
            list(threads.map(step, random.Random(turn).sample(range(50), 50)))
    states = [ok(http.get("/state", headers=each)) for each in headers]
    assert [(state["total"], state["step_count"]) for state in states] == [(4 * (20 + n), 4) for n in range(50)]


def test_bare_curl_plays_a_whole_episode(service):
    curl(service, "reset", "-d", '{"goal": 5}')
    first, last = (curl(service, "step", "-d", '{"add": 3}') for _ in range(2))
    assert (first["done"], last["done"], last["observation"]["total"], last["info"]["score"]) == (False, True, 6, 1)
    assert "x-session-id" in last["metadata"]["warning"]
    assert curl(service, "state")["step_count"] == 2


@pytest.mark.parametrize("route", ["header", "native"])
def test_a_session_addressed_by_its_id_is_not_continued_without_it(service, http, route):
    session_id = curl(service, "reset", "-X", "POST")["metadata"]["session_id"]
    assert curl(service, "step", "-d", "{}")["observation"]["total"] == 1
    if route == "header":
        ok(http.post("/step", json={}, headers={"x-session-id": session_id}))
    else:
        ok(Native.of(service.http, session_id).step())
    assert curl(service, "step", "-d", "{}")["error"]["code"] == "not_found"


def test_a_cookie_keeps_a_session_apart(service, http):
    session_id = http.post("/reset").headers["x-session-id"]
    curl(service, "reset", "-X", "POST")
    metadata = ok(http.post("/step", json={"action": {"add": 1}, "timeout_s": 5}))["metadata"]
    assert (metadata["session_id"], "warning" in metadata) == (session_id, False)


def test_an_unknown_session_is_an_error(service, http):
    refused(http.post("/step", json={}, headers={"x-session-id": new_id()}), 404, "not_found")
    with socket(service, f"{BASE}/ws?session_id={new_id()}") as opened:
        assert [opened.ask(each)["data"]["code"] for each in (STEP, RESET)] == ["SESSION_ERROR"] * 2


def test_a_session_belongs_to_one_environment(service, http):
    headers = {"x-session-id": Native(service.http, "counter").id}
    for route in ("/step", "/reset"):
        assert "counter" in refused(http.post(route, json={}, headers=headers), 409, "conflict")


def test_reset_data_is_a_data_set_row(http):
    row = {"task_id": "more", "seed": 3, "goal": 1, "prompt": [{"role": "user"}], "episode_id": "mine"}
    metadata = ok(http.post("/reset", json=row))["metadata"]
    assert (metadata["ignored"], metadata["episode_id"]) == (["prompt"], "mine")
    assert ok(http.post("/step", json={"add": 1, "metadata": {}}))["done"]
    assert ok(http.get("/state"))["episode_id"] == "mine"
    assert ok(http.post("/reset", json={"goal": "far"}), 422)["detail"][0]["loc"] == ["options", "goal"]


def test_http_and_the_socket_agree_and_fit_the_schema(service, http):
    schemas, headers = ok(http.get("/schema")), {"x-session-id": new_id()}
    ok(http.post("/reset", json={"seed": 1}, headers=headers))
    over_http = ok(http.post("/step", json={"add": 2}, headers=headers))
    with socket(service, f"{BASE}/ws") as opened:
        first = opened.ask(RESET | {"data": {"seed": 1}})["data"]
        over_socket = opened.ask(STEP)["data"]
    with socket(service, f"{BASE}/ws?session_id={headers['x-session-id']}") as opened:
        state = opened.ask(STATE)["data"]
    assert state == ok(http.get("/state", headers=headers))
    assert state["nested"] == {"seen": [2]}
    jsonschema.validate(state, schemas["state"])
    jsonschema.validate(first["observation"], schemas["reset_observation"])
    assert over_http.pop("info") == over_http["metadata"]
    for result in (over_http, over_socket):
        jsonschema.validate(result["observation"], schemas["observation"])
        assert result["observation"].pop("metadata") == result["metadata"]
        del result["metadata"]["session_id"], result["metadata"]["episode_id"]
    assert over_http == over_socket
    assert over_http["metadata"]["nested"] == {"totals": [0, {"now": 2}]}


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("{", "INVALID_JSON"),
        (b'{"type": "step", "data": {"do": "\xff"}}', "INVALID_JSON"),
        ("[]", "VALIDATION_ERROR"),
        ({"type": "ping"}, "UNKNOWN_TYPE"),
        ({"type": "step"}, "VALIDATION_ERROR"),
        (STEP | {"id": 1}, "VALIDATION_ERROR"),
        ({"type": "step", "data": {"add": 13}}, "VALIDATION_ERROR"),
        ({"type": "step", "data": {"do": "raise"}}, "EXECUTION_ERROR"),
    ],
)
def test_an_error_keeps_the_socket_and_the_episode(service, message, code):
    with socket(service, f"{BASE}/ws") as opened:
        opened.ask(RESET)
        opened.ask(STEP)
        reply = opened.ask(message)
        assert (reply["type"], reply["data"]["code"]) == ("error", code)
        assert opened.ask(STEP)["data"]["observation"]["total"] == 4


def test_a_plain_sockets_session_survives_a_drop_and_ends_on_close(service):
    with socket(service, f"{BASE}/ws") as opened:
        dropped = opened.ask(RESET)["data"]["metadata"]["session_id"]
    with socket(service, f"{BASE}/ws") as opened:
        assert f"{BASE}/sessions/ID" in opened.ask(STEP)["data"]["message"]
        assert opened.ask({"type": "step", "data": {"type": "list_tools"}})["data"]["observation"]["tools"]
        closed = opened.ask(RESET)["data"]["metadata"]["session_id"]
        with pytest.raises(ConnectionClosedOK):
            opened.ask({"type": "close"})
    ok(Native.of(service.http, dropped).step())
    refused(Native.of(service.http, closed).step(), 404, "not_found")


def test_a_session_url_outlives_a_close(service):
    base = f"{BASE}/sessions/{new_id()}"
    with socket(service, f"{base}/ws") as opened:
        opened.ask(RESET)
        opened.ask(STEP)
        with pytest.raises(ConnectionClosedOK):
            opened.ask({"type": "close"})
    assert ok(service.http.post(f"{base}/step", json={"add": 1}))["observation"]["total"] == 3


def test_messages_sent_ahead_are_answered_in_order(service):
    with socket(service, f"{BASE}/ws") as opened:
        for message in (RESET, *[STEP] * 30, STATE):
            opened.send(json.dumps(message))
        replies = [json.loads(opened.recv(60))["data"] for _ in range(32)]
    assert [reply["observation"]["total"] for reply in replies[:-1]] == list(range(0, 62, 2))
    assert replies[-1]["step_count"] == 30


def test_a_socket_to_an_unknown_environment_is_refused(service):
    with pytest.raises(InvalidStatus, match="404"), socket(service, "/envs/nowhere/ws"):
        pass


def test_the_task_routes_give_resets(http):
    assert ok(http.get("/list_environments")) == ["moody"]
    assert [split["name"] for split in ok(http.get("/moody/splits"))] == ["train", "validation", "test"]
    count = ok(http.post("/moody/num_tasks", json={"split": "test"}))["num_tasks"]
    tasks = ok(http.post("/moody/tasks", json={"split": "test"}))["tasks"]
    assert len({tuple(task.values()) for task in tasks}) == count
    assert ok(http.post("/moody/task_range", json={"split": "test", "start": 2, "stop": 5}))["tasks"] == tasks[2:5]
    assert ok(http.post("/moody/task", json={"split": "test", "index": 3}))["task"] == tasks[3]
    assert "ignored" not in ok(http.post("/reset", json=tasks[3]))["metadata"]
    assert http.post("/moody/task", json={"split": "test", "index": count}).status_code == 400
    assert http.get("/counter/splits").status_code == 404
