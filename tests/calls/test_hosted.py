"""Recorded calls through a whole service, against a chat server on loopback."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from envhost import Client
from harness.calls import Native, new_id, ok, refused
from harness.service import Service, eventually, kill
from tests.calls.chatty import CHATTY, HASTY
from tests.support.keys import client_with_new_key, with_admin

pytestmark = pytest.mark.slow
MODEL_KEY, SEARCH_KEY = f"sk-{uuid.uuid4()}", f"s3arch/{uuid.uuid4()}"


@pytest.fixture(scope="module")
def service(tmp_path_factory, chat):
    folder = tmp_path_factory.mktemp("calls")
    (folder / "envhost.toml").write_text(f"""
        [models.customer]
        url = "{chat.url}"
        model = "small"
        api_key_env = "SIMULATOR"
        [models.private]
        url = "{chat.url}"
        model = "large"
        envs = ["another"]
        [envs.chatty]
        source = "{CHATTY}"
        secrets = ["SEARCH_KEY"]
        [envs.hasty]
        step_deadline_s = 2
    """)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIMULATOR", MODEL_KEY)
        patch.setenv("SEARCH_KEY", SEARCH_KEY)
        settings = {"config": folder / "envhost.toml", "access": "keys", "outage_patience_s": 60, "processes": 2}
        with with_admin(Service(folder, [CHATTY, HASTY], **settings)) as running:
            yield running


@pytest.fixture
def session(service):
    return Native(service.http, "chatty")


@pytest.fixture
def threads():
    with ThreadPoolExecutor(64) as pool:
        yield pool


def episode_of(service, session, http=None):
    return ok((http or service.http).get(f"/v1/episodes/{ok(session.latest())['episode_id']}"))


def replay(service, session):
    episode_id = ok(session.latest())["episode_id"]
    with Client(service.url, api_key=service.admin_key) as client:
        client.request_grade(episode_id, "replay")
        return client.wait_for_grade(episode_id, "replay", timeout=120)


def pending(service, session_id):
    return service.redis().keys(f"eh:*:c:*/{session_id}:*")


def persist(call):
    """The first response that is no outage."""

    def attempt():
        try:
            response = call()
        except httpx.TransportError:
            return None
        return None if response.status_code == 503 else response

    return eventually(attempt, 120)


def test_the_host_makes_a_call_and_stores_it_with_the_step(service, session, chat):
    prompt = new_id()
    said = ok(session.step({"ask": [prompt]}))["observation"]["said"]
    assert chat.requests[-1] == {
        "messages": [{"role": "user", "content": prompt}],
        "temperature": 0.7,
        "model": "small",
        "authorization": f"Bearer {MODEL_KEY}",
    }
    reset, step = episode_of(service, session)["steps"]
    [call] = step["calls"]
    assert (call["kind"], call["name"], call["result"]["text"]) == ("llm", "customer", said[0])
    assert (call["input_tokens"], call["output_tokens"]) == (10, 2)
    assert call["duration_s"] > 0
    assert "calls" not in reset
    eventually(lambda: not pending(service, session.id))


def test_metrics_count_calls_and_tokens(service, session, chat, tmp_path):
    def figures():
        lines = service.http.get("/metrics").text.splitlines()
        return {name: float(value) for name, _, value in (each.rpartition(" ") for each in lines if each[0] != "#")}

    before, failing = figures(), new_id()
    ok(session.step({"gather": [new_id(), new_id()], "tally": str(tmp_path / "tally")}))
    chat.script(failing, 400)
    refused(session.step({"ask": [failing]}), 500, "environment_failed")
    after, llm = figures(), 'env="chatty",kind="llm",name="customer"'
    rises = {name: value - before.get(name, 0) for name, value in after.items()}
    assert rises[f"envhost_calls_total{{{llm}}}"] == 2
    assert rises[f"envhost_call_failures_total{{{llm}}}"] == 1
    assert rises[f'envhost_call_tokens_total{{direction="input",{llm}}}'] == 20
    assert rises[f"envhost_call_seconds_total{{{llm}}}"] > 0
    assert rises['envhost_calls_total{env="chatty",kind="effect",name="tally"}'] == 1


def test_only_an_admin_reads_the_calls_of_a_live_episode(service):
    with client_with_new_key(service) as agent:
        session = Native(agent, "chatty", options={"greeting": new_id()})
        ok(session.step({"ask": [new_id()]}))
        [listed] = ok(agent.get("/v1/episodes?full=true"))["episodes"]
        assert not any("calls" in step for step in [*episode_of(service, session, agent)["steps"], *listed["steps"]])
        assert all(step["calls"] for step in episode_of(service, session)["steps"])
        ok(session.step({"ask": [new_id()], "done": True}))
        assert all(step["calls"] for step in episode_of(service, session, agent)["steps"])


def test_a_replay_makes_no_call_and_matches_whatever_the_order_of_gathered_calls(service, chat, threads, tmp_path):
    slow, quick, tally = new_id(), new_id(), tmp_path / "tally"
    session, released = Native(service.http, "chatty", options={"greeting": new_id()}), chat.hold(slow)
    stepping = threads.submit(session.step, {"gather": [slow, quick, quick], "tally": str(tally), "done": True})
    eventually(lambda: sum(map(service.redis().hlen, pending(service, session.id))) == 3)
    released.set()
    assert len(set(ok(stepping.result())["observation"]["said"])) == 4
    made = len(chat.requests)
    assert replay(service, session).value == 1
    assert (len(chat.requests), tally.read_text()) == (made, "ran\n")


def test_a_changed_request_fails_the_replay_and_is_named(service, session, chat, tmp_path):
    (prompt := tmp_path / "prompt").write_text("before")
    ok(session.step({"ask": [new_id()], "prompt_file": str(prompt), "done": True}))
    prompt.write_text("after")
    grade, digest = replay(service, session), episode_of(service, session)["steps"][1]["calls"][1]["digest"]
    assert (grade.value, grade.details["step"], chat.count("after")) == (0, 1, 0)
    difference = grade.details["differences"]["calls"]
    assert difference["stored"] == f"ctx.llm('customer') with request {digest}"
    assert difference["replayed"].startswith("ctx.llm('customer') with request ")
    assert digest not in difference["replayed"]


def test_a_fork_keeps_the_past_and_asks_afresh(service, session, chat):
    past, future = new_id(), new_id()
    ok(session.step({"ask": [past]}))
    family = [session, *session.forks(count=2)]
    replies = {ok(each.step({"ask": [future], "done": True}))["observation"]["said"][0] for each in family}
    assert (len(replies), chat.count(past), chat.count(future)) == (3, 1, 3)
    assert len({json.dumps(episode_of(service, each)["steps"][1]) for each in family}) == 1
    assert replay(service, family[1]).value == 1


@pytest.mark.parametrize("mood", ["", "swallow"])
@pytest.mark.parametrize(
    ("answer", "cause"), [(429, "answered 429"), (500, "answered 500"), (b"<html>", "chat completion"), ("", "empty")]
)
def test_a_failed_call_leaves_the_episode_as_it_was(session, chat, answer, cause, mood):
    first, second, before = new_id(), new_id(), ok(session.latest())
    chat.script(second, answer, answer, answer)
    action = {"ask": [first, second], "mood": mood}
    message = refused(session.step(action, step=1), 503, "unavailable")
    assert "the model 'customer'" in message
    assert cause in message
    assert ok(session.latest()) == before
    assert ok(session.step(action, step=1))["reward"] == 1
    assert (chat.count(first), chat.count(second)) == (1, 4)


def test_a_model_that_is_silent_until_the_deadline_is_an_outage(service, chat):
    session, prompt = Native(service.http, "hasty"), new_id()
    chat.hold(prompt)
    message = refused(session.step({"ask": [prompt]}), 503, "unavailable")
    assert "the model 'customer' had not answered at the step's deadline of 2 s" in message
    assert ok(session.latest())["step"] == 0
    assert ok(persist(lambda: session.step({"ask": [prompt]})))["step"] == 1


def test_a_reply_that_makes_the_step_raise_is_not_used_again(session, chat):
    chat.script(prompt := new_id(), "not JSON", "7")
    action = {"ask": [prompt], "mood": "parse"}
    assert "JSONDecodeError" in refused(session.step(action, step=1), 500, "environment_failed")
    assert ok(session.latest())["step"] == 0
    assert ok(session.step(action, step=1))["observation"]["said"] == ["7"]


@pytest.mark.parametrize(("role", "remedy"), [("judge", "add [models.judge]"), ("private", "that role's envs")])
def test_a_role_that_the_environment_may_not_call_is_refused(session, chat, role, remedy):
    assert remedy in refused(session.step({"ask": [prompt := new_id()], "role": role}), 500, "environment_failed")
    assert chat.count(prompt) == 0


def test_secrets_appear_nowhere(service, session, chat):
    chat.script(refusing := new_id(), 401)
    chat.script(echoing := new_id(), f"your key is {MODEL_KEY}")
    actions = [
        {"ask": [refusing]},
        {"ask": [echoing]},
        *({"mood": f"leak{how}"} for how in ("", " and fail", " and raise")),
    ]
    replies = [session.step(action).text for action in actions]
    assert all("[secret]" in each for each in replies)
    assert "SIMULATOR" not in ok(session.step({"mood": "variables"}))["observation"]["said"]
    shown = [*replies, json.dumps(episode_of(service, session)), service.http.get("/metrics").text, service.log]
    stored = [each.read_bytes().decode("latin-1") for each in service.data_dir.rglob("*.aof")]
    assert "[secret]" in service.log
    assert any("[secret]" in each for each in stored)
    assert not [key for key in (MODEL_KEY, SEARCH_KEY) for text in [*shown, *stored] if key[-36:] in text]


def test_each_environment_has_its_own_deadline(service):
    deadlines = {each["name"]: each["step_deadline_s"] for each in ok(service.http.get("/v1/envs"))["envs"]}
    assert deadlines == {"chatty": 120, "hasty": 2}
    assert "in 2 s" in refused(Native(service.http, "hasty").step({"mood": "sleep"}), 504, "environment_timeout")


def test_a_step_that_blocks_the_event_loop_fails_alone(service, chat, threads):
    culprit, other = Native(service.http, "hasty"), Native(service.http, "hasty")
    released, last = chat.hold(prompt := new_id()), new_id()
    stepping = threads.submit(persist, lambda: other.step({"ask": [prompt]}, step=1))
    chat.wait_for(prompt)
    blocking = threads.submit(persist, lambda: culprit.step({"ask": [last], "mood": "block"}, step=1))
    chat.wait_for(last)
    released.set()
    assert ok(stepping.result())["step"] == 1
    refused(blocking.result(), 504, "environment_timeout")


def test_waiting_steps_share_processes(service, chat, threads):
    sessions, prompt = [Native(service.http, "chatty") for _ in range(48)], new_id()
    holds = [chat.hold(prompt) for _ in sessions]
    stepping = []
    for number, each in enumerate(sessions, 1):
        stepping.append(threads.submit(each.step, {"ask": [prompt], "mood": "pid"}))
        eventually(lambda number=number: chat.count(prompt) == number)
    for released in holds:
        released.set()
    assert len({ok(each.result())["observation"]["pid"] for each in stepping}) < len(sessions) / 4


def test_a_repeat_through_a_gateway_with_an_old_guess_makes_no_call(service, session, chat):
    url, gateway = service.second_gateway()
    first = ok(session.through(url).step({"ask": [prompt := new_id()]}, step=1))
    kill([gateway])
    service.kill(CHATTY)  # The replica would have remembered its answer.
    assert ok(persist(lambda: session.step({"ask": [prompt]}, step=1))) == first
    assert chat.count(prompt) == 1


def kill_part(service, part):
    if part == "everything":
        service.kill_everything()
        service.start()
    elif part == "step process":
        kill([each for each in service.processes(CHATTY) if not psutil.Process(each.pid).children()])
    else:
        service.kill(part)


@pytest.mark.parametrize("part", ["gateway", CHATTY, "step process", "redis", "everything"])
def test_a_recorded_call_is_not_made_again_after_a_kill(service, session, chat, threads, tmp_path, part):
    recorded, open_call, tally = new_id(), new_id(), tmp_path / "tally"
    chat.script(recorded, "the first and only reply")
    released = chat.hold(open_call)
    action = {"tally": str(tally), "ask": [recorded, open_call]}
    stepping = threads.submit(persist, lambda: session.step(action, step=1))
    chat.wait_for(open_call)
    kill_part(service, part)
    released.set()
    assert ok(stepping.result())["observation"]["said"][:2] == ["{'lines': 1}", "the first and only reply"]
    assert (chat.count(recorded), tally.read_text()) == (1, "ran\n")
    assert chat.count(open_call) == (2 if part in ("gateway", "everything") else 1)
    assert len(episode_of(service, session)["steps"][1]["calls"]) == 3


def test_a_reset_s_recorded_call_is_not_made_again_after_a_kill(service, chat, threads):
    recorded, open_call = new_id(), new_id()
    chat.hold(open_call)
    body = {"env": "chatty", "session_id": new_id(), "options": {"greeting": f"{recorded} {open_call}"}}
    creating = threads.submit(persist, lambda: service.http.post("/v1/sessions", json=body))
    chat.wait_for(open_call)
    service.kill("gateway")
    session = Native.of(service.http, ok(creating.result(), 201)["session_id"])
    assert chat.count(recorded) == 1
    ok(session.reset(options=body["options"]))
    assert chat.count(recorded) == 2


def test_a_fork_does_not_show_the_calls_of_its_live_parent(service):
    with client_with_new_key(service) as agent:
        session = Native(agent, "chatty", options={"greeting": new_id()})
        ok(session.step({"ask": [new_id()]}))
        [fork] = session.forks()
        ok(fork.step({"ask": [new_id()], "done": True}))
        assert ["calls" in step for step in episode_of(service, fork, agent)["steps"]] == [False, False, True]
        assert all(step["calls"] for step in episode_of(service, fork)["steps"])


def test_a_step_that_has_failed_leaves_no_call_behind(service, session, chat):
    chat.script(prompt := new_id(), abandoned := new_id())
    chat.hold(abandoned)
    refused(session.step({"ask": [prompt], "mood": "abandon"}), 500, "environment_failed")
    assert ok(session.step({"ask": [new_id()], "mood": "count abandoned"}))["observation"]["said"][1] == "0"


def test_a_reset_that_a_quota_refuses_pays_for_no_call(service, chat):
    body = {"env": "chatty", "options": {"greeting": (prompt := new_id())}}
    with client_with_new_key(service, max_sessions=1) as agent:
        refused(agent.post("/v1/sessions", json=body | {"task": "no such task"}), 422, "invalid")
        Native(agent, "chatty")
        refused(agent.post("/v1/sessions", json=body), 429, "over_quota")
    with client_with_new_key(service, max_steps_per_s=0.001) as agent:
        refused(Native(agent, "chatty").reset(options=body["options"]), 429, "over_quota")
    assert chat.count(prompt) == 0


def test_an_admin_sees_where_an_effect_raised(service, session):
    refused(session.step({"mood": "leak and fail"}), 503, "unavailable")
    [failure] = ok(service.http.get(f"/v1/failures?session_id={session.id}"))["failures"]
    assert ", in leak\n" in failure["traceback"]
    assert "key=[secret]" in failure["traceback"]


def test_a_secret_is_not_sent_to_a_model(session, chat):
    ok(session.step({"mood": "tell"}))
    assert chat.requests[-1]["messages"][0]["content"] == "the key is [secret]"


def test_an_export_keeps_the_calls(service, chat):
    session = Native(service.http, "chatty", labels={"run": (run := new_id())})
    ok(session.step({"ask": [new_id()], "done": True}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVHOST_API_KEY", service.admin_key)
        line = json.loads(service.command("export", f"--label=run={run}", check=True).stdout)
    calls = episode_of(service, session)["steps"][1]["calls"]
    assert [json.loads(step["calls"]) for step in line["steps"]] == [[], calls]
