"""The Compose project after `envhost deploy compose` has added environments to it, one of them with a shell."""

import ipaddress
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost.discovery import load_environment
from envhost.server.audit import describe
from envhost.traces import read_calls
from harness.calls import ok, refused
from harness.service import eventually
from harness.tools import ROOT
from tests.deploy.compose import CONNECTS, NOTES, addresses, bash, copy_checkout, docker, oracle, played, submit
from tests.editing.author import write_env
from tests.evaluation.fake_model import FakeModel
from tests.manual.blocks import shell

pytestmark = pytest.mark.docker

SECRETS = {"SIM": "the-models-key", "SEARCH": "the-search-key"}
OWN_CONFIG = """
[models.echo]
url = "http://host.docker.internal:{port}/v1"
model = "any"
api_key_env = "SIM"
proxy = true

[envs.asker]
source = "./asker"
secrets = ["SEARCH"]
"""


@pytest.fixture(scope="module")
def model():
    """It listens on Docker's bridge."""
    [addressing] = json.loads(docker("network", "inspect", "bridge"))[0]["IPAM"]["Config"]
    bridge = addressing.get("Gateway") or str(ipaddress.ip_network(addressing["Subnet"])[1])
    with FakeModel(lambda request: request["messages"][0]["content"].upper(), host=bridge) as server:
        yield server


@pytest.fixture(scope="module")
def pay(tmp_path_factory):
    return write_env(tmp_path_factory.mktemp("outside"), "pay").parent


@pytest.fixture(scope="module")
def compose(compose, model, pay, tmp_path_factory):
    """The sandbox service is not running yet."""
    compose("create", "sandbox")  # This builds its image if that is missing, which the copy below could not.
    checkout = copy_checkout(tmp_path_factory.mktemp("checkout"))
    shutil.copytree(ROOT / "tests/deploy/asker", checkout / "asker")
    (checkout / "envhost.toml").write_text(OWN_CONFIG.format(port=model.server_port))
    shell(f"envhost deploy compose {pay} --network; envhost deploy compose {NOTES}", checkout)
    compose.move_to(checkout, DOCKER_BUILDKIT="0", **SECRETS)
    compose("build", "asker", "pay", "notes")
    compose.up("--no-deps", "asker", "pay", "notes", "gateway", "worker")
    return compose


@pytest.fixture(scope="module")
def with_sandbox(compose):
    compose.up("--no-deps", "sandbox")


def test_added_environments_get_a_model_their_secrets_and_only_the_network_they_ask_for(compose, client, model, pay):
    result = client.create("asker", graders=["replay"]).step({"text": "hello"})
    assert result.observation == {"reply": "SAY: HELLO"}
    assert client.wait_for_grade(result.episode_id, "replay", timeout=120).value == 1
    assert client.create("pay", seed=0).result.observation["word"] == "hello"
    assert client.env("pay").code_digest == describe(load_environment(str(pay))).code_digest
    assert [each["authorization"] for each in model.requests] == ["Bearer the-models-key"]
    server = [list(model.server_address)]
    assert compose.python("asker", CONNECTS, json.dumps(server)) == []
    gateway = [[each, 8000] for each in addresses(compose.containers("gateway")[0])]
    assert compose.python("pay", CONNECTS, json.dumps(server + gateway)) == server
    for name, granted in {"asker": ["SEARCH"], "pay": [], "gateway": ["SIM"], "worker": []}.items():
        variables = " ".join(compose.containers(name)[0]["Config"]["Env"])
        assert [each for each, value in SECRETS.items() if value in variables] == granted


def test_an_agent_reaches_the_model_through_the_proxy(compose, client):
    with client.create("pay") as session:
        asking = {"messages": [{"role": "user", "content": "hello"}]}
        answer = ok(compose.http.post(f"{session.openai_url('echo')}/chat/completions", json=asking))
        [call] = read_calls(client.episode(session.result.episode_id).traces)
    assert call.reply == answer["choices"][0]["message"] == {"role": "assistant", "content": "HELLO"}


def test_without_the_sandbox_service_a_shell_call_names_the_profile(compose):
    answer = compose.http.post("/v1/sessions", json={"env": "notes"})
    refused(answer, 503, "unavailable")
    assert "--profile sandbox" in answer.text


def test_the_sandbox_container_is_confined_and_its_commands_more_so(compose, with_sandbox, client, model):
    [container] = compose.containers("sandbox")
    settings = container["HostConfig"]
    assert docker("exec", container["Id"], "id", "-u").strip() == "10001"
    assert (settings["ReadonlyRootfs"], settings["CapDrop"], settings["Privileged"]) == (True, ["ALL"], False)
    assert settings["Memory"] and settings["PidsLimit"]
    assert not [each for each in container["Config"]["Env"] if re.search("PASSWORD|REDIS|DATABASE|SIM", each)]
    ports = {"redis": 6379, "postgres": 5432, "gateway": 8000, "notes": 7000}
    targets = [[each, port] for name, port in ports.items() for each in addresses(compose.containers(name)[0])]
    own = [[addresses(container)[0], 7100]]
    assert compose.python("sandbox", CONNECTS, json.dumps([*targets, model.server_address, *own])) == own
    with client.create("notes") as session:
        assert "Connection refused" in bash(session, ": </dev/tcp/127.0.0.1/7100")
        assert bash(session, "ls -d /blobs /data /app 2>/dev/null; env | grep ENVHOST; echo none") == "none"
        assert bash(session, "grep Seccomp: /proc/self/status").split() == ["Seccomp:", "2"]
        tools = "git init -q && git add . && tar -cJf a.tar.xz notes.txt && ps >/dev/null && jq -n 1+1"
        assert bash(session, tools) == "2"


def test_a_shell_episode_goes_on_when_its_container_is_killed_and_another_takes_over(compose, with_sandbox, client):
    [first], session = compose.containers("sandbox"), client.create("notes", graders=["replay"])
    bash(session, "export WORD=second; echo kept > /tmp/aside")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(bash, session, "echo $WORD >> notes.txt; sleep 3; cat /tmp/aside")
        eventually(lambda: running.done() or "sleep 3\n" in docker("top", first["Id"]))
        docker("rm", "--force", "--volumes", first["Id"])
        compose.up("--no-deps", "--scale=sandbox=2", "sandbox")
        assert running.result() == "kept"
    assert len(compose.containers("sandbox")) == 2
    assert submit(session).score == 1
    assert client.wait_for_grade(session.result.episode_id, "replay", timeout=120).value == 1


def down_and_up(compose, folder):
    compose("down")
    compose.up()


def back_up_wipe_and_restore(compose, folder):
    """With the commands that docs/guides/operating/backup.md gives."""
    manual = (ROOT / "docs/guides/operating/backup.md").read_text()
    back_up, restore = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    compose.shell(back_up, folder)
    compose("down", "--volumes", "--timeout=0")
    compose.shell(restore, folder)


@pytest.mark.parametrize("outage", [down_and_up, back_up_wipe_and_restore])
def test_a_session_its_files_and_the_archive_outlive(compose, with_sandbox, client, tmp_path, outage):
    expected, archived = oracle("cloudarena", "easy"), played(client, "aegis", graders=["replay"]).episode_id
    client.wait_for_grade(archived, "replay", timeout=120)
    session, notes = client.create("cloudarena", task="easy", seed=0), client.create("notes")
    session.step(expected.actions[0])
    bash(notes, "echo second >> notes.txt")
    outage(compose, tmp_path)
    assert [session.step(each).reward for each in expected.actions[1:]] == [e.reward for e in expected.outcomes[1:]]
    assert session.result.success
    assert submit(notes).score == 1
    assert client.grade(archived, "replay").value == 1
