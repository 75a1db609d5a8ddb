"""The tracebacks of failed steps and resets."""

import pytest

from envhost import Client, wire
from envhost_gateway.episodes.failures import KEPT_PER_ENV
from harness.calls import Native, ok, refused
from tests.editing.author import AuthorsService, write_env
from tests.support.keys import client_with_new_key, with_admin

pytestmark = pytest.mark.slow

SECRET = "a-very-secret-value"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    write_env(folder := tmp_path_factory.mktemp("failures"), "pay")
    (folder / "envhost.toml").write_text('[envs.pay]\nsecrets = ["SEARCH"]')
    with with_admin(AuthorsService(folder, "--env=pay", "--only", extra={"SEARCH": SECRET}, access="keys")) as running:
        yield running


def test_only_an_admin_reads_a_traceback_and_it_has_no_secret(service):
    with client_with_new_key(service) as agent:
        session = Native(agent, "pay", seed=0)
        replies = [session.step({"do": "raise \x1b[2J"}), session.reset(seed=13)]
        for reply in replies:
            refused(reply, 500, "environment_failed")
        replies.append(agent.get(f"/v1/episodes/{session.first['episode_id']}"))
        assert not [each for each in replies if "pay_env.py" in each.text]
        refused(agent.get("/v1/failures"), 403, "forbidden")
    refused(Native(service.http, "pay", seed=0).step({"do": "raise elsewhere"}), 500, "environment_failed")

    with Client(service.url, service.admin_key) as client:
        reset, step = client.failures(session_id=session.id)
    assert (reset.step, reset.seed, reset.episode_id) == (0, 13, None)
    assert (step.step, step.episode_id) == (1, session.first["episode_id"])
    assert "1 // (13 - setup.seed)" in reset.traceback
    assert "in stumble" in step.traceback
    assert step.traceback.endswith("with [secret]\n")

    variables = service.variables | {"ENVHOST_API_KEY": service.admin_key}
    short, long = (
        service.command("failures", "--session", session.id, *flags, env=variables, check=True).stdout
        for flags in ([], ["--traceback"])
    )
    assert [line.partition(": ")[2].split(":")[0] for line in short.splitlines()] == [
        "pay failed in step",
        "pay failed in reset",
    ]
    assert "in stumble" in long
    assert "\x1b" not in long


def test_what_is_kept_is_bounded(service):
    session = Native(service.http, "pay", seed=0)
    session.steps(*({"do": f"raise {number}"} for number in range(KEPT_PER_ENV)))
    session.step({"do": "raise " + "x" * 100_000})
    assert ok(session.step())["step"] == 1
    failures = ok(service.http.get("/v1/failures", params={"limit": 1000}))["failures"]
    assert len(failures) == KEPT_PER_ENV
    assert "in stumble" in failures[0]["traceback"]
    assert len(failures[0]["traceback"]) <= wire.MAX_TRACEBACK_CHARS
