"""A Redis that has no room, on disk or in memory."""

import resource

import pytest

from harness.calls import Native, ok, refused
from harness.service import MOODY, Service, eventually, is_gone


@pytest.fixture
def service(tmp_path):
    with Service(tmp_path, [MOODY], outage_patience_s=1) as running:
        yield running


def test_when_the_log_cannot_be_written_no_acknowledged_step_is_lost(service):
    """A limit on the size of a file fails Redis's write part of the way, as a full disk does."""
    session, redis, supervisor = Native(service.http), service.processes("redis")[0], service.processes()[0]
    supervisor.suspend()  # Until there is room again.
    try:
        redis.rlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        acknowledged = []
        while (response := session.step({"size": 7000}, step=len(acknowledged) + 1)).is_success:
            acknowledged.append(response.json())
        refused(response, 503, "unavailable")
        assert response.headers["Retry-After"]
        eventually(lambda: is_gone(redis))
        assert ok(service.http.get("/health"), 503)["down"] == ["redis"]
    finally:
        supervisor.resume()
    service.wait_until_healthy()
    assert len(acknowledged) > 5
    assert ok(session.latest()) == acknowledged[-1]
    assert [ok(session.step({"size": 7000}, step=each["step"])) for each in acknowledged] == acknowledged
    assert ok(session.step())["step"] == len(acknowledged) + 1


@pytest.mark.parametrize("relief", ["close", "expiry"])
def test_at_maxmemory_steps_are_refused_and_the_service_recovers(service, relief):
    heavy = Native(service.http)
    with service.redis() as redis:
        empty = redis.info("memory")["used_memory"]  # Later figures include buffers, which Redis frees when it likes.
        for _ in range(10):
            last = ok(heavy.step({"size": 1_000_000}))
        redis.config_set("maxmemory", empty + 5_000_000)
    for response in (heavy.step(), heavy.fork(), service.http.post("/v1/sessions", json={"env": "moody"})):
        assert "memory limit" in refused(response, 503, "unavailable")
    assert ok(heavy.latest()) == last
    if relief == "close":
        assert heavy.close().status_code == 204
    else:
        service.second_gateway(session_idle_s=1)
    eventually(lambda: service.http.post("/v1/sessions", json={"env": "moody"}).is_success)
    archived = ok(service.http.get(f"/v1/episodes/{last['episode_id']}"))
    assert (archived["status"], len(archived["steps"])) == ("abandoned", 11)
