import asyncio
import time

import pytest

from envhost import Client
from envhost_gateway.episodes.expiry import sweep
from envhost_store.journal import Journal, layout
from envhost_store.journal.quotas import Quotas
from harness.calls import Native, ok, refused, socket
from harness.service import MOODY, Service, eventually
from tests.support.shifted_gateway import shifted_gateway
from tests.traces.calls import archived, plain, replies

IDLE_S = 4
TWO_HOURS = 7200


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("expiry"), [MOODY]) as running:
        yield running


async def test_any_use_keeps_a_session(service):
    idle, stepped, read, forked, reset = (Native(service.http) for _ in range(5))
    time.sleep(0.01)
    cutoff = time.time()
    time.sleep(0.01)
    for response in (stepped.step(), read.latest(), forked.fork(), reset.reset()):
        assert response.is_success
    journal = Journal(service.redis_url)
    await sweep(journal, cutoff)
    refused(idle.step(), 404, "not_found")
    assert all(each.latest().is_success for each in (stepped, read, forked, reset))
    await sweep(journal, time.time() + 1)
    assert await journal.count("sessions") == 0
    await journal.connection.close()


async def test_the_traces_of_a_session_that_expires_are_archived_with_its_episode(service):
    with Client(service.url) as client:
        session = client.create("moody")
        session.step({}, trace=plain("own"))
        session.add_trace(plain("last words"))
        journal = Journal(service.redis_url)
        await sweep(journal, time.time() + 1)
        await journal.connection.close()
        archived(service, session.result.episode_id)
        assert replies(client, session.result.episode_id) == [("own", 1), ("last words", 1, "late")]


async def test_an_unreadable_session_holds_up_no_other(service):
    newer = Native(service.http)
    others = [Native(service.http) for _ in range(40)]
    with service.redis() as redis:
        key = layout.episode_key(newer.first["episode_id"])
        header = redis.lindex(key, 0)
        redis.lset(key, 0, header.replace(b'"format":1', b'"format":99'))
        journal = Journal(service.redis_url)
        await sweep(journal, time.time() + 1)
        await journal.connection.close()
        redis.lset(key, 0, header)
    assert [each.latest().status_code for each in (newer, *others)] == [200] + [404] * 40
    newer.close()


def test_an_idle_session_expires_even_while_connected(service):
    _, sweeper = service.second_gateway(session_idle_s=1)
    with socket(service, "/envs/moody/ws") as opened:
        episode_id = opened.ask({"type": "reset"})["data"]["metadata"]["episode_id"]
        eventually(lambda: ok(service.http.get(f"/v1/episodes/{episode_id}"))["status"] == "abandoned")
        assert "expired" in opened.ask({"type": "step", "data": {}})["data"]["message"]
    sweeper.kill()


def expiry_of(service, session):
    """When the session expired, by the clock of the gateway that swept it. Reading its episode is no use of it."""

    def ended():
        episode = ok(service.http.get(f"/v1/episodes/{session.first['episode_id']}"))
        return episode["reason"] == "the session expired" and episode["updated_at"]

    return eventually(ended)


@pytest.mark.slow
def test_after_the_wall_clock_jumps_forward_sessions_get_the_grace_and_then_expire(service):
    """As when a laptop wakes, or NTP steps the clock: the monotonic clock does not jump."""
    with shifted_gateway(service, session_idle_s=IDLE_S) as gateway:
        expiry_of(service, Native(service.http))  # The grace that follows the start is over.
        left = Native(service.http, url=gateway.url)
        jumped_at = time.time() + TWO_HOURS
        gateway.shift(TWO_HOURS)
        assert expiry_of(service, left) >= jumped_at + IDLE_S - 0.1
    assert "so no session expires for 4 s" in service.log


@pytest.mark.slow
def test_a_jump_during_the_grace_begins_it_again(service):
    with shifted_gateway(service, session_idle_s=IDLE_S) as gateway:
        time.sleep(IDLE_S / 2)
        left = Native(service.http, url=gateway.url)
        jumped_at = time.time() + TWO_HOURS
        gateway.shift(TWO_HOURS)
        assert expiry_of(service, left) >= jumped_at + IDLE_S - 0.1


@pytest.mark.slow
def test_after_a_pause_sessions_get_the_grace_and_then_expire(service):
    """As in a paused VM, both clocks have moved when the gateway goes on."""
    url, gateway = service.second_gateway(session_idle_s=IDLE_S)
    expiry_of(service, Native(service.http))
    left = Native(service.http, url=url)
    gateway.suspend()
    time.sleep(IDLE_S + 0.5)
    resumed_at = time.time()
    gateway.resume()
    assert expiry_of(service, left) >= resumed_at + IDLE_S - 0.1
    gateway.kill()


def test_after_the_clock_goes_back_a_step_without_a_number_is_not_taken_for_overtaken(service):
    with shifted_gateway(service) as gateway:
        session = Native(service.http)
        ok(session.step())
        gateway.shift(-TWO_HOURS)
        assert ok(session.through(gateway.url).step())["step"] == 2


def test_a_caller_that_names_no_session_still_finds_it_after_redis_clock_has_jumped(service):
    """Redis lets a key expire by its wall clock, so the key that names the session must outlast a sleep."""
    ok(service.http.post("/envs/moody/reset"))
    service.http.cookies.clear()
    ok(service.http.post("/envs/moody/step", json={}))
    with service.redis() as redis:
        [key] = redis.keys("eh:*:n:*")
        assert redis.ttl(key) > 3 * 24 * 3600


async def test_after_redis_clock_goes_back_an_empty_bucket_of_steps_still_refills(service):
    journal = Journal(service.redis_url)
    with service.redis() as redis:
        redis.hset(layout.owner_key("ann", "bucket"), mapping={"tokens": 0, "at": time.time() + TWO_HOURS})
    assert await Quotas(journal).take_steps("ann", 100, 1) == 0
    await asyncio.sleep(0.05)
    assert await Quotas(journal).take_steps("ann", 100, 1) == 1
    await journal.connection.close()
