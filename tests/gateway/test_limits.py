"""Each limit on a size at its edge and one past it, under a cap on memory. Past it, the episode is as it was."""

import json

import pytest
from websockets.exceptions import ConnectionClosedError

from envhost import parsing, wire
from envhost_gateway import limits
from envhost_store.journal.transactions import RECEIPTS_KEPT
from harness.calls import Native, new_id, ok, outcome, refused, socket
from tests.archive.playing import archived, play
from tests.support.bulky import Bulky
from tests.support.capped import HEADROOM_BYTES, CappedService


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with CappedService(tmp_path_factory.mktemp("sizes")) as running:
        yield running


@pytest.fixture
def service(capped):
    with capped.unharmed():
        yield capped


@pytest.fixture
def session(service):
    session = Native(service.http, "bulky")
    yield session
    session.close()


def post(session, operation, content):
    return session.http.post(f"/v1/sessions/{session.id}/{operation}", content=content)


def past(session, response, status=413, code="too_large"):
    before = refused(response, status, code)
    assert ok(session.step(step=1, episode_id=session.first["episode_id"]))["step"] == 1
    return before


def sized(name, size):
    """A JSON object of exactly `size` bytes."""
    return f'{{"{name}":"{"x" * (size - len(name) - 7)}"}}'


def nested(depth):
    return '{"extra":{"a":' + "[" * (depth - 2) + "]" * (depth - 2) + "}}"


def test_the_cap_on_memory_is_real(capped):
    with pytest.raises(AssertionError, match="MemoryError"), capped.unharmed():
        response = Native(capped.http, "bulky").step({"size": 2 * HEADROOM_BYTES})
    assert "MemoryError" in refused(response, 500, "environment_failed")


def test_the_size_of_a_body(session):
    body = b'{"action":{}}'
    past(session, post(session, "step", body.ljust(limits.MESSAGE_BYTES + 1)))
    past(session, post(session, "step", iter([body, b" " * (limits.MESSAGE_BYTES + 1 - len(body))])))
    past(session, post(session, "step", (b" " * (1 << 20) for _ in range(2 * HEADROOM_BYTES >> 20))))
    ok(post(session, "step", body.ljust(limits.MESSAGE_BYTES)))


@pytest.mark.parametrize("fragments", [1, 4])
def test_the_size_of_a_message_on_a_socket(service, fragments):
    def parts(size):
        text = '{"ops":[]}'.ljust(size)
        return [text[size * part // fragments : size * (part + 1) // fragments] for part in range(fragments)]

    with socket(service, "/v1/ws") as opened:
        opened.send(parts(limits.MESSAGE_BYTES))
        assert json.loads(opened.recv(60))["results"] == []
        with pytest.raises(ConnectionClosedError, match=r"1009.*over the limit"):
            opened.send(parts(limits.MESSAGE_BYTES + 1))
            opened.recv(60)


def test_the_size_of_an_action(session):
    assert "action" in past(session, post(session, "step", f'{{"action":{sized("do", limits.ACTION_BYTES + 1)}}}'))
    ok(post(session, "step", f'{{"action":{sized("do", limits.ACTION_BYTES)}}}'))


def test_the_size_of_options(session):
    past(session, post(session, "reset", f'{{"options":{sized("padding", limits.OPTIONS_BYTES + 1)}}}'))
    ok(post(session, "reset", f'{{"options":{sized("padding", limits.OPTIONS_BYTES)}}}'))
    assert ok(session.step())["observation"]["padding"] == limits.OPTIONS_BYTES - len('{"padding":""}')


@pytest.mark.parametrize("depth", [parsing.MAX_DEPTH + 1, 100_000])
@pytest.mark.parametrize(("operation", "field"), [("step", "action"), ("reset", "options")])
def test_the_depth_of_nesting(session, operation, field, depth):
    assert "nesting" in past(session, post(session, operation, f'{{"{field}":{nested(depth)}}}'))
    ok(post(session, operation, f'{{"{field}":{nested(parsing.MAX_DEPTH)}}}'))


@pytest.mark.parametrize(("operation", "field"), [("step", "action"), ("reset", "options")])
def test_the_count_of_containers(session, operation, field):
    def body(count):
        return f'{{"{field}":{{"extra":{{"a":[{",".join(["[]"] * (count - 3))}]}}}}}}'

    past(session, post(session, operation, body(parsing.MAX_CONTAINERS + 1)))
    ok(post(session, operation, body(parsing.MAX_CONTAINERS)))


def test_the_size_of_a_state(session):
    most = wire.MAX_STATE_BYTES - len('{"total":1,"ballast":"","mood":0.0}')
    assert "state" in past(session, session.step({"size": most + 1}))
    ok(session.step({"size": most}))
    ok(session.step())


def test_the_size_of_an_observation_with_its_metadata(session):
    twin = session.forks()[0]
    empty = ok(twin.step({"do": "show"}))
    most = wire.MAX_OUTCOME_BYTES - len(wire.encode(empty["observation"]) + wire.encode(empty["metadata"]))
    assert "observation" in refused(session.step({"do": "show", "size": most + 1}), 413, "too_large")
    assert len(ok(session.step({"do": "show", "size": most}, step=1))["metadata"]["text"]) == most


@pytest.mark.parametrize(
    ("most", "labels"),
    [
        (limits.LABELS, lambda count: dict.fromkeys(map(str, range(count)), "")),
        (limits.LABEL_NAME_CHARS, lambda count: {"é" * count: ""}),
        (limits.LABEL_VALUE_CHARS, lambda count: {"a": "é" * count}),
    ],
)
def test_labels(session, most, labels):
    assert "labels" in past(session, session.reset(labels=labels(most + 1)), 422, "invalid")
    ok(session.reset(labels=labels(most)))


def test_the_characters_of_a_label(session):
    assert "labels" in past(session, session.reset(labels={"a": "\x1f"}), 422, "invalid")
    ok(session.reset(labels={"a": "\x20"}))


def test_the_length_and_the_characters_of_a_session_id(service):
    longest = "aZ9_.:-".ljust(128, "x")
    for wrong in (f"{longest}x", "a/b", "é"):
        response = service.http.post("/v1/sessions", json={"env": "bulky", "session_id": wrong})
        assert "session_id" in refused(response, 422, "invalid")
    assert ok(Native(service.http, "bulky", session_id=longest).step())["session_id"] == longest


def test_graders_in_a_reset(session):
    assert "graders" in past(session, session.reset(graders=["replay"] * 17), 422, "invalid")
    ok(session.http.post("/v1/sessions", json={"env": "bulky", "graders": ["replay"] * 16}), 201)


def test_operations_in_a_batch(session):
    def batch(count):
        step = {"op": "step", "session_id": session.id, "action": {"add": 2}}
        return session.http.post(
            "/v1/batch", json={"ops": [step, *[{"op": "close", "session_id": "none"}] * (count - 1)]}
        )

    past(session, batch(limits.BATCH_OPS + 1))
    assert len(ok(batch(limits.BATCH_OPS))["results"]) == limits.BATCH_OPS


def test_forks_in_a_call(session):
    assert "count" in past(session, session.fork(count=limits.FORKS + 1), 422, "invalid")
    assert len(session.forks(count=limits.FORKS)) == limits.FORKS


def test_what_one_call_copies_to_its_forks(service):
    def with_an_action_of(size):
        """A session of one step, and the size of all that a fork stores but that step's action."""
        session = Native(service.http, "bulky", seed=0)
        result = ok(post(session, "step", f'{{"action":{sized("do", size)}}}'))
        shown = sum(len(wire.encode(result[name])) for name in ("observation", "metadata"))
        options, state, inherited_step = "{}", '{"total":0,"ballast":"","mood":0.0}', 2
        return session, shown + len(options + state) + inherited_step

    most = limits.FORK_BYTES // limits.FORKS - with_an_action_of(100)[1]
    larger, _ = with_an_action_of(most + 1)
    assert "would copy" in refused(larger.fork(count=limits.FORKS), 413, "too_large")
    assert ok(larger.step(step=2))["step"] == 2
    assert len(with_an_action_of(most)[0].forks(count=limits.FORKS)) == limits.FORKS


def test_forks_with_large_options_are_made_and_listed_in_little_memory(service):
    options, labels = {"padding": "é" * 250_000}, {"padded": new_id()}
    forks = Native(service.http, "bulky", options=options, labels=labels).forks(count=limits.FORKS)
    query = {"label": f"padded={labels['padded']}", "forks": True, "limit": 300}
    listed = ok(service.http.get("/v1/episodes", params=query))["episodes"]
    assert len(listed) == 1 + limits.FORKS
    last = ok(service.http.get(f"/v1/episodes/{ok(forks[-1].step())['episode_id']}"))
    assert (last["session_id"], last["options"]) == (forks[-1].id, options)


def test_the_fork_of_a_long_history(session):
    for _ in range(6):
        ok(session.step({"size": 2 << 20}))
    assert outcome(ok(session.forks()[0].step())) == outcome(ok(session.step()))


def test_steps_in_an_episode(service, session):
    ops = [{"op": "step", "session_id": session.id, "action": {"add": 0}}] * (Bulky.max_steps + 1)
    *_, before, last, extra = ok(service.http.post("/v1/batch", json={"ops": ops}))["results"]
    assert (before["done"], last["step"], last["truncated"], last["score"]) == (False, Bulky.max_steps, True, 0)
    assert (extra["error"]["code"], ok(session.latest())) == ("episode_over", last)


def test_the_requests_that_a_session_remembers(session):
    def resets(numbers):
        ops = [{"op": "reset", "session_id": session.id, "request_id": str(number)} for number in numbers]
        return ok(session.http.post("/v1/batch", json={"ops": ops}))["results"]

    first, second, *_ = resets(range(RECEIPTS_KEPT))
    assert resets([0]) == [first]
    resets([RECEIPTS_KEPT])
    assert resets([1]) == [second]
    assert resets([0]) != [first]


def test_an_episode_that_is_larger_than_the_gateways_memory_is_read_whole(service):
    def whole():
        episode = ok(service.http.get(f"{url}/v1/episodes/{session.episode_id}"))
        assert [step["action"] for step in episode["steps"]] == [None, *[action] * count]
        return episode

    headroom, action = 96 << 20, {"size": 1 << 19}
    play(service, {}, env="bulky", goal=2)  # A page of one also looks at the episode before, so that one is small.
    session = play(service, env="bulky", goal=1000)
    for _ in range(count := headroom // action["size"] + 1):
        ok(session.step(action))
    with service.other_gateway(headroom=headroom) as url:
        assert ok(service.http.get(f"{url}/v1/episodes?full=true&limit=1"))["episodes"] == [whole()]
        session.close()
        archived(service, session.episode_id)
        whole()
