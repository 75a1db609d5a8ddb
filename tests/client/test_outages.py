import asyncio
import json
import time

import pytest

from envhost import AsyncClient, Client, EnvhostError
from harness.service import COUNTER, Service, free_port

FAULTS = ["drop_request", "drop_reply", "silence"]


def refusal(code):
    return json.dumps({"error": {"code": code, "message": "as the test asked"}})


@pytest.mark.parametrize("fault", FAULTS)
def test_a_step_is_applied_once_whatever_is_lost(proxy, fault):
    with Client(proxy.url, timeout=0.5) as client:
        session = client.create("counter")
        proxy.faults.append(fault)
        assert [session.step({"inc": 1}).observation["count"] for _ in range(2)] == [1, 2]
        assert len(client.episode(session.result.episode_id).steps) == 3
    first = {"op": "step", "session_id": session.id, "action": {"inc": 1}, "step": 1}
    sent = [message["ops"][0] for message in proxy.messages]
    assert sent.count(first | {"episode_id": session.result.episode_id}) >= 2


def test_a_create_reset_fork_or_close_whose_reply_is_lost_happens_once(client, proxy):
    def losing_a_reply(call, *arguments):
        proxy.faults.append("drop_reply")
        value = call(*arguments)
        assert proxy.messages[-1]["ops"] == proxy.messages[-2]["ops"]
        return value

    session = losing_a_reply(client.create, "moody")
    assert losing_a_reply(session.reset) == client.resume(session.id).result
    (fork,) = losing_a_reply(session.fork)
    assert fork.step({}).step == 1
    losing_a_reply(session.close)
    ops = [message["ops"][0] for message in proxy.messages]
    assert len({op["request_id"] for op in ops if op["op"] in ("reset", "fork")}) == 2


@pytest.mark.parametrize("call", [lambda client: client.envs(), lambda client: client.create("counter")])
def test_busy_and_broken_gateways_are_waited_out(client, proxy, call):
    proxy.refuse(429, refusal("over_quota"))
    proxy.refuse(503, refusal("unavailable"))
    proxy.refuse(502, "<html>Bad gateway</html>")
    assert call(client)
    assert len(proxy.heads) == 4


def test_retry_after_sets_the_pause(client, proxy, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(pauses.append(seconds) or 0))
    proxy.refuse(429, refusal("over_quota"), "Retry-After: 17\r\n")
    client.create("counter")
    assert pauses == [17]


@pytest.mark.parametrize("call", [lambda client: client.envs(), lambda client: client.create("counter")])
def test_a_refused_key_is_not_tried_again(client, proxy, call):
    proxy.refuse(401, refusal("unauthenticated"))
    with pytest.raises(EnvhostError, match="unauthenticated: as the test asked"):
        call(client)
    assert len(proxy.heads) == 1


def test_an_environment_that_is_not_listed_yet_is_asked_for(client, proxy):
    proxy.refuse(200, '{"envs": []}')
    assert client.env("counter").name == "counter"


def test_giving_up_says_what_happened_and_not_the_key():
    port = free_port()
    with Client(f"http://me:secret@127.0.0.1:{port}", deadline=0.2) as client, pytest.raises(EnvhostError) as caught:
        client.create("counter", session_id="mine")
    assert caught.value.code == "unavailable"
    assert f"gave up on the create of session mine at http://127.0.0.1:{port}" in caught.value.message
    assert "cannot connect" in caught.value.message
    assert "secret" not in caught.value.message


async def test_after_a_cancelled_step_the_same_action_is_still_applied_once(proxy):
    async with AsyncClient(proxy.url) as client:
        session = await client.create("counter")
        proxy.faults.append("silence")
        step = asyncio.create_task(session.step({"inc": 1}))
        while not (await client.resume(session.id)).result.step:
            await asyncio.sleep(0.01)
        step.cancel()
        assert (await session.step({"inc": 1})).observation["count"] == 1


def test_the_address_and_key_come_from_the_variables(proxy, monkeypatch):
    monkeypatch.setenv("ENVHOST_URL", f"{proxy.url}/")
    monkeypatch.setenv("ENVHOST_API_KEY", "a-key\n")
    proxy.refuse(401)
    proxy.refuse(401)
    with Client() as client:
        for call in (client.envs, lambda: client.create("counter")):
            with pytest.raises(EnvhostError, match="unauthenticated"):
                call()
    assert ["Authorization: Bearer a-key\r\n" in head for head in proxy.heads] == [True, True]


@pytest.mark.parametrize("url", ["localhost:8000", "ws://localhost", "http://localhost:port", "http://localhost?k=1"])
def test_a_mistaken_address_is_refused_at_once(url):
    with pytest.raises(EnvhostError, match="in the form http://"):
        Client(url)


@pytest.mark.slow
async def test_a_loop_blocked_for_60_seconds_goes_on_also_behind_a_proxy_that_discards_pings(service, proxy):
    async with AsyncClient(service.url, timeout=30, deadline=45) as direct, AsyncClient(proxy.url) as proxied:
        busy, idle = await direct.create("moody"), await proxied.create("moody")
        under_way = asyncio.create_task(busy.step({"seconds": 0.3}))
        for _ in range(5):
            await asyncio.sleep(0)
        time.sleep(60)
        results = [await under_way, await busy.step({}), await idle.step({})]
    assert [(result.step, result.observation["total"]) for result in results] == [(1, 1), (2, 2), (1, 1)]
    assert proxy.pings == 0


@pytest.mark.slow
async def test_sessions_go_on_through_kill_9_of_everything(tmp_path):
    async def play(session):
        return [(await session.step({"inc": 1})).observation["count"] for _ in range(300)]

    with Service(tmp_path, [COUNTER]) as service:
        async with AsyncClient(service.url) as client:
            sessions = await asyncio.gather(*(client.create("counter") for _ in range(8)))
            playing = asyncio.gather(*map(play, sessions))
            while sessions[0].result.step < 20:
                await asyncio.sleep(0.001)
            service.kill_everything()
            assert not playing.done()
            await asyncio.to_thread(service.start)
            assert await playing == [list(range(1, 301))] * 8
