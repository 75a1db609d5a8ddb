"""An environment may use the names that OpenEnv's dialect adds, and no reply then has a key twice."""

import json

import jsonschema
import pytest

from harness.calls import Native, new_id, ok, socket
from harness.service import Service
from harness.tools import OPENENV
from tests.compatibility.conftest import their_client  # noqa: F401

FIELDS = {"reward": "a medal", "done": "nearly", "info": "none"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    envs = ["tests.support.tagged:Tagged", "tests.support.tagged:Manifests"]
    with Service(tmp_path_factory.mktemp("tagged"), envs) as running:
        yield running


def strictly(text):
    def without_repeats(pairs):
        assert len(dict(pairs)) == len(pairs), text
        return dict(pairs)

    return json.loads(text, object_pairs_hook=without_repeats)


@pytest.fixture(params=["http", "socket"])
def call(request, service):
    """Sends a reset, a step or a request for the state to one session."""
    base = f"/envs/tagged/sessions/{new_id()}"

    def over_http(kind, data=None):
        return strictly(service.http.request("GET" if data is None else "POST", f"{base}/{kind}", json=data).text)

    def over_socket(kind, data=None):
        with socket(service, f"{base}/ws") as opened:
            opened.send(json.dumps({"type": kind, "data": data}))
            return strictly(opened.recv(60))["data"]

    return over_http if request.param == "http" else over_socket


@pytest.mark.parametrize("shown", [{"step": "first"}, {}, "text", None])
def test_the_observation_keeps_its_own_field_and_ours_is_beside_it(service, call, shown):
    first = call("reset", {"episode_id": "mine"})
    assert first["observation"] == FIELDS | {"metadata": {"author": "Ann"}}
    last = call("step", {"show": shown})
    assert (last["observation"], last["reward"], last["done"]) == (FIELDS | {"metadata": shown}, 1, True)
    jsonschema.validate(last["observation"], ok(service.http.get("/envs/tagged/schema"))["observation"])
    ours = first["metadata"] | {"step": 1, "score": 1, "success": True, "truncated": False}
    assert last["metadata"] == ours | {"warning": "own", "kept": "own"}
    assert call("state") == {"episode_id": "mine", "step_count": 1}
    assert ok(Native.of(service.http, ours["session_id"]).latest())["metadata"]["step"] == "own"


def test_a_warning_replaces_the_environments_key(service):
    ok(service.http.post("/envs/tagged/reset"))
    service.http.cookies.clear()
    assert "x-session-id" in strictly(service.http.post("/envs/tagged/step").text)["metadata"]["warning"]


def test_tool_calls(service, call):
    session_id = call("reset", {})["metadata"]["session_id"]
    outcome = call("step", {"type": "call_tool", "tool_name": "act", "arguments": {"show": "text"}})
    assert outcome["observation"]["result"]["data"]["observation"]["metadata"] == "text"
    assert outcome["observation"]["metadata"]["step"] == 1
    observe = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "observe"}}
    reply = strictly(service.http.post(f"/envs/tagged/sessions/{session_id}/mcp", json=observe).text)
    assert reply["result"]["structuredContent"]["observation"]["metadata"] == "text"


def test_the_name_further_down_does_not_keep_ours_out(service):
    reply = strictly(service.http.post("/envs/manifests/reset").text)
    assert reply["observation"]["metadata"] == reply["metadata"]
    assert reply["observation"]["manifest"] == {"metadata": {"name": "web"}}


@pytest.mark.slow
@pytest.mark.parametrize("release", OPENENV)
def test_openenvs_client_reads_both(service, their_client, release):  # noqa: F811
    client = their_client(release)
    client.connect(url=f"{service.url}/envs/tagged")
    assert client.reset()["observation"]["metadata"] == {"author": "Ann"}
    last = client.step(show="text")
    assert (last["observation"], last["reward"], last["done"]) == (FIELDS | {"metadata": "text"}, 1, True)
    if release != "0.3.0":  # That release drops the metadata beside the observation.
        assert (last["metadata"]["step"], last["metadata"]["kept"]) == (1, "own")
    client.close()
