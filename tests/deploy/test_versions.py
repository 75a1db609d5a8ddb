"""Replicas of two versions behind one name, as in the middle of an upgrade."""

import socket
import subprocess
import sys

import pytest

from envhost import Client
from envhost.errors import EnvhostError
from envhost_backends.replicas import discovery
from harness.calls import Native, ok
from harness.service import MOODY, Service, eventually, free_port
from harness.tools import ROOT

OLD, NEW = "127.0.0.1", "127.0.0.2"


class Replicas:
    """Moody 1 and Moody 2, on one port of two addresses."""

    def __init__(self):
        self.port = free_port()
        self.processes = {}

    def start(self, host):
        target = MOODY if host == OLD else "tests.deploy.doubled:MoodyDoubled"
        command = [sys.executable, "-m", "envhost.server", target, "--listen", f"{host}:{self.port}"]
        self.processes[host] = subprocess.Popen(command, cwd=ROOT)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex((host, self.port)) == 0

        eventually(listens, what="a listening replica")


@pytest.fixture
def replicas():
    both = Replicas()
    yield both
    for process in both.processes.values():
        process.kill()
        process.wait()


@pytest.fixture
def listed(monkeypatch):
    """The addresses that a look-up of any name gives, in this process."""
    hosts = []

    def answer(name, port, *_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (host, port)) for host in hosts]

    monkeypatch.setattr(socket, "getaddrinfo", answer)
    return hosts


async def test_a_version_that_another_gateway_found_first_is_not_called_gone(replicas, listed):
    replicas.start(OLD)
    replicas.start(NEW)
    listed.append(OLD)
    async with discovery.Replicas([f"moody=moody.test:{replicas.port}"], outage_s=60).running() as fleet:
        assert (await fleet.find("moody")).description.version == "1"
        listed.append(NEW)
        assert (await fleet.find("moody", "2")).description.version == "2"
        with pytest.raises(EnvhostError, match="served: 1, 2") as refusal:
            await fleet.find("moody", "3")
        assert refusal.value.code == "version_gone"


@pytest.mark.slow
def test_each_episode_stays_on_its_own_version(tmp_path, replicas):
    replicas.start(OLD)
    with Service(tmp_path, [], replicas=f"moody={OLD}:{replicas.port}") as service:
        old = [Native(service.http) for _ in range(8)]
    replicas.start(NEW)
    with Service(tmp_path, [], replicas=f"moody={OLD}:{replicas.port},moody={NEW}:{replicas.port}") as service:
        assert ok(service.http.get("/v1/envs"))["envs"][0]["versions"] == {"1": 1, "2": 1}
        new = [Native(service.http) for _ in range(8)]
        for each in old:
            each.http = service.http
        old += old[0].forks(count=2)
        for step in (1, 2, 3):
            assert {ok(each.step())["observation"]["total"] for each in old} == {step}
            assert {ok(each.step())["observation"]["total"] for each in new} == {2 * step}

        for session, version in ((old[0], "1"), (new[0], "2")):
            episode_id = session.first["episode_id"]
            ok(session.reset())
            assert ok(session.step())["observation"]["total"] == 2
            ok(service.http.post(f"/v1/episodes/{episode_id}/grades", json={"grader": "replay"}), 202)
            with Client(service.url) as client:
                assert client.wait_for_grade(episode_id, "replay", timeout=120).value == 1
                assert client.episode(episode_id).env_version == version
