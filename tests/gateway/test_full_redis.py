"""A Redis that has no room, on disk or in memory, or that restarts."""

import resource
import secrets
import time

import pytest

from harness.calls import Native, ok, refused
from harness.service import MOODY, Service, eventually, is_gone, kill
from tests.archive.playing import archived, ask_for_grade, job_when, play
from tests.support.stores import log_lines

pytestmark = pytest.mark.slow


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
        for _ in range(20):
            last = ok(heavy.step({"extra": {"noise": secrets.token_urlsafe(375_000)}}))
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
    assert (archived["status"], len(archived["steps"])) == ("abandoned", 21)


def runner_lines(service):
    return [line for line in log_lines(service.log) if line["part"] == "runner"]


def test_at_maxmemory_the_worker_shows_as_alive_and_its_runner_waits(tmp_path):
    with Service(tmp_path, [MOODY], grade_runners=1) as service, service.redis() as redis:
        first, second = play(service, {}).episode_id, play(service, {}).episode_id
        archived(service, first, second)
        job_when(service, ask_for_grade(service, first, "replay"))
        _, runner = service.processes("worker")
        redis.config_set("maxmemory", 1)
        redis.delete(*redis.keys("eh:workers*"), "eh:pulse")  # As if they had expired.
        redis.client_kill_filter(_type="normal", skipme=True)  # The runner then has to write at once.
        waiting = ask_for_grade(service, second, "replay")
        eventually(lambda: redis.exists("eh:workers", "eh:pulse") == 2, what="word of the worker and the gateway")
        eventually(lambda: ok(service.http.get("/v1/overview"))["workers"] == 1)
        eventually(lambda: redis.info("commandstats")["cmdstat_hset"]["rejected_calls"] > 4 and runner_lines(service))
        redis.config_set("maxmemory", 0)
        assert job_when(service, waiting)["value"] == 1
        assert service.processes("worker")[1:] == [runner]
        assert len(runner_lines(service)) == 1
        assert service.log.count("cannot queue grades") == 1
        assert "Traceback" not in service.log


def test_each_restart_of_redis_is_one_line_of_a_runner_and_the_log_stays_json(tmp_path):
    with Service(tmp_path, [MOODY], grade_runners=1) as service:
        job_when(service, ask_for_grade(service, play(service, {}).episode_id, "replay"))
        supervisor, (_, runner) = service.processes()[0], service.processes("worker")
        for restarts in (1, 2):
            supervisor.suspend()
            try:
                kill(service.processes("redis"))
                eventually(lambda restarts=restarts: len(runner_lines(service)) == restarts)
                time.sleep(1.5)  # The runner tries again meanwhile.
            finally:
                supervisor.resume()
            service.wait_until_healthy()
            assert job_when(service, ask_for_grade(service, play(service, {}).episode_id, "replay"))["value"] == 1
            assert len(runner_lines(service)) == restarts
        assert service.processes("worker")[1:] == [runner]
        assert "Traceback" not in service.log
        assert [line["part"] for line in log_lines(service.log) if "signal 9" in line["message"]] == ["up", "up"]
