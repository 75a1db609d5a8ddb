"""The client says why it is waiting, once, where a user sees it."""

import asyncio
import logging
import subprocess
import sys

import pytest

from envhost import AsyncClient, Client, EnvhostError
from envhost.client.retry import RetryPolicy
from harness.calls import new_id, ok
from harness.service import COUNTER, Service, eventually, free_port
from tests.support.keys import with_admin

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with with_admin(Service(tmp_path_factory.mktemp("waiting"), [COUNTER], access="keys")) as service:
        yield service


@pytest.fixture
def full_key(keyed):
    """A key whose whole quota a trainer that died has left open."""
    key = ok(keyed.http.post("/v1/keys", json={"name": new_id(), "max_sessions": 2}), 201)["key"]
    with Client(keyed.url, key) as client:
        client.create("counter", labels={"run": "dead"}).fork()
    return key


def warnings(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]


async def test_many_sessions_of_many_clients_warn_once_over_all_their_retries(keyed, full_key, caplog):
    clients = [AsyncClient(keyed.url, full_key, deadline=3) for _ in range(4)]
    results = await asyncio.gather(*(each.batch([each.create("counter") for _ in range(50)]) for each in clients))
    results.append(await clients[0].batch([clients[0].create("counter")]))
    await asyncio.gather(*(each.close() for each in clients))
    assert {error.code for each in results for error in each} == {"over_quota"}
    [warning] = warnings(caplog)
    assert "may have 2 live sessions" in warning and "envhost sessions close" in warning
    assert keyed.url in warning and full_key not in warning


def test_an_outage_gets_one_warning(caplog):
    with Client(f"http://127.0.0.1:{free_port()}", deadline=3) as client, pytest.raises(EnvhostError):
        client.envs()
    [warning] = warnings(caplog)
    assert "is `envhost up` running?" in warning


async def test_a_last_try_that_the_deadline_cuts_short_does_not_hide_the_cause(monkeypatch):
    async def attempt():
        if failures:
            raise failures.pop()
        await asyncio.Event().wait()

    monkeypatch.setattr("envhost.client.retry.MIN_TRY_S", 0.01)
    failures = [EnvhostError("unavailable", "the model 'judge' answered 429")]
    with pytest.raises(EnvhostError, match=r"gave up on a step .*: the model 'judge' answered 429"):
        await RetryPolicy("http://127.0.0.1", timeout=60, deadline=0.1).repeat("a step", attempt)


def test_a_dropped_socket_is_not_worth_a_warning(client, proxy, caplog, monkeypatch):
    monkeypatch.setattr("envhost.client.retry.WARN_AFTER_S", 30)  # However slow the machine is.
    session = client.create("counter")
    proxy.faults.append("drop_reply")
    session.step({})
    assert (proxy.messages[-1]["ops"], warnings(caplog)) == (proxy.messages[-2]["ops"], [])


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import envhost; envhost.Client().create('counter')"],
        ["-m", "envhost_cli", "eval", "counter", "--policy=random", "--episodes=2", "--max-steps=2"],
    ],
    ids=["script", "eval"],
)
def test_a_relaunch_says_what_to_do_and_goes_on_once_that_is_done(keyed, full_key, tmp_path, arguments):
    variables, said = keyed.variables | {"ENVHOST_API_KEY": full_key}, tmp_path / "stderr"
    with (
        said.open("w") as stderr,
        subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, env=variables, stderr=stderr) as relaunch,
    ):
        try:
            eventually(lambda: "envhost sessions close --label" in said.read_text())
            keyed.command("sessions", "close", "--label", "run=dead", env=variables, check=True)
            assert relaunch.wait(90) == 0
        finally:
            relaunch.kill()
    assert said.read_text().count("may have 2 live sessions") == 1
