"""Traces as a client sends and reads them."""

import json

import pytest
from websockets.sync.client import connect

from envhost import EnvhostError
from envhost.traces import Call, Recorder, read_calls, read_conversations
from envhost_store import deltas
from envhost_store.journal import layout
from harness import conversations
from tests.traces.calls import archived, chat, plain, replies, said, user

pytestmark = pytest.mark.slow
INC = {"inc": 1}


def test_every_route_commits_a_trace_and_a_repeat_keeps_the_first(service, client):
    session = client.create("counter")
    episode_id, path = session.result.episode_id, f"/v1/sessions/{session.id}/step"
    first = plain("one") | {"token_ids": [5, 6], "loss_mask": [0, 1], "logprobs": [0.0, -0.5], "policy_version": 3}
    result = service.http.post(path, json={"action": INC, "step": 1, "trace": first}).json()
    assert service.http.post(path, json={"action": INC, "step": 1, "trace": plain("again")}).json() == result
    op = {"op": "step", "session_id": session.id, "action": INC}
    service.http.post("/v1/batch", json={"ops": [op | {"trace": plain("two")}, op | {"trace": None}]})
    with connect(f"{service.ws_url}/v1/ws") as socket:
        socket.send(json.dumps({"ops": [op | {"trace": plain("four")}]}))
        socket.recv()
    expected = [None, first, plain("two"), None, plain("four")]
    assert client.episode(episode_id).traces == expected
    assert "trace" not in service.http.get(f"/v1/episodes/{episode_id}").json()["steps"][3]
    formats = [json.loads(each)[1] for each in service.redis().lrange(layout.episode_key(episode_id), 1, -1)]
    assert formats == [1, 2, 2, 1, 2]
    session.close()
    archived(service, episode_id)
    assert client.episode(episode_id).traces == expected


@pytest.mark.parametrize(
    ("trace", "status", "problem"),
    [
        ('{"messages":[],"token_ids":[1,2],"loss_mask":[1]}', 422, "trace.loss_mask: it has 1 values for 2 token_ids"),
        ('{"messages":[],"token_ids":[1],"logprobs":[1,2]}', 422, "trace.logprobs: it has 2 values"),
        ('{"messages":[],"token_ids":[-1]}', 422, "trace.token_ids[0]"),
        ('{"messages":[{"content":"x"}]}', 422, "trace.messages[0]: it needs a `role`"),
        ('{"messages":[],"tokens":[]}', 422, "unknown field `tokens`"),
        ('{"messages":[],"keep":[[2,1]]}', 422, "ends before it starts"),
        ('{"messages":[],"calls":[{"id":"a","messages":[1]}]}', 422, "they take 1 messages"),
        ('{"messages":[{}],"calls":[{"id":"a","messages":[[0,1],1]}]}', 422, "needs an id and a base"),
        ('{"messages":[{}],"calls":[{"id":"a","messages":[-1,2]}]}', 422, "negative"),
        ("[]", 422, "trace: Expected `object`"),
        ('{"messages":[],"logprobs":[NaN]}', 400, "not JSON"),
        ('{"messages":[{"role":"assistant","content":"\\ud83d"}]}', 400, "half of an emoji"),
        ('{"messages":[{"role":"user","content":%s}]}' % ("[" * 62 + "]" * 62), 413, "64 levels"),
    ],
)
def test_a_bad_trace_is_refused_by_name_before_the_step_runs(service, client, trace, status, problem):
    with client.create("counter") as session:
        for route, body in (("step", f'{{"action":{{}},"trace":{trace}}}'), ("trace", f'{{"trace":{trace}}}')):
            reply = service.http.post(f"/v1/sessions/{session.id}/{route}", content=body)
            assert (reply.status_code, problem in reply.json()["error"]["message"]) == (status, True), reply.text
        assert client.episode(session.result.episode_id).traces == [None]


def test_the_client_mends_what_json_cannot_hold(client):
    with client.create("counter") as session:
        session.step(INC, trace={"messages": [said("\ud83d")], "token_ids": [1], "logprobs": [float("nan")]})
        expected = {"messages": [said("\ufffd")], "token_ids": [1], "logprobs": [None]}
        assert client.episode(session.result.episode_id).steps[1].trace == expected


def test_a_context_of_256k_tokens_fits_and_a_trace_over_the_limit_is_refused(client):
    tokens = list(range(100_000, 100_000 + 2**18))
    call = Call(
        [user("word " * 2**18)],
        said("x"),
        prompt_token_ids=tokens[:10],
        completion_token_ids=tokens[10:],
        logprobs=[-1.2345678901234567] * (2**18 - 10),
    )
    with client.create("counter") as session:
        (recorder := Recorder()).record(call)
        session.step(INC, trace=recorder)
        with pytest.raises(EnvhostError, match=r"trace is over the limit of 12,582,912"):
            session.step(INC, trace=plain("x" * (12 << 20)))
        assert list(read_calls(client.episode(session.result.episode_id).traces)) == [call]


def test_the_calls_of_a_refused_step_go_with_the_next(client):
    with client.create("counter") as session:
        (recorder := Recorder()).record(chat("wrong"))
        with pytest.raises(EnvhostError, match="inc"):
            session.step({"inc": "many"}, trace=recorder)
        recorder.record(chat("wrong", "right"))
        session.step(INC, trace=recorder)
        assert replies(client, session.result.episode_id) == [("wrong", 1), ("right", 1)]


def test_a_recorder_can_go_on_after_a_repeat_that_brought_further_calls(client):
    with client.create("counter") as session:
        (recorder := Recorder()).record(chat("a"))
        client.resume(session.id).step(INC, trace=recorder.copy())  # As if this step's reply had been lost.
        recorder.record(chat("a", "b"))
        session.step(INC, trace=recorder)
        recorder.record(chat("a", "b", "c"))
        session.step(INC, trace=recorder)
        assert replies(client, session.result.episode_id) == [("a", 1), ("b", 2), ("c", 2)]


def test_a_recorder_can_be_taken_to_a_fork_an_earlier_fork_or_a_new_episode(client):
    session, recorder, calls = client.create("counter"), Recorder(), list(conversations.calls("whole", 4, True))
    for call in calls[:3]:
        recorder.record(call)
        session.step(INC, trace=recorder)
    (same,), (earlier,) = session.fork(), session.fork(1)
    session.reset()
    sizes = []
    for each, shared in ((same.fork()[0], 3), (earlier, 1), (session, 0)):
        (copy := recorder.copy()).record(calls[3])
        each.step(INC, trace=copy)
        traces = client.episode(each.result.episode_id).traces
        assert list(read_calls(traces)) == [*calls[:shared], calls[3]]
        sizes.append(len(traces[-1]["messages"]))
    assert sizes == [2, 9, 9]


def test_a_resumed_client_goes_on_with_a_new_recorder(client):
    session_id = client.create("counter").id
    for call in conversations.calls("whole", 3, True):
        (recorder := Recorder()).record(call)
        result = client.resume(session_id).step(INC, trace=recorder)
    (found,) = read_conversations(client.episode(result.episode_id).traces, tokens=True)
    assert ([reply.step for reply in found.replies], sum(found.loss_mask)) == ([1, 2, 3], 3 * 52)


def test_traces_survive_deltas_and_are_inherited_by_a_fork_of_a_long_history(service, client):
    session, texts = client.create("moody"), list(map(str, range(20)))
    for text in texts:
        session.step({"add": 0, "size": 40_000}, trace=plain(text))
    assert deltas.is_delta(service.redis().lindex(layout.episode_key(session.result.episode_id), 15))
    (fork,) = session.fork(18)
    fork.step({}, trace=plain("other"))
    assert service.redis().lindex(layout.episode_key(fork.result.episode_id), 5) == b"0"
    session.close()
    archived(service, session.result.episode_id)
    assert client.episode(fork.result.episode_id).traces[1:] == list(map(plain, [*texts[:18], "other"]))


@pytest.mark.parametrize("ending", ["reset", "close"])
def test_a_trace_by_itself_joins_the_next_step_or_stays_with_its_episode(service, client, ending):
    session = client.create("counter", labels={"test": f"loose-{ending}"})
    episode_id = session.result.episode_id
    session.add_trace(plain("before"))
    assert client.episode(episode_id).traces == [None, plain("before")]
    assert client.episode(episode_id).steps[-1].trace is None
    session.step(INC, trace=plain("own"))
    session.add_trace(plain("failed repair"))
    with service.without_worker():
        getattr(session, ending)()
        expected = [("before", 1), ("own", 1), ("failed repair", 1, "late")]
        assert replies(client, episode_id) == expected
    archived(service, episode_id)
    assert replies(client, episode_id) == expected

    body = {"trace": plain("afterwards"), "episode_id": episode_id, "request_id": "r"}
    for _ in range(3):
        reply = service.http.post(f"/v1/sessions/{session.id}/trace", json=body)
        assert reply.json() == {"episode_id": episode_id, "step": 2}
        assert replies(client, episode_id) == [*expected, ("afterwards", 1, "late")]
        archived(service, episode_id)
    page = service.http.get("/v1/episodes", params={"full": True, "label": f"test=loose-{ending}"}).json()
    assert [each.get("trace") for each in page["episodes"][0]["steps"]] == client.episode(episode_id).traces
    if ending == "reset":
        assert client.episode(session.result.episode_id).traces == [None]


def test_a_trace_by_itself_joins_a_step_that_is_taken_over_mcp(service, client):
    tool = {"name": client.env("counter").tools[0]["function"]["name"], "arguments": INC}
    with client.create("counter") as session:
        session.add_trace(plain("before"))
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}
        service.http.post(f"/envs/counter/sessions/{session.id}/mcp", json=message)
        assert [step.trace for step in client.episode(session.result.episode_id).steps] == [None, plain("before")]


def test_a_repeat_of_a_trace_by_itself_is_stored_once_even_after_the_step(service, client):
    with client.create("counter") as session:
        path, body = f"/v1/sessions/{session.id}/trace", {"trace": plain("once"), "request_id": "r"}
        first = service.http.post(path, json=body).json()
        session.step(INC)
        assert service.http.post(path, json=body).json() == first
        session.add_trace(plain("twice"))
        session.add_trace(plain("twice"))
        assert replies(client, session.result.episode_id) == [("once", 1), ("twice", 2), ("twice", 2)]
        other = client.create("counter").result.episode_id
        assert service.http.post(path, json=body | {"episode_id": other}).status_code == 404


def test_a_message_that_leads_to_no_step_still_stores_its_trace(client):
    with client.create("counter") as session:
        message = said(
            None, tool_calls=[{"id": "1", "type": "function", "function": {"name": "no", "arguments": "{}"}}]
        )
        assert session.call(message, trace={"messages": [message]}).errors
        assert client.episode(session.result.episode_id).next_trace == {"messages": [message]}


def test_a_bad_trace_is_not_taken_for_the_models_mistake(client):
    function = {"name": client.env("counter").tools[0]["function"]["name"], "arguments": "{}"}
    message = said(None, tool_calls=[{"id": "1", "type": "function", "function": function}])
    with client.create("counter") as session:
        with pytest.raises(EnvhostError, match=r"trace\.loss_mask"):
            session.call(message, trace={"messages": [message], "loss_mask": [1]})
        assert not session.call(message, trace={"messages": [message]}).errors
        assert client.episode(session.result.episode_id).traces == [None, {"messages": [message]}]


def test_forks_share_the_traces_that_came_by_themselves_up_to_their_step(service, client):
    session = client.create("counter")
    for text in "abc":
        session.add_trace(plain(text))
        session.step(INC)
    session.add_trace(plain("not shared"))
    (child,), (start,) = session.fork(2), session.fork(0)
    child.add_trace(plain("child"))
    child.step(INC)
    (grandchild,), (early,) = child.fork(), child.fork(1)
    expected = {
        grandchild.result.episode_id: [("a", 1), ("b", 2), ("child", 3)],
        early.result.episode_id: [("a", 1)],
        start.result.episode_id: [],
    }
    assert {each: replies(client, each) for each in expected} == expected
    for each in (session, child):
        each.close()
        archived(service, each.result.episode_id)
    assert {each: replies(client, each) for each in expected} == expected
    ranged = service.http.get(f"/v1/episodes/{grandchild.result.episode_id}", params={"first": 2, "last": 2}).json()
    assert [each["trace"] for each in ranged["steps"]] == [plain("b")]


def test_large_traces_are_read_in_pages_and_a_step_has_room_for_64_mib_of_them(service, client):
    session, large = client.create("counter"), "x" * (11 << 20)
    for number in range(3):
        session.add_trace(plain(f"{number}{large[: 3 << 20]}"))
        session.step(INC)
    session.close()
    for _ in ("live or not", "archived"):
        assert [(text[0], step) for text, step in replies(client, session.result.episode_id)] == [
            ("0", 1),
            ("1", 2),
            ("2", 3),
        ]
        archived(service, session.result.episode_id)
    with pytest.raises(EnvhostError, match="between two steps is over the limit of 67,108,864"):
        for _ in range(6):
            session.add_trace(plain(large))


def test_a_damaged_trace_costs_no_step_and_is_not_read_as_whole(service, client):
    with client.create("counter") as session:
        session.add_trace(plain("a"))
        key = layout.traces_key(session.result.episode_id)
        [(record, score)] = service.redis().zpopmin(key)
        service.redis().zadd(key, {record[:-3]: score})
        session.step(INC)
    for _ in ("live or not", "archived"):
        episode = client.episode(session.result.episode_id)
        assert (episode.status, episode.steps[1].observation["count"]) == ("abandoned", 1)
        with pytest.raises(EnvhostError, match="the stored trace of step 1 is damaged"):
            list(read_calls(episode.traces))
        archived(service, episode.episode_id)
