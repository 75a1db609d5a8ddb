import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envhost_gateway.episodes.json_parts import MAX_MARKS
from harness.calls import Native, new_id, ok, outcome, socket


def encoded(body):
    return body if isinstance(body, str | bytes) else json.dumps(body)


@pytest.fixture(params=["http", "socket"])
def send(request, service):
    if request.param == "http":
        yield lambda body: service.http.post("/v1/batch", content=encoded(body)).json()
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


FAULTS = {
    "half an emoji": (r'"so \ud83d"', "unreadable", r"\ud83d at byte"),
    "the other half": (r'"\ud83d\ude00\uDE00"', "unreadable", r"\uDE00 at byte"),
    "half an emoji in a name": (r'{"\ud83d\ud83d\ude00": 1}', "unreadable", "lone surrogate"),
    "NaN": (r'["\\ud83d \ud83d\ude00", NaN]', "unreadable", "invalid character"),
    "an infinity": ("-Infinity", "unreadable", "invalid character"),
    "a huge number": ("1e999", "invalid", "out of range"),
    "a long number": ("9" * 5000, "invalid", "out of range"),
    "a bad escape": (r'"C:\dir \u12"', "unreadable", "escape"),
    "a raw line break": ('"a\nb"', "unreadable", "invalid character"),
    "a trailing comma": ("[1,]", "unreadable", "comma"),
    "deep arrays": ("[" * 100_000 + "]" * 100_000, "too_large", "nesting"),
    "deep objects": ('{"a":' * 5000 + "1" + "}" * 5000, "too_large", "nesting"),
    "not UTF-8": (b'"\xed\xa0\xbd"', "unreadable", "UTF-8"),
}


@pytest.mark.parametrize(("value", "code", "cause"), FAULTS.values(), ids=FAULTS)
def test_an_operation_that_cannot_be_read_spoils_no_other(send, service, value, code, cause):
    one, other = Native(service.http), Native(service.http)
    action = {"do": '😀 \\"}],{"\\', "extra": {"a": [[], {}]}}
    good = {"op": "step", "session_id": other.id, "action": action}
    bad = {"op": "step", "session_id": one.id, "action": {"extra": {"a": "HOLE"}}}
    text = json.dumps({"ops": [good, bad, good], "id": {"n": ["],"]}})
    reply = send(text.replace('"HOLE"', value) if isinstance(value, str) else text.encode().replace(b'"HOLE"', value))
    first, failed, second = reply["results"]
    assert (first["step"], failed["error"]["code"], second["step"], reply["id"]) == (1, code, 2, {"n": ["],"]})
    assert cause in failed["error"]["message"]
    assert ok(service.http.get(f"/v1/episodes/{second['episode_id']}"))["steps"][2]["action"] == action
    assert ok(one.latest())["step"] == 0


def test_half_an_emoji_anywhere_in_an_operation_spoils_no_other(send):
    create = {"op": "create", "env": "moody"}
    places = [{"options": {"padding": "\ud83d"}}, {"labels": {"a": "\ud83d"}}, {"env": "\ud83d"}, {"\ud83d": 1}]
    *failed, made = send({"ops": [*(create | each for each in places), "\ud83d", create]})["results"]
    assert ([each["error"]["code"] for each in failed], made["step"]) == (["unreadable"] * 5, 0)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('{"id": 4, "ops": [GOOD, {"a": "unended}]}', "unreadable"),
        ('{"id": 4, "ops": [GOOD, {"a": "a"b"}, GOOD, {"a": "a"b"}]}', "unreadable"),
        ('{"id": 4, "ops": [GOOD, NaN', "unreadable"),
        ('{"ops": [GOOD, NaN], "misspelt": 1, "id": 4}', "invalid"),
        ('{"ops": NaN, "id": 4}', "unreadable"),
        ('{"ops": [GOOD' + ", NaN" * 1024 + '], "id": 4}', "too_large"),
    ],
    ids=["an open string", "stray quotes", "cut short", "an unknown field", "no list", "too many"],
)
def test_a_fault_that_is_not_one_operations_refuses_them_all(service, text, code):
    session = Native(service.http)
    with socket(service, "/v1/ws") as opened:
        reply = opened.ask(text.replace("GOOD", json.dumps({"op": "step", "session_id": session.id, "action": {}})))
    assert (reply["id"], ok(session.latest())["step"]) == (4, 0)
    assert reply["error"]["code"] == code


def test_the_brackets_in_a_batch_with_an_operation_that_is_not_json(send):
    def with_brackets(count):
        return send('{"id": 4, "ops": [[NaN' + ", [ ]" * (count // 2) + "]]}")

    assert len(with_brackets(MAX_MARKS - 10)["results"]) == 1
    assert f"limit of {MAX_MARKS:,} brackets" in with_brackets(MAX_MARKS)["error"]["message"]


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
@pytest.mark.slow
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
