"""An unmodified OpenEnv 0.10.0 server that allows one session, hosted by image on a real engine."""

import json
import os

import pytest

from harness.calls import Native, ok, refused
from harness.service import COUNTER, Service, eventually, free_port, kill
from tests.deploy.compose import Compose, docker
from tests.foreign.image import build
from tests.foreign.servers import entry_of, episode_of, hosted, interleaved, roll, rolls_of

pytestmark = pytest.mark.docker

LAUNCHER = "envhost_launcher"


@pytest.fixture(scope="module")
def image():
    return build()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {"launcher_linger_s": 2, "foreign_lease_s": 3, "foreign_wait_s": 80, "outage_patience_s": 60}
    with Service(tmp_path_factory.mktemp("images"), [COUNTER], **settings) as running:
        assert not running.processes(LAUNCHER)
        yield running


@pytest.fixture(scope="module")
def name(service, image):
    added = service.command("envs", "add", "boxed", "--image", image, "--containers", 2, "--deterministic")
    assert added.returncode == 0, added.stderr
    return "boxed"


def containers(name):
    return docker("ps", "--all", "--quiet", "--filter", f"label=envhost.env={name}").split()


def test_eight_interleaved_episodes_share_a_bounded_pool_that_returns_to_none(service, name):
    sizes = set()
    rolls = interleaved(service.http, name, 2, after_round=lambda: sizes.add(len(containers(name))))
    assert rolls == [rolls_of(seed, 2) for seed in range(8)]
    assert (max(sizes), entry_of(service.http, name)["sessions_each"]) == (2, 1)
    eventually(lambda: not containers(name))


def test_a_container_is_confined_and_a_deterministic_episode_survives_its_kill(service, name):
    session = Native(service.http, name, seed=1, options={"length": 3})
    rolls = [roll(session), roll(session)]
    [container] = json.loads(docker("inspect", *containers(name)))
    limits = container["HostConfig"]
    assert (limits["ReadonlyRootfs"], limits["CapDrop"], container["Mounts"]) == (True, ["ALL"], [])
    assert (limits["Memory"], limits["PidsLimit"]) == (1 << 30, 256)
    inside = "import os, socket; print(os.getuid(), [name for _, name in socket.if_nameindex()])"
    assert docker("exec", container["Id"], "python", "-c", inside).strip() == "10001 ['lo']"
    docker("kill", container["Id"])
    assert [*rolls, roll(session)] == rolls_of(1, 3)
    eventually(lambda: not containers(name), what="no container after the episode's end, with its session open")


def test_a_session_goes_on_when_its_gateway_is_killed_and_expires_with_its_container(service, name):
    url, owner = service.second_gateway()
    there = Native(service.http, name, url, seed=2)
    here = there.through("")
    rolls = [roll(session) for session in (there, here, there, here)]
    kill([owner])
    assert [*rolls, roll(here)] == rolls_of(2, 5)
    assert containers(name)
    _, sweeper = service.second_gateway(session_idle_s=1)
    eventually(lambda: not containers(name), what="no container after the session's expiry")
    kill([sweeper])
    assert episode_of(there)["status"] == "abandoned"


def test_a_container_whose_step_hangs_is_replaced(service, name):
    url, hasty = service.second_gateway(step_deadline_s=5)
    session = Native(service.http, name, url, seed=5, options={"length": 2})
    first, [hung] = roll(session), containers(name)
    refused(session.step({"trick": "hang"}), 504, "environment_timeout")
    assert [first, roll(session)] == rolls_of(5, 2)
    assert hung not in containers(name)
    kill([hasty])


def test_a_random_episode_is_lost_with_its_container(service, image):
    with hosted(service.http, image=image, variables={"DICE": "random"}) as name:
        session = Native(service.http, name)
        roll(session)
        docker("kill", *containers(name))
        refused(session.step(), 409, "episode_lost")
        assert episode_of(session)["status"] == "lost"
    eventually(lambda: not containers(name))


def test_a_new_launcher_removes_the_orphans_of_the_last_and_nothing_else(service, name, image):
    stranger = docker("create", "--label", "envhost.launcher=another-service", image).strip()
    session = Native(service.http, name, seed=3)
    first, [orphan] = roll(session), containers(name)
    service.kill(LAUNCHER)
    assert [first, roll(session)] == rolls_of(3, 2)
    assert orphan not in containers(name)
    docker("rm", stranger)
    session.close()


def test_an_image_that_cannot_run_is_refused_with_its_own_words(service, image):
    crashing = service.http.put("/v1/foreign/broken", json={"image": image, "variables": {"DICE": "loaded"}})
    assert "KeyError: 'loaded'" in refused(crashing, 422, "invalid")
    absent = service.http.put("/v1/foreign/broken", json={"image": f"127.0.0.1:{free_port()}/absent"})
    assert "cannot get the image" in refused(absent, 422, "invalid")
    assert "broken" not in [each["name"] for each in ok(service.http.get("/v1/envs"))["envs"]]
    eventually(lambda: not containers("broken"))


def test_stopping_the_service_leaves_no_container(service, name):
    Native(service.http, name)
    service.stop()
    assert not containers(name)


def test_compose_needs_its_launcher_profile_for_images(image):
    engine = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
    with Compose(ENVHOST_DOCKER_SOCKET=engine, ENVHOST_LAUNCHER_LINGER_S="5", ENVHOST_REPLICAS=",") as compose:
        compose.up("--no-deps", "redis", "postgres", "gateway")
        without = compose.http.put("/v1/foreign/composed", json={"image": image})
        assert "--profile launcher" in refused(without, 422, "invalid")
        compose("--profile=launcher", "up", "--detach", "--no-deps", "launcher")
        eventually(lambda: compose.http.put("/v1/foreign/composed", json={"image": image}).is_success)
        session = Native(compose.http, "composed", seed=4)
        assert [roll(session), roll(session)] == rolls_of(4, 2)
        session.close()
        eventually(lambda: not containers("composed"))
