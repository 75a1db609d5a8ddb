"""OpenEnv's own clients and validator, against a real service."""

import json

import pytest

from envhost.discovery import installed
from harness.calls import Native, new_id, ok, refused
from harness.service import MOODY, Service, eventually
from harness.tools import OPENENV, outside_data

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("release", "env"), [*(("0.10.0", env) for env in installed()), ("0.3.0", "configdebug")])
def test_the_validator_passes(full_service, their_client, release, env):
    words = ["validate", "--url", f"{full_service.url}/envs/{env}", "--timeout", "60", "--json"]
    status, printed, complaints = their_client(release).command(words=words)
    assert status == 0, printed + complaints
    report = json.loads(printed)
    assert (report["passed"], report["mode"]) == (True, "simulation")


@pytest.mark.parametrize("release", OPENENV)
def test_an_episode_with_a_refused_action(full_service, their_client, release):
    client = their_client(release)
    client.connect(url=f"{full_service.url}/envs/moody")
    session_id = client.reset(goal=3, episode_id="mine")["observation"]["metadata"]["session_id"]
    with pytest.raises(RuntimeError, match="thirteen is unlucky"):
        client.step(add=13)
    assert [(each["reward"], each["done"]) for each in (client.step(add=2), client.step())] == [(2, False), (1, True)]
    assert client.state() == {"episode_id": "mine", "step_count": 2, "total": 3, "nested": {"seen": [3]}}
    client.close()
    eventually(lambda: Native.of(full_service.http, session_id).latest().status_code == 404)


def test_a_key_as_the_urls_password_or_a_header(tmp_path, their_client):
    with Service(tmp_path, [MOODY], access="keys") as service:
        key = service.command("keys", "create", check=True).stdout.strip()
        url = f"{service.url}/envs/moody"
        ways = [(release, {"url": url.replace("//", f"//user:{key}@")}) for release in OPENENV]
        for release, arguments in (*ways, ("0.10.0", {"url": url, "headers": {"Authorization": f"Bearer {key}"}})):
            client = their_client(release)
            client.connect(**arguments)
            client.reset(goal=1)
            assert client.step()["done"]
            client.close()
        with pytest.raises(RuntimeError, match="401"):
            their_client().connect(url=url)
        assert key not in service.log


def drop(client):
    client.drop()


def time_out(client):
    with pytest.raises(RuntimeError, match="Timeout"):
        client.step_within(seconds=2, action={"do": "hang"})


def block_the_loop(client):
    client.block(seconds=4)


@pytest.mark.parametrize("mishap", [drop, time_out, block_the_loop])
def test_a_session_url_stays_in_its_episode(full_service, their_client, mishap):
    client, url = their_client(), f"{full_service.url}/envs/moody/sessions/{new_id()}"
    client.connect(url=url, message_timeout_s=8, websocket_ping_interval_s=1, websocket_ping_timeout_s=2)
    first = client.reset()["metadata"]
    client.step(add=7)
    mishap(client)
    after = client.step(add=1)
    assert (after["observation"]["total"], after["metadata"]["episode_id"]) == (8, first["episode_id"])
    client.close()


@pytest.mark.parametrize("mishap", [drop, time_out])
def test_a_plain_url_says_how_to_resume(full_service, their_client, mishap):
    client, url = their_client(), f"{full_service.url}/envs/moody"
    client.connect(url=url, message_timeout_s=8)
    session_id = client.reset()["metadata"]["session_id"]
    client.step(add=7)
    mishap(client)
    with pytest.raises(RuntimeError, match="/envs/moody/sessions/ID"):
        client.step(add=1)
    client.close()
    client.connect(url=f"{url}/sessions/{session_id}")
    assert client.step(add=1)["observation"]["total"] == 8
    client.close()


def test_a_real_compose_file_is_repaired_through_kill_9_of_everything(tmp_path, their_client):
    original = outside_data("configs", "compose", "valid", "django.yaml").read_text()
    with Service(tmp_path, ["configdebug"]) as service:
        client = their_client()
        client.connect(url=f"{service.url}/envs/configdebug/sessions/headline")
        first = client.reset(file_type="compose", config=original, seed=1)
        assert not client.step(fixed_config=first["observation"]["broken_config"])["done"]
        service.kill_everything()
        service.start()
        last = client.step(fixed_config=original)
        client.close()
        assert (last["done"], last["metadata"]["score"], last["metadata"]["step"]) == (True, 0.99, 2)
        episode = ok(service.http.get(f"/v1/episodes/{first['metadata']['episode_id']}"))
        assert (episode["status"], episode["score"], len(episode["steps"])) == ("finished", 0.99, 3)
        refused(Native.of(service.http, "headline").step({"fixed_config": ""}), 409, "episode_over")
