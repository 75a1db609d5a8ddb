import time

import pytest

from envhost_gateway.episodes.expiry import sweep
from envhost_store.journal import Journal, layout
from harness.calls import Native, ok, refused, socket
from harness.service import MOODY, Service, eventually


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
