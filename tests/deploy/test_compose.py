"""`docker compose up` on a real engine."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost import Client
from envhost.discovery import load_environment
from harness.calls import ok
from harness.service import eventually
from tests.deploy.compose import CONNECTS, addresses, docker, oracle, played

pytestmark = pytest.mark.docker

ENVIRONMENTS = ["configdebug", "aegis", "cloudarena"]

IMPORTABLE = "import importlib.util as u, json, sys; print(json.dumps([n for n in sys.argv[1:] if u.find_spec(n)]))"
NEXT_AEGIS = """
import runpy, sys
sys.path.append("environment")
from envhost_aegis import Aegis
Aegis.version = "999"
sys.argv[1:] = ["environment", "--listen=0.0.0.0:7000"]
runpy.run_module("envhost.server", run_name="__main__")
"""


def sent_bytes(compose):
    """By each replica of CloudArena."""
    counter = "/sys/class/net/eth0/statistics/tx_bytes"
    return [int(docker("exec", each["Id"], "cat", counter)) for each in compose.containers("cloudarena")]


def test_health_is_200_when_up_returns_and_only_loopback_is_published(compose):
    assert compose.health_after_up == 200
    published = [
        each for c in compose.containers() for ports in c["HostConfig"]["PortBindings"].values() for each in ports
    ]
    assert [each["HostIp"] for each in published] == ["127.0.0.1"]


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_the_oracle_succeeds_and_the_worker_replays_it(client, name):
    result = played(client, name, graders=["replay"])
    assert result.success
    assert client.wait_for_grade(result.episode_id, "replay", timeout=120).value == 1


def test_the_real_tools_of_the_image_accept_the_oracles_repairs(client):
    env = load_environment("configdebug")
    tasks = [task.id for task in env.tasks if any(word in task.id for word in ("compose", "k8s", "actions", "nginx"))]
    episodes = [played(client, "configdebug", task, graders=["tools"]).episode_id for task in tasks]
    grades = [client.wait_for_grade(each, "tools", timeout=300) for each in episodes]
    assert [(grade.value, grade.reason) for grade in grades] == [(1, None)] * 4, grades


def test_every_container_is_confined(compose):
    for container in compose.containers():
        settings = container["HostConfig"]
        assert docker("exec", container["Id"], "id", "-u").strip() != "0"
        assert (settings["ReadonlyRootfs"], settings["CapDrop"]) == (True, ["ALL"])
        assert "bind" not in [mount["Type"] for mount in container["Mounts"]]
        assert container["State"]["Health"]["Status"] == "healthy"
        assert settings["RestartPolicy"]["Name"] == "unless-stopped"
    for container in compose.containers(*ENVIRONMENTS):
        assert container["HostConfig"]["Memory"] and container["HostConfig"]["PidsLimit"]
        assert not [each for each in container["Config"]["Env"] if each.startswith("ENVHOST_")]


def test_an_image_has_only_its_own_part(compose):
    names = ["fastapi", "redis", "openai", "rapidfuzz", "torch", "envhost_aegis", "envhost_store", "envhost_cli"]
    assert compose.python("gateway", IMPORTABLE, *names) == ["fastapi", "redis", "envhost_store"]
    assert compose.python("worker", IMPORTABLE, *names) == ["redis", "envhost_store"]
    assert compose.python("aegis", IMPORTABLE, *names) == ["rapidfuzz"]
    assert compose.python("cloudarena", IMPORTABLE, *names) == []


def test_an_environment_reaches_no_store_no_gateway_and_nothing_outside(compose):
    """The outside is a listener of this test's. The worker's tries show that the same targets can be reached."""
    ports = {"redis": 6379, "postgres": 5432, "gateway": 8000, "cloudarena": 7000}
    targets = [[each, port] for name, port in ports.items() for each in addresses(compose.containers(name)[0])]
    networks = json.loads(docker("network", "inspect", f"{compose.project}_front", f"{compose.project}_aegis"))
    with socket.create_server(("0.0.0.0", 0)) as outside:
        bridges = [network["IPAM"]["Config"][0].get("Gateway") for network in networks]
        targets += [[bridge, outside.getsockname()[1]] for bridge in bridges if bridge]
        assert compose.python("aegis", CONNECTS, json.dumps(targets)) == []
        reached = compose.python("worker", CONNECTS, json.dumps(targets))
        assert [port for _, port in reached] == [*ports.values(), outside.getsockname()[1]]


def test_the_command_works_beside_the_stores(compose):
    compose("run", "--rm", "--no-deps", "-T", "cli", "keys", "create", "ops", "--admin")
    assert [key["name"] for key in ok(compose.http.get("/v1/keys"))["keys"]] == ["ops"]


def test_replicas_and_workers_come_and_go_under_load(compose):
    def replicas():
        return {each["name"]: each["replicas"] for each in ok(compose.http.get("/v1/envs"))["envs"]}["cloudarena"]

    def keep_playing():
        """Plain requests with no retry, so that a single refusal fails the test."""
        while not stop.is_set():
            first = ok(compose.http.post("/v1/sessions", json={"env": "cloudarena", "task": "easy", "seed": 0}), 201)
            for action, outcome in zip(expected.actions, expected.outcomes, strict=True):
                body = {"action": action.model_dump(mode="json")}
                assert (
                    ok(compose.http.post(f"/v1/sessions/{first['session_id']}/step", json=body))["reward"]
                    == outcome.reward
                )
            episodes.append(first["episode_id"])

    def more_episodes(count):
        wanted = len(episodes) + count
        eventually(lambda: len(episodes) >= wanted or any(player.done() for player in players), 120)

    expected, stop, episodes = oracle("cloudarena", "easy"), threading.Event(), []
    with ThreadPoolExecutor() as threads:
        players = [threads.submit(keep_playing) for _ in range(2)]
        try:
            compose("up", "--detach", "--no-deps", "--scale=cloudarena=2", "--scale=worker=2", "cloudarena", "worker")
            eventually(lambda: replicas() == 2, 120, "a second replica")
            before = sent_bytes(compose)
            more_episodes(40)
            shares = [after - earlier for earlier, after in zip(before, sent_bytes(compose), strict=True)]
            assert min(shares) > sum(shares) / 20
            first = compose.containers("cloudarena")[0]["Id"]
            docker("stop", first, compose.containers("worker")[0]["Id"])
            more_episodes(4)
        finally:
            stop.set()
    for player in players:
        player.result()
    assert (replicas(), docker("inspect", "--format={{.State.ExitCode}}", first).strip()) == (1, "0")
    with Client(compose.url) as client:
        client.request_grade(episodes[-1], "replay")
        assert client.wait_for_grade(episodes[-1], "replay", timeout=120).value == 1


def test_two_versions_serve_under_one_name(compose, client):
    def versions():
        return next(each["versions"] for each in ok(compose.http.get("/v1/envs"))["envs"] if each["name"] == "aegis")

    old, [current] = client.create("aegis", seed=0), versions()
    placed = [f"--net={compose.project}_aegis", "--net-alias=aegis"]
    newer = docker("run", "--detach", *placed, "envhost/aegis", "python", "-c", NEXT_AEGIS).strip()
    try:
        eventually(lambda: versions() == {current: 1, "999": 1}, 120, "both versions")
        assert client.episode(played(client, "aegis").episode_id).env_version == "999"
        docker("pause", newer)
        assert [old.step(action) for action in oracle("aegis").actions][-1].success
        assert client.episode(old.result.episode_id).env_version == current
    finally:
        docker("rm", "--force", newer)
    eventually(lambda: not versions().get("999"), 120, "the end of the newer replica")
