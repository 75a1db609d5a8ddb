"""Steps that wait or hang, through a gateway. Runs and errors are counted, not seconds."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import pytest

from envhost import AsyncClient
from harness.calls import Native, new_id, ok, refused, socket
from harness.service import Service, eventually
from tests.support.watched import WATCHED, Watch


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("slow-steps"), [WATCHED], step_deadline_s=120, processes=2) as running:
        yield running


@pytest.fixture
def watch(tmp_path):
    watch = Watch(tmp_path)
    yield watch
    watch.open()


@pytest.fixture
def threads(watch):
    with ThreadPoolExecutor() as pool:
        yield pool
        watch.open()


def session_of(service, watch):
    return Native(service.http, "watched", options=watch.options)


async def test_episodes_with_a_slow_partner_are_played_side_by_side(service, watch):
    async def play(client, number):
        async with await client.create("watched", options=watch.options) as session:
            return [(await session.step({"do": "wait", "tag": f"{number}.{turn}"})).step for turn in range(3)]

    async with AsyncClient(service.url) as client:
        playing = asyncio.gather(*(play(client, number) for number in range(64)))
        await asyncio.to_thread(watch.until_started, 64)
        assert ok(await asyncio.to_thread(session_of(service, watch).step, {"tag": "instant"}))["step"] == 1
        watch.open()
        assert await playing == [[1, 2, 3]] * 64
    assert list(watch.runs().values()) == [1] * (64 * 3 + 1)


async def test_a_step_whose_client_keeps_timing_out_runs_once(service, watch, caplog):
    caplog.set_level("INFO", "envhost.client")
    async with AsyncClient(service.url, timeout=0.3) as client:
        session = await client.create("watched", options=watch.options)
        caplog.clear()
        stepping = asyncio.create_task(session.step({"do": "wait", "tag": "slow"}))
        await asyncio.to_thread(eventually, lambda: caplog.text.count("trying step 1") >= 4)
        watch.open()
        assert (await stepping).observation == {"count": 1}
    assert watch.runs() == {"slow": 1}


def test_a_step_runs_once_although_its_gateway_is_killed_and_its_retry_comes_through_another(service, watch, threads):
    url, gateway = service.second_gateway()
    session, action = session_of(service, watch), {"do": "wait", "tag": "slow"}
    lost = threads.submit(session.through(url).step, action, step=1)
    watch.until_started(1)
    gateway.kill()
    assert isinstance(lost.exception(), httpx.TransportError)
    retry = threads.submit(session.step, action, step=1)
    watch.open()
    assert ok(retry.result())["observation"] == {"count": 1}
    assert watch.runs() == {"slow": 1}


@pytest.mark.parametrize("other", [{"step": 5}, {"episode_id": "another"}])
def test_state_waits_for_an_unnumbered_step_although_another_was_refused_meanwhile(service, watch, threads, other):
    session = session_of(service, watch)
    running = threads.submit(session.step, {"do": "wait", "tag": "slow"})
    watch.until_started(1)
    refused(session.step(**other), 409, "conflict")
    state = threads.submit(service.http.get, f"/envs/watched/sessions/{session.id}/state")
    assert not wait([state], timeout=0.3).done
    watch.open()
    assert (ok(state.result())["step_count"], ok(running.result())["step"]) == (1, 1)


@pytest.mark.parametrize("later", ["step", "reset"])
def test_an_unnumbered_step_that_its_caller_gave_up_does_not_land_later(service, watch, threads, later):
    session = session_of(service, watch)
    slow = threads.submit(session.step, {"do": "wait"})
    watch.until_started(1)
    assert not wait([slow], timeout=0.6).done  # Steps that arrive closer together than 0.5 s are all applied.
    latest = ok(session.step() if later == "step" else session.reset(options=watch.options))
    watch.open()
    refused(slow.result(), 409, "conflict")
    assert ok(session.latest()) == latest


@pytest.mark.parametrize("then", ["state", "reset"])
def test_a_step_whose_socket_dropped_is_counted_by_state_and_stays_out_of_a_new_episode(service, watch, then):
    path, reset = f"/envs/watched/sessions/{new_id()}/ws", {"type": "reset", "data": watch.options}
    with socket(service, path) as opened:
        opened.ask(reset)
        opened.ask({"type": "step", "data": {}})
        opened.send(json.dumps({"type": "step", "data": {"do": "wait"}}))
        watch.until_started(2)
    with socket(service, path) as opened:
        if then == "reset":
            opened.ask(reset)
        opened.send(json.dumps({"type": "state"}))
        watch.open()
        assert json.loads(opened.recv(60))["data"]["count"] == (2 if then == "state" else 0)


@pytest.mark.slow
def test_one_keys_hanging_and_spinning_steps_hold_up_none_of_anothers(tmp_path, watch, threads):
    with Service(tmp_path / "keys", [WATCHED], access="keys", step_deadline_s=600, processes=2) as service:
        ann, bob = (
            httpx.Client(base_url=service.url, headers={"Authorization": f"Bearer {key}"}, timeout=90, trust_env=False)
            for key in (service.command("keys", "create", name).stdout.strip() for name in ("ann", "bob"))
        )
        hung = []
        for do, count, started in (("wait", 40, 40), ("spin", 8, 42)):
            ids = [Native(ann, "watched", options=watch.options).id for _ in range(count)]
            ops = [{"op": "step", "session_id": each, "action": {"do": do, "tag": f"hung {each}"}} for each in ids]
            hung.append(threads.submit(ann.post, "/v1/batch", json={"ops": ops}))
            watch.until_started(started)
        session = Native(bob, "watched", options=watch.options)
        assert [ok(session.step({"tag": str(n)}))["step"] for n in range(100)] == list(range(1, 101))
        assert not any(each.done() for each in hung)
        assert set(watch.runs().values()) == {1}
        assert len({each["pid"] for each in watch.events("start") if each["tag"].isdecimal()}) <= 3
        service.kill_everything()
