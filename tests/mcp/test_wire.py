import json

import pytest

from harness.calls import Native, new_id, ok, refused, socket

MCP = "/envs/moody/mcp"


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


def rpc(service, method, headers=None, path=MCP, **params):
    return ok(service.http.post(path, json=request(method, **params), headers=headers))


def latest(service, session_id):
    return Native.of(service.http, session_id).latest()


@pytest.fixture
def standard(service):
    """The headers of a session of standard MCP."""
    reply = service.http.post(MCP, json=request("initialize", protocolVersion="2025-06-18"))
    assert ok(reply)["result"]["protocolVersion"] == "2025-06-18"
    return {"mcp-session-id": reply.headers["mcp-session-id"]}


@pytest.fixture
def session_id(service):
    return rpc(service, "openenv/session/create", goal=10)["result"]["session_id"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", -32700),
        (b"{}", -32600),
        (b"[]", -32600),
        (request("ping") | {"id": {}}, -32600),
        (request("server/discover"), -32601),
        (request("tools/list") | {"params": [1]}, -32602),
        (request("tools/call", name="act"), -32602),
        (request("tools/call", name="act", session_id="never-made"), -32602),
        (request("tools/call", name="act", session_id=5), -32602),
        (request("openenv/session/create", task="none"), -32602),
    ],
)
def test_a_bad_request_gets_its_code_with_status_200(service, body, code):
    reply = ok(service.http.post(MCP, content=body if isinstance(body, bytes) else json.dumps(body)))
    assert (reply["jsonrpc"], reply["error"]["code"]) == ("2.0", code)


@pytest.mark.parametrize("version", ["nonsense", "", "2000-01-01", "2099-01-01"])
def test_a_protocol_version_that_is_not_served_gets_400(service, standard, version):
    headers = standard | {"MCP-Protocol-Version": version}
    for body in (request("tools/call", name="act"), request("initialize", protocolVersion="2025-06-18")):
        reply = ok(service.http.post(MCP, json=body, headers=headers), 400)
        assert (reply["id"], reply["error"]["code"]) == (7, -32600)
        assert repr(version) in reply["error"]["message"] and "2025-11-25" in reply["error"]["message"]
    ok(service.http.post(MCP, json={"jsonrpc": "2.0", "method": "notifications/initialized"}, headers=headers), 400)
    ok(service.http.delete(MCP, headers=headers), 400)
    served = standard | {"MCP-Protocol-Version": "2025-06-18"}
    assert rpc(service, "tools/call", served, name="act")["result"]["structuredContent"]["step"] == 1


def test_only_a_newer_version_may_be_proposed_in_the_header_too(service):
    def initialize(version):
        body = request("initialize", protocolVersion=version)
        return service.http.post(MCP, json=body, headers={"MCP-Protocol-Version": version})

    assert ok(initialize("2099-01-01"))["result"]["protocolVersion"] == "2025-11-25"
    assert [initialize(each).status_code for each in ("nonsense", "2000-01-01")] == [400, 400]


def test_there_is_no_event_stream_and_no_reply_to_a_notification(service):
    assert service.http.get(MCP).status_code == 405
    reply = service.http.post(MCP, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (reply.status_code, reply.content) == (202, b"")
    refused(service.http.post("/envs/none/mcp", json=request("ping")), 404, "not_found")


def test_posts_and_a_socket_share_a_session(service, session_id):
    first = rpc(service, "tools/call", name="act", arguments={"add": 4}, session_id=session_id)["result"]
    assert (first["data"]["reward"], first["is_error"]) == (4, False)
    with socket(service, f"/envs/moody/ws?session_id={session_id}") as opened:
        data = opened.ask({"type": "step", "data": {"type": "call_tool", "tool_name": "act", "arguments": {"add": 2}}})
        assert (data["data"]["reward"], data["data"]["observation"]["result"]["data"]["step"]) == (2, 2)
        wrapped = opened.ask({"type": "mcp", "data": request("tools/call", name="act", arguments={"add": 4})})
        assert wrapped["data"]["result"]["data"]["score"] == 1
    assert rpc(service, "openenv/session/close", session_id=session_id)["result"]["closed"]
    refused(latest(service, session_id), 404, "not_found")


@pytest.mark.parametrize(
    ("call", "kind"),
    [({"tool_name": "act", "arguments": {"add": 13}}, "invalid_args"), ({"tool_name": "fly"}, "tool_not_found")],
)
def test_a_mistaken_tool_step_is_no_step(service, session_id, call, kind):
    step = {"action": {"type": "call_tool", **call}}
    reply = ok(service.http.post("/envs/moody/step", json=step, headers={"x-session-id": session_id}))
    assert (reply["observation"]["error"]["error_type"], reply["reward"]) == (kind, None)
    assert ok(latest(service, session_id))["step"] == 0


def test_looking_is_no_step_and_pays_nothing(service, session_id):
    with socket(service, f"/envs/moody/ws?session_id={session_id}") as opened:
        opened.ask({"type": "step", "data": {"add": 3, "do": "call_tool"}})
        data = opened.ask({"type": "step", "data": {"type": "call_tool", "tool_name": "observe"}})["data"]
    assert (data["reward"], data["observation"]["result"]["data"]["step"]) == (None, 1)


def test_a_mistake_is_for_the_model_and_a_failure_for_its_client(service, standard):
    mistake = rpc(service, "tools/call", standard, name="act", arguments={"add": 13})["result"]
    assert mistake["isError"] and "thirteen" in mistake["content"][0]["text"]
    failure = rpc(service, "tools/call", standard, name="act", arguments={"do": "raise"})
    assert (failure["error"]["code"], failure["error"]["data"]["code"]) == (-32603, "environment_failed")
    assert rpc(service, "tools/call", standard, name="fly")["error"]["code"] == -32602
    misspelt = rpc(service, "tools/call", standard, name="new_episode", arguments={"gaol": 1})["result"]
    assert misspelt["isError"] and "gaol" in misspelt["content"][0]["text"]


def test_a_numbered_call_runs_once(service, standard):
    call = {"name": "act", "arguments": {"add": 2}, "_meta": {"envhost/step": 1}}
    assert rpc(service, "tools/call", standard, **call) == rpc(service, "tools/call", standard, **call)
    assert ok(latest(service, standard["mcp-session-id"]))["observation"]["total"] == 2


def test_a_deleted_session_is_a_404_and_never_a_fresh_episode(service, standard):
    assert service.http.delete(MCP, headers=standard).status_code == 204
    assert service.http.post(MCP, json=request("tools/call", name="act"), headers=standard).status_code == 404


def test_a_bound_url_cannot_reset_close_or_leave_its_session(service, session_id):
    session = Native(service.http, session_id=new_id(), options={"goal": 2})
    path = f"/envs/moody/sessions/{session.id}/mcp"
    rpc(service, "initialize", path=path)
    assert [tool["name"] for tool in rpc(service, "tools/list", path=path)["result"]["tools"]] == ["act", "observe"]
    assert "error" in rpc(service, "tools/call", path=path, name="new_episode")
    assert "error" in rpc(service, "tools/call", path=path, name="act", session_id=session_id)
    assert rpc(service, "tools/call", path=path, name="act", arguments={"add": 2})["result"]["structuredContent"][
        "done"
    ]
    assert not rpc(service, "openenv/session/close", path=path)["result"]["closed"]
    service.http.delete(path)
    assert ok(session.latest())["episode_id"] == session.first["episode_id"]


def test_the_mcp_socket_is_a_session_that_survives_a_drop(service):
    with socket(service, MCP) as opened:
        opened.send(json.dumps({"jsonrpc": "2.0", "method": "notifications/cancelled"}))
        data = opened.ask(request("tools/call", name="act"))["result"]["data"]
        assert opened.ask(request("openenv/session/create"))["result"]["session_id"] == data["session_id"]
    with socket(service, f"{MCP}?session_id={data['session_id']}") as opened:
        assert opened.ask(request("tools/call", name="act"))["result"]["data"]["observation"]["total"] == 2
    with socket(service, f"{MCP}?session_id=never-made") as opened:
        assert opened.ask(request("tools/call", name="act"))["error"]["data"]["code"] == "not_found"


def test_a_plain_socket_must_begin_its_session_before_a_call(service):
    with socket(service, "/envs/moody/ws") as opened:
        assert opened.ask({"type": "step", "data": {"type": "list_tools"}})["data"]["observation"]["tools"]
        assert opened.ask({"type": "step", "data": {"type": "call_tool", "tool_name": "act"}})["type"] == "error"
        made = opened.ask({"type": "mcp", "data": request("openenv/session/create")})["data"]["result"]["session_id"]
        assert opened.ask({"type": "step", "data": {}})["data"]["metadata"]["session_id"] == made
