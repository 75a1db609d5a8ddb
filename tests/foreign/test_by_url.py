"""Unmodified servers on OpenEnv 0.10.0, hosted by URL."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.calls import Native, ok, refused, socket
from harness.service import eventually, kill
from harness.tools import WITHOUT_GRADIO, openenv_bin
from tests.foreign.servers import entry_of, episode_of, grade, interleaved, roll, rolls_of

pytestmark = pytest.mark.slow


def test_the_command_adds_lists_and_removes(service, dice):
    added = service.command("envs", "add", "dice", "--url", f"http://me:secret@127.0.0.1:{dice.port}/seeded/")
    assert added.returncode == 0, added.stderr
    session = Native(service.http, "dice", seed=1)
    listed = service.command("envs", "list").stdout
    assert f"http://***@127.0.0.1:{dice.port}/seeded" in listed and "counter" in listed and "secret" not in listed
    assert service.command("envs", "remove", "dice").returncode == 0
    refused(session.step(), 409, "version_gone")
    refused(service.http.post("/v1/sessions", json={"env": "dice"}), 404, "not_found")
    ok(service.http.put("/v1/foreign/dice", json={"url": f"{dice.url}/seeded"}))
    assert [roll(session)] == rolls_of(1, 1)
    assert "secret" not in service.log


def test_an_episode_is_archived_graded_and_exported_with_no_number_made_up(service, host):
    name = host("seeded")
    session = Native(service.http, name, options={"length": 5})
    results = [ok(session.step({"add": 2, "trick": trick})) for trick in ("", "none", "nan", "huge", "true")]
    assert [each["reward"] for each in results] == [2.0, None, None, -1e12, 1.0]
    assert [results[-1][field] for field in ("done", "score", "success")] == [True, None, None]
    assert session.first["observation"]["given"]["seed"] == episode_of(session)["seed"] < 2**31
    refused(session.step(), 409, "episode_over")
    assert ok(service.http.get(f"/envs/{name}/sessions/{session.id}/state"))["total"] == 10
    assert grade(session)["value"] == 1
    episode = episode_of(session)
    assert (episode["status"], episode["score"], episode["steps"][5]["metadata"]) == ("finished", None, {"score": 10})
    for form in ("trajectories", "chat"):
        exported = service.command("export", "--env", name, "--format", form)
        assert json.loads(exported.stdout)["reward"] == 3 - 1e12, exported.stderr


def test_eight_interleaved_episodes_take_turns_on_a_server_that_allows_one_session(service, dice, host):
    name = host("single-seeded", deterministic=True)
    assert interleaved(service.http, name, 4) == [rolls_of(seed, 4) for seed in range(8)]
    eventually(lambda: dice.has_room("single-seeded"))


def test_turns_are_taken_across_gateways_and_one_replay_proves_nothing(service, dice, host, other):
    name = host("single-seeded")
    first = Native(service.http, name, seed=1)
    rolls = [roll(first)]
    second = Native(service.http, name, other, seed=2)
    assert ([roll(second)], [*rolls, roll(first)]) == (rolls_of(2, 1), rolls_of(1, 2))
    assert entry_of(service.http, name)["replays"] == "unknown"


def test_eight_episodes_queue_for_a_random_server_that_allows_one_session(service, host, other):
    name = host("single-shuffled")
    assert entry_of(service.http, name)["replays"] == "different"

    def play(number):
        session = Native(service.http, name, other if number % 2 else "", options={"length": 3})
        totals = [ok(session.step())["observation"]["total"] for _ in range(3)]
        return [total - session.first["observation"]["total"] for total in totals], episode_of(session)["status"]

    assert list(ThreadPoolExecutor(8).map(play, range(8))) == [([1, 2, 3], "finished")] * 8


def test_a_reset_does_not_wait_for_its_own_seat_and_its_repeat_costs_nothing(service, host):
    session = Native(service.http, host("single-shuffled"))
    first = ok(session.reset(request_id="again"))
    ok(session.step())
    assert ok(session.reset(request_id="again")) == first
    assert ok(session.step())["observation"]["total"] == first["observation"]["total"] + 2


def test_a_deterministic_episode_survives_a_killed_server_and_a_random_one_is_lost(service, dice, host):
    seeded, random = Native(service.http, host("seeded"), seed=3), Native(service.http, name := host("random"))
    rolls = [roll(seeded) for _ in range(3)]
    before = ok(random.step())
    dice.crash()
    assert [*rolls, roll(seeded), roll(seeded)] == rolls_of(3, 5)
    assert "differed at step 1, in its observation" in refused(random.step(), 409, "episode_lost")
    episode = episode_of(random)
    assert (episode["status"], episode["steps"][-1]["observation"]) == ("lost", before["observation"])
    assert entry_of(service.http, name)["replays"] == "different"
    assert grade(random)["value"] == 0
    ok(random.reset())
    assert ok(random.step())["step"] == 1


def test_a_field_that_is_ignored_may_differ_in_a_replay(service, dice, host):
    names = host("seeded"), host("seeded", ignore=["clock"])
    strict, lenient = (Native(service.http, name, seed=4, options={"clock": True}) for name in names)
    roll(strict), roll(lenient)
    dice.crash()
    assert "in its observation ('clock')" in refused(strict.step(), 409, "episode_lost")
    assert roll(lenient) == rolls_of(4, 2)[1]


@pytest.mark.parametrize(
    ("action", "status", "code", "cause"),
    [
        ({"add": "many"}, 422, "invalid", "action.add"),
        ({"trick": "forbidden"}, 422, "invalid", "validator"),
        ({"trick": "raise"}, 500, "environment_failed", "the table fell over"),
        ({"trick": "exit"}, 500, "environment_failed", "closed the socket twice"),
    ],
)
def test_a_refused_step_leaves_the_episode_as_it_was(service, dice, host, action, status, code, cause):
    session = Native(service.http, host("seeded"), seed=5)
    first = roll(session)
    assert cause in refused(session.step(action), status, code)
    assert [first, roll(session)] == rolls_of(5, 2)


def test_forks_go_on_by_replay_and_a_random_one_does_not_harm_its_parent(service, dice, host):
    parent = Native(service.http, host("seeded"), seed=6)
    roll(parent), roll(parent)
    expected = rolls_of(6, 3)
    assert [roll(fork) for fork in parent.forks(step=1, count=2)] == [expected[1]] * 2
    assert roll(parent) == expected[2]
    parent = Native(service.http, host("random"))
    roll(parent)
    refused(parent.forks()[0].step(), 409, "episode_lost")
    assert ok(parent.step())["step"] == 2


def test_two_gateways_in_turn_share_one_socket(service, host, other):
    """A random episode would be lost if either gateway replayed it."""
    here = Native(service.http, name := host("single-random"))
    there = here.through(other)
    turns = (there, here, here, there, there, here)
    assert [ok(session.step())["observation"]["total"] for session in turns] == [1, 2, 3, 4, 5, 6]
    assert ok(there.step(step=6)) == ok(here.latest())
    assert ok(service.http.get(f"{other}/envs/{name}/sessions/{here.id}/state"))["total"] == 6


def test_a_session_goes_on_when_the_gateway_that_owns_its_socket_is_killed(service, dice, host):
    url, owner = service.second_gateway()
    there = Native(service.http, host("single-seeded"), url, seed=7)
    here = there.through("")
    rolls = [roll(session) for session in (there, here, there, here)]
    kill([owner])
    assert [*rolls, roll(here), roll(here)] == rolls_of(7, 6)


def test_openenvs_own_clients_and_validator_work_through_the_gateway(service, host):
    base, tools = (f"{service.url}/envs/{host(path)}" for path in ("seeded", "tools"))
    program = f"""
import json
from openenv.cli._validation import validate_running_environment
from openenv.core import GenericEnvClient, MCPToolClient
with GenericEnvClient({base!r}).sync() as env:
    given = env.reset(seed=1, task_id=3, split="dev", length=1).observation["given"]
    last = env.step({{"add": 4}})
with MCPToolClient({tools!r}).sync() as env:
    env.reset()
    called = [env.list_tools()[0].name, env.call_tool("bump", by=2), env.call_tool("bump", by=3)]
valid = validate_running_environment({base!r})["passed"]
print(json.dumps([given, last.reward, last.done, last.metadata["score"], called, valid]))
"""
    ran = subprocess.run([openenv_bin() / "python", "-c", WITHOUT_GRADIO + program], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout) == [{"seed": 1, "task_id": 3, "split": "dev"}, 4, True, 4, ["bump", 2, 5], True]


def test_a_server_of_tools_lists_them_before_a_reset(service, host):
    with socket(service, f"/envs/{host('tools')}/ws") as opened:
        listed = opened.ask({"type": "step", "data": {"type": "list_tools"}})["data"]["observation"]["tools"]
        assert [tool["name"] for tool in listed] == ["bump"]
        opened.ask({"type": "reset"})
        called = opened.ask(
            {"type": "step", "data": {"type": "call_tool", "tool_name": "bump", "arguments": {"by": 2}}}
        )
        assert called["data"]["observation"]["result"]["data"] == 2


def test_episodes_and_the_registry_outlast_a_crash_of_everything(service, dice, host):
    session = Native(service.http, host("seeded"), seed=8)
    first = roll(session)
    service.kill_everything()
    service.start()
    assert [first, roll(session)] == rolls_of(8, 2)
