import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.calls import Native, new_id, ok, outcome, socket


@pytest.fixture(params=["http", "socket"])
def send(request, service):
    if request.param == "http":
        yield lambda body: service.http.post("/v1/batch", json=body).json()
    else:
        with socket(service, "/v1/ws") as opened:
            yield opened.ask


@pytest.fixture(scope="module")
def other(service):
    url, gateway = service.second_gateway()
    yield url
    gateway.kill()


def test_operations_on_one_session_run_in_order(send):
    at = {"session_id": new_id()}
    ops = [
        {"op": "create", "env": "moody", **at},
        {"op": "step", "action": {"add": 2}, "step": 1, **at},
        {"op": "step", "action": {"add": 3}, "step": 2, **at},
        {"op": "fork", "count": 2, **at},
        {"op": "reset", **at},
        {"op": "close", **at},
        {"op": "step", "action": {}, **at},
    ]
    reply = send({"ops": ops, "id": {"any": "json"}})
    created, one, two, forked, reset, closed, late = reply["results"]
    assert reply["id"] == {"any": "json"}
    assert [each["observation"]["total"] for each in (created, one, two, *forked["sessions"], reset)] == [
        0,
        2,
        5,
        5,
        5,
        0,
    ]
    assert (closed, late["error"]["code"]) == ({"closed": True}, "not_found")


def test_a_failed_item_spoils_no_other(send, service):
    one, other = Native(service.http), Native(service.http)
    step = {"op": "step", "session_id": one.id, "action": {}}
    bad = [
        7,
        {"op": "jump"},
        {"op": "step"},
        step | {"action": 1},
        step | {"action": {"do": "raise"}},
        step | {"step": 9},
    ]
    *failed, first, second = send({"ops": [*bad, step, step | {"session_id": other.id}]})["results"]
    assert [each["error"]["code"] for each in failed] == [*["invalid"] * 4, "environment_failed", "conflict"]
    assert (first["step"], second["step"]) == (1, 1)


def test_a_refused_message_keeps_its_id_and_the_socket(service):
    with socket(service, "/v1/ws") as opened:
        reply = opened.ask({"id": 4, "ops": 3})
        assert (reply["id"], reply["error"]["code"]) == (4, "invalid")
        assert opened.ask("{")["error"]["code"] == "unreadable"
        assert opened.ask({"ops": []}) == {"results": [], "id": None}


def test_many_messages_can_be_under_way_on_one_socket(service):
    sessions = ok(service.http.post("/v1/batch", json={"ops": [{"op": "create", "env": "counter"}] * 300}))["results"]
    with socket(service, "/v1/ws") as opened:
        for number, session in enumerate(sessions):
            op = {"op": "step", "session_id": session["session_id"], "action": {"inc": number}}
            opened.send(json.dumps({"id": number, "ops": [op]}))
        replies = [json.loads(opened.recv(60)) for _ in sessions]
    assert {reply["id"]: reply["results"][0]["observation"]["count"] for reply in replies} == {n: n for n in range(300)}


_ODD_ACTIONS = [{"add": 13}, {"add": 40}, {"do": "raise"}, {"do": "nan"}, {"size": 20_000}, {"seconds": 0.02}, 7]
_ODDITIES = [
    *({"action": action} for action in _ODD_ACTIONS),
    *({"step": number} for number in (None, 1, 3, 99)),
    {"episode_id": "another"},
    {"action": {"extra": {"text": "x" * 20_000}}},
]


@settings(max_examples=60)
@given(
    length=st.integers(2, 45),
    numbered=st.booleans(),
    stale=st.booleans(),
    oddities=st.dictionaries(st.integers(0, 12), st.sampled_from(_ODDITIES), max_size=3),
)
def test_steps_in_a_row_give_what_they_give_one_by_one(service, other, length, numbered, stale, oddities):
    steps = [{"action": {}, "step": n + 1 if numbered else None} | oddities.get(n, {}) for n in range(length)]
    plays = []
    for size in (length, 1):
        session = Native(service.http, seed=5, options={"goal": 42})
        if stale:
            ok(session.through(other).step())
        ops = [{"op": "step", "session_id": session.id, **each} for each in steps]
        batches = (ok(service.http.post("/v1/batch", json={"ops": ops[n : n + size]})) for n in range(0, length, size))
        results = [each for batch in batches for each in batch["results"]]
        stored = ok(service.http.get(f"/v1/episodes/{session.first['episode_id']}"))
        plays.append(
            (
                [each["error"]["code"] if "error" in each else outcome(each) for each in results],
                [(each["action"], each["observation"], each["reward"]) for each in stored["steps"]],
                stored["status"],
            )
        )
    assert plays[0] == plays[1]


def test_steps_in_a_row_are_each_counted(service):
    def counted():
        lines = service.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[1]) for line in lines if line.startswith('envhost_steps_total{env="counter"}'))

    sessions, before = [Native(service.http, "counter") for _ in range(10)], counted()
    for session in sessions:
        assert [each["step"] for each in session.steps(*[{}] * 40)] == list(range(1, 41))
    assert counted() - before == 400
