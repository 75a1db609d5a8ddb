"""Bad registrations, and servers that misbehave."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor, wait
from unittest import mock

import httpx
import pytest

from envhost.client import AsyncClient
from envhost.errors import EnvhostError
from harness.calls import Native, ok, refused, socket
from harness.service import COUNTER, Service, eventually, free_port
from tests.foreign.puppet import Puppet
from tests.foreign.servers import described, entry_of, hosted

TOO_DEEP = '{"type": "observation", "data": {"observation": ' + '{"a": ' * 200 + "1" + "}" * 202


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guards")
    running = Service(folder, [COUNTER], access="keys", step_deadline_s=5, foreign_wait_s=5)
    with mock.patch.dict(os.environ, DOCKER_HOST=f"unix://{folder}/no-engine.sock"), running:
        running.http.headers["Authorization"] = f"Bearer {running.command('keys', 'create', '--admin').stdout.strip()}"
        yield running


@pytest.fixture
def puppet():
    server = Puppet()
    yield server
    server.stop()


@pytest.fixture
def name(service, puppet):
    with hosted(service.http, url=puppet.url, deterministic=False) as added:
        puppet.frames.clear()
        yield added


def count(session, action=None, **fields):
    return ok(session.step(action, **fields))["observation"]["count"]


def test_only_an_admin_adds_lists_or_removes(service, puppet, name):
    agent = {"Authorization": f"Bearer {ok(service.http.post('/v1/keys', json={'name': 'agent'}), 201)['key']}"}
    refused(service.http.put("/v1/foreign/mine", json={"url": puppet.url}, headers=agent), 403, "forbidden")
    refused(service.http.get("/v1/foreign", headers=agent), 403, "forbidden")
    refused(service.http.delete(f"/v1/foreign/{name}", headers=agent), 403, "forbidden")
    listed = service.http.get("/v1/envs", headers=agent).text
    assert name in listed and puppet.url not in listed
    assert puppet.frames == []


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({}, "either a url or an image"),
        ({"url": "ftp://127.0.0.1:{closed}"}, "base URL"),
        ({"url": "{puppet}?token=1"}, "no query"),
        ({"url": "http://127.0.0.1:{closed}"}, "no OpenEnv server answers"),
        ({"url": "{puppet}/elsewhere"}, "GET /schema"),
        ({"url": "{puppet}", "containers": 2}, "only to an image"),
        ({"url": "{puppet}", "score": [1, 1]}, "score: write the summed reward"),
        ({"url": "{puppet}", "score": [0, 1, 2]}, "score: write the summed reward"),
        ({"url": "{puppet}", "max_steps": 0}, "max_steps"),
        ({"url": "{puppet}", "max_steps": 1_000_001}, "max_steps"),
        ({"url": "{puppet}", "options": {"seed": 1}}, "its own seed"),
        ({"url": "{puppet}", "options": {"map": "x" * 65_536}}, "65,536 characters"),
        ({"url": "{puppet}", "instructions": "x" * 20_001}, "20000 characters"),
        ({"folder": "."}, "only `envhost up --env`"),
        ({"url": "{puppet}", "folder": "."}, "only `envhost up --env`"),
        ({"image": "--privileged"}, "image"),
        ({"image": "some/image"}, "cannot reach Docker"),
    ],
)
def test_a_bad_source_is_refused_and_leaves_nothing(service, puppet, source, cause):
    if "url" in source:
        source = source | {"url": source["url"].format(puppet=puppet.url, closed=free_port())}
    assert cause in refused(service.http.put("/v1/foreign/bad", json=source), 422, "invalid")
    refused(service.http.delete("/v1/foreign/bad"), 404, "not_found")


def test_a_name_is_taken_once_and_the_same_request_may_be_repeated(service, puppet, name):
    again = ok(service.http.put(f"/v1/foreign/{name}", json={"url": f"{puppet.url}/", "deterministic": False}))
    assert again == entry_of(service.http, name) and again["version"].startswith("1.2+")
    for taken in (name, "counter"):
        refused(service.http.put(f"/v1/foreign/{taken}", json={"url": puppet.url}), 409, "conflict")
    refused(service.http.put("/v1/foreign/a b", json={"url": puppet.url}), 422, "invalid")


def test_the_server_gets_only_openenvs_frames_and_a_repeated_step_once(service, puppet, name):
    session = Native(service.http, name, seed=7, task="easy", options={"size": 3}, labels={"run": "ours"})
    fields = {"step": 1, "episode_id": session.first["episode_id"]}
    assert [count(session, {"move": "up"}, **fields) for _ in range(2)] == [1, 1]
    reset, step = puppet.frames
    assert reset["data"].pop("episode_id") not in (session.id, session.first["episode_id"])
    assert reset == {"type": "reset", "data": {"seed": 7, "task": "easy", "task_id": "easy", "size": 3}}
    assert step == {"type": "step", "data": {"move": "up"}}


def test_a_step_that_ran_but_was_not_committed_is_not_run_again(service, puppet, name):
    session, redis = Native(service.http, name), service.redis()

    def refused_by_a_full_redis(action):
        redis.config_set("maxmemory", 1)
        refused(session.step(action), 503, "unavailable")
        redis.config_set("maxmemory", 0)

    refused_by_a_full_redis({"move": "up"})
    assert (count(session, {"move": "up"}), puppet.kinds()) == (1, ["reset", "step"])
    refused_by_a_full_redis({"move": "left"})
    assert count(session, {"move": "right"}) == 2
    assert [frame["data"].get("move") for frame in puppet.frames[3:]] == [None, "up", "right"]


def test_racing_steps_do_not_cost_the_socket(service, puppet, name):
    session = Native(service.http, name)
    replies = ThreadPoolExecutor(6).map(lambda move: session.step({"move": move}, step=1), range(6))
    assert sorted(reply.status_code for reply in replies) == [200, *[409] * 5]
    assert (count(session), puppet.kinds()) == (2, ["reset", "step", "step"])


@pytest.mark.parametrize(
    ("action", "status", "code"),
    [
        ({"say": "not JSON"}, 500, "environment_failed"),
        ({"say": TOO_DEEP}, 500, "environment_failed"),
        ({"say": "[", "times": 100_000}, 500, "environment_failed"),
        ({"say": '{"type": "observation", "data": {"observation": 3}}'}, 500, "environment_failed"),
        ({"say": '{"type": "observation", "data": {"observation": {"a": "\\ud800"}}}'}, 500, "environment_failed"),
        ({"say": '{"type": "error", "data": {"code": "VALIDATION_ERROR", "errors": 3}}'}, 422, "invalid"),
        ({"say": " ", "times": 9 << 20}, 413, "too_large"),
    ],
)
def test_a_bad_answer_is_an_error_and_no_step(service, name, action, status, code):
    session = Native(service.http, name)
    refused(session.step(action), status, code)
    assert ok(session.latest())["step"] == 0
    assert count(session) == (2 if code == "invalid" else 1)  # The puppet counts even a step that it refuses.


@pytest.mark.parametrize("reward", ["NaN", "-Infinity", "1e999", "1" + "0" * 400, '"high"'], ids=lambda text: text[:9])
def test_a_reward_that_is_no_number_is_null(service, name, reward):
    said = f'{{"type": "observation", "data": {{"observation": {{"x": NaN}}, "reward": {reward}}}}}'
    result = ok(Native(service.http, name).step({"say": said}))
    assert (result["reward"], result["observation"]) == (None, {"x": None})


@pytest.mark.slow
def test_a_step_that_hangs_times_out_and_the_episode_goes_on(service, puppet, name):
    session = Native(service.http, name)
    count(session)
    refused(session.step({"hold": True}), 504, "environment_timeout")
    puppet.go.set()
    assert count(session) == 2


@pytest.mark.slow
def test_a_full_server_gives_503_until_a_session_is_closed(service, name):
    holder = Native(service.http, name)
    waited = service.http.post("/v1/sessions", json={"env": name})
    assert "is full" in refused(waited, 503, "unavailable") and waited.headers["Retry-After"]
    assert count(holder) == 1
    holder.close()
    eventually(lambda: service.http.post("/v1/sessions", json={"env": name}).status_code == 201)


def test_an_error_in_a_replay_loses_the_episode_only_if_it_comes_again(service, puppet):
    with hosted(service.http, url=puppet.url) as name:
        session = Native(service.http, name)
        assert count(session) == 1
        puppet.failures = 2  # The first costs the socket, and the second meets the replay.
        assert session.step({}).json()["error"]["code"] == "environment_failed"
        assert (count(session), entry_of(service.http, name)["replays"]) == (2, "unknown")
        puppet.failures = 3
        assert session.step({}).json()["error"]["code"] == "environment_failed"
        assert "differed at step 1" in refused(session.step({}), 409, "episode_lost")
        assert entry_of(service.http, name)["replays"] == "different"


def test_without_instructions_a_model_gets_the_readme_without_its_front_matter(service, name):
    assert described(service.http, name)["instructions"] == "# Puppet\n\n---\nSay what to say."


def test_a_server_whose_resets_cannot_be_compared_is_warned_of(service, puppet, name):
    refusal = '{"type": "error", "data": {"message": "give a level"}}'
    with hosted(service.http, url=puppet.url, options={"say": refusal}) as picky:
        assert "give a level" in described(service.http, picky)["warnings"][0]
    Native(service.http, name)
    with hosted(service.http, url=puppet.url) as full:
        assert "when it was examined (it was full)" in described(service.http, full)["warnings"][0]


def test_a_folder_that_is_only_in_redis_is_not_listed_and_can_be_forgotten(service, name):
    redis = service.redis()
    stored = json.loads(redis.hget(registry := next(redis.scan_iter("*registry")), name))
    redis.hset(registry, "old", json.dumps(stored | {"name": "old", "token": "0", "source": {"folder": "/old"}}))
    assert [each["name"] for each in ok(service.http.get("/v1/foreign"))["envs"]] == [name]
    assert service.http.delete("/v1/foreign/old").status_code == 204
    assert not redis.hexists(registry, "old")


def test_several_urls_share_the_sessions_and_one_that_is_away_is_passed_over(service, puppet):
    second = Puppet()
    with hosted(service.http, url=[puppet.url, second.url, f"{second.url}/"], deterministic=False) as name:
        assert entry_of(service.http, name)["urls"] == [puppet.url, second.url]
        sessions = [Native(service.http, name) for _ in range(2)]
        assert [count(each) for each in sessions * 2] == [1, 1, 2, 2]
        assert [each.kinds().count("step") for each in (puppet, second)] == [2, 2]
        second.stop()
        for session in sessions:
            session.close()
        for _ in range(2):
            (session := Native(service.http, name)).close()
    problem = refused(service.http.put("/v1/foreign/bad", json={"url": [puppet.url, second.url]}), 422, "invalid")
    assert "at URL 2" in problem
    refused(service.http.put("/v1/foreign/bad", json={"url": [puppet.url] * 257}), 422, "invalid")


def by_http(service, name):
    with pytest.raises(httpx.ReadTimeout):
        service.http.post("/v1/sessions", json={"env": name}, timeout=0.5)


def by_openenvs_socket(service, name):
    with socket(service, f"/envs/{name}/ws", additional_headers=admin_of(service)) as opened:
        opened.send('{"type": "reset"}')
        with pytest.raises(TimeoutError):
            opened.recv(0.5)


def by_our_client(service, name):
    async def create():
        key = admin_of(service)["Authorization"].removeprefix("Bearer ")
        async with AsyncClient(service.url, key, timeout=2, deadline=1) as client:
            await client.create(name)

    with pytest.raises(EnvhostError, match=f"{name} is full"):
        asyncio.run(create())


def admin_of(service):
    return {"Authorization": service.http.headers["Authorization"]}


@pytest.mark.slow
@pytest.mark.parametrize("give_up", [by_http, by_openenvs_socket, by_our_client])
def test_a_create_whose_caller_has_given_up_is_not_made(service, puppet, name, give_up):
    holder = Native(service.http, name)
    give_up(service, name)
    holder.close()
    patient = Native(service.http, name)  # It queues behind whatever is still waiting.
    assert [each["session_id"] for each in ok(service.http.get(f"/v1/sessions?env={name}"))["sessions"]] == [patient.id]
    assert puppet.kinds() == ["reset", "reset"]


@pytest.mark.slow
def test_the_repeat_of_a_create_that_is_waiting_is_told_that_the_server_is_full(service, name):
    holder, body = Native(service.http, name), {"env": name, "session_id": "patient"}
    with ThreadPoolExecutor() as threads:
        first = threads.submit(service.http.post, "/v1/sessions", json=body)
        wait([first], 1)
        assert "is full" in refused(service.http.post("/v1/sessions", json=body), 503, "unavailable")
        holder.close()


@pytest.mark.slow
def test_a_server_that_is_away_is_down_but_the_service_is_healthy(service, puppet, name):
    puppet.stop()
    eventually(lambda: entry_of(service.http, name)["status"] == "down")
    refused(service.http.get(f"/envs/{name}/health"), 503, "unavailable")
    refused(service.http.post("/v1/sessions", json={"env": name}), 503, "unavailable")
    ok(service.http.get("/health"))
