import asyncio
import gc
import math
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

from envhost import AsyncClient, Client, EnvhostError
from harness.moody import Action
from harness.service import eventually


def code_of(call, *arguments, **options):
    with pytest.raises(EnvhostError) as caught:
        call(*arguments, **options)
    return caught.value.code


def test_an_episode_is_played_reset_and_closed(client):
    with client.create("moody", task="more", seed=5, options={"goal": 3}, labels={"by": "test"}) as session:
        assert (session.result.step, session.result.reward) == (0, None)
        session.step(Action(add=1))
        last = session.step({"add": numpy.int64(2)})
        assert (last.step, last.reward, last.done, last.score, last.success) == (2, 2.0, True, 1.0, True)
        assert code_of(session.step, {}) == "episode_over"
        episode = client.episode(last.episode_id)
        assert (episode.task, episode.seed, episode.labels, episode.status) == ("more", 5, {"by": "test"}, "finished")
        assert [step.reward for step in episode.steps] == [None, 1, 2]
        assert session.reset().episode_id != last.episode_id
        assert session.step({}).step == 1
    assert code_of(client.resume, session.id) == "not_found"


def test_another_client_resumes_and_the_first_catches_up(client, service):
    session = client.create("counter")
    with Client(service.url) as other:
        other.resume(session.id).step({"inc": 5})
    assert code_of(session.step, {"inc": 1}) == "conflict"
    assert session.refresh().observation["count"] == 5
    assert session.step({"inc": 1}).observation["count"] == 6


def test_a_chosen_id_is_resumed_as_it_was_written(client):
    with client.create("counter", session_id="run:1.a-b_c") as session:
        assert client.resume("run:1.a-b_c").result == session.result


def test_an_id_cannot_reach_another_route(client):
    assert code_of(client.resume, "../envs") in ("not_found", "invalid")


def test_forks_go_on_independently(client):
    session = client.create("counter")
    for _ in range(3):
        session.step({"inc": 1})
    first, second = session.fork(step=1, count=2, labels={"try": "a"})
    forked = client.episode(first.result.episode_id)
    assert (forked.parent.step, forked.labels) == (1, {"try": "a"})
    counts = [each.step({"inc": inc}).observation["count"] for each, inc in [(first, 10), (second, 20), (session, 1)]]
    assert counts == [11, 21, 4]


def test_a_batch_is_one_message_and_a_failure_spoils_no_other_call(client, proxy):
    with client.batch() as batch:
        created = [batch.create("moody") for _ in range(6)]
        for too_soon in (created[0].result, created[0].exception):
            with pytest.raises(RuntimeError, match="with"):
                too_soon()
    sessions = [future.result() for future in created]
    with client.batch() as batch:
        stepped, refused = batch.step(sessions[0], {"add": 2}), batch.step(sessions[1], {"add": 13})
        reset, forked, closed = batch.reset(sessions[2], seed=1), batch.fork(sessions[3]), batch.close(sessions[4])
        unsendable = batch.step(sessions[5], {"add": math.nan})
    assert [len(message["ops"]) for message in proxy.messages] == [6, 5]
    assert (stepped.result().reward, reset.result().step, closed.result()) == (2, 0, None)
    assert forked.result()[0].step({}).step == 1
    assert code_of(refused.result) == code_of(unsendable.result) == "invalid"


async def test_concurrent_calls_share_messages_of_at_most_1024(proxy):
    async with AsyncClient(proxy.url) as client:
        sessions = await asyncio.gather(*(client.create("counter") for _ in range(1030)))
        results = await client.batch(each.step({"inc": inc}) for inc, each in enumerate(sessions))
        assert [result.observation["count"] for result in results] == list(range(1030))
        assert [len(message["ops"]) for message in proxy.messages] == [1024, 6, 1024, 6]
        assert len(await client.render("counter", [result.observation for result in results])) == 1030
        await client.batch(each.close() for each in sessions)


async def test_concurrent_steps_of_one_session_run_in_order(service):
    async with AsyncClient(service.url) as client, await client.create("counter") as session:
        results = await asyncio.gather(*(session.step({"inc": inc}) for inc in (1, 10, 100)))
    assert [(result.step, result.observation["count"]) for result in results] == [(1, 1), (2, 11), (3, 111)]


async def test_an_oversized_action_is_refused_alone(service):
    async with AsyncClient(service.url) as client:
        large, small = await client.create("moody"), await client.create("moody")
        refused, stepped = await client.batch([large.step({"do": "x" * 20_000_000}), small.step({})])
        assert (refused.code, stepped.step) == ("too_large", 1)
        assert (await large.step({})).step == 1


@pytest.mark.parametrize("value", [math.inf, "\ud800", {1, 2}], ids=["infinity", "surrogate", "set"])
def test_what_json_cannot_hold_is_refused_before_it_is_sent(client, proxy, value):
    session = client.create("moody")
    assert code_of(session.step, {"do": value}) == "invalid"
    assert len(proxy.messages) == 1


async def test_an_action_that_the_gateway_cannot_parse_spoils_no_other(service):
    deep = []
    for _ in range(900):
        deep = [deep]
    async with AsyncClient(service.url) as client:
        odd, plain = await client.create("moody"), await client.create("moody")
        for action in ({"extra": {"deep": deep}}, {"seconds": 10**400}, "a string"):
            refused, stepped = await client.batch([odd.step(action), plain.step({})])
            assert refused.code in ("invalid", "too_large")
            assert stepped.reward == 1


def test_a_failing_environment_is_an_error_and_is_not_tried_again(client, proxy):
    session = client.create("moody")
    assert code_of(session.step, {"do": "raise"}) == "environment_failed"
    assert len(proxy.messages) == 2
    assert session.step({}).step == 1


def test_environments_are_described_and_rendered(client):
    assert [task.id for task in client.env("moody").tasks] == ["add", "more"]
    observation = {"total": 1, "luck": 2, "padding": 0}
    assert client.render("moody", [observation]) == ['{"total":1,"luck":2,"padding":0}']
    with pytest.raises(EnvhostError, match=r"hosts no 'moddy'.*moody"):
        client.env("moddy")


def test_threads_share_a_client(client):
    def play(inc):
        with client.create("counter") as session:
            return [session.step({"inc": inc}) for _ in range(5)][-1].observation["count"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(play, range(8))) == [5 * inc for inc in range(8)]


async def test_the_blocking_client_works_inside_an_event_loop(client):
    assert client.create("counter").step({"inc": 2}).observation["count"] == 2


def test_a_closed_or_forgotten_client_leaves_no_thread(service):
    before = set(threading.enumerate())
    with Client(service.url) as closed:
        closed.create("counter")
    with pytest.raises(RuntimeError, match="closed"):
        closed.envs()
    assert Client(service.url).create("counter").step({}).step == 1
    eventually(lambda: gc.collect() >= 0 and set(threading.enumerate()) <= before)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_gets_an_error_in_place_of_a_hang(client):
    def use():
        with pytest.raises(RuntimeError, match="new Client"):
            client.envs()

    child = multiprocessing.get_context("fork").Process(target=use)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_an_environment_does_not_import_the_client():
    code = "import sys, envhost.server.__main__; sys.exit('httpx' in sys.modules or 'websockets' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
