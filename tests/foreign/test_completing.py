"""What an operator adds to an OpenEnv server: instructions, default options, a step limit and a score."""

import json

import pytest

from harness.calls import Native, ok, refused, socket
from tests.foreign.servers import described, entry_of, episode_of, grade, hosted

pytestmark = pytest.mark.slow
ENDING = ("done", "truncated", "score", "success")


def ending(result):
    return [result[field] for field in ENDING]


def test_the_commands_flags_complete_a_server(service, dice, tmp_path):
    (rules := tmp_path / "rules.txt").touch()
    urls = ["--url", f"{dice.url}/single-seeded", "--url", f"{dice.url}/seeded"]
    flags = ["--instructions", f"@{rules}", "--option", "start=7", "--max-steps", 2, "--score", -2, 6]
    assert "rules.txt is empty" in service.command("envs", "add", "flagged", *urls, *flags).stderr
    rules.write_bytes("Würfle.\r\nThen stop.\r\n".encode("utf-16"))
    added = service.command("envs", "add", "flagged", *urls, *flags)
    assert added.returncode == 0 and "no score" not in added.stderr, added.stderr
    about = described(service.http, "flagged")
    assert (about["instructions"], about["max_steps"]) == ("Würfle.\nThen stop.", 2)
    assert about["schemas"]["options"]["properties"]["start"]["default"] == 7
    played = {}
    for add in (0, 3):
        session = Native(service.http, "flagged")
        assert session.first["observation"]["total"] == 7
        played[add] = [ending(ok(session.step({"add": add}))) for _ in range(2)]
    assert played == {
        0: [[False, False, None, None], [True, True, 0.25, False]],
        3: [[False, False, None, None], [True, True, 1.0, True]],
    }
    refused(session.step(), 409, "episode_over")
    assert (grade(session)["value"], episode_of(session)["status"]) == (1, "truncated")
    exported = service.command("export", "--env", "flagged", "--min-score", 0.5)
    assert json.loads(exported.stdout)["episode_id"] == session.first["episode_id"], exported.stderr
    service.http.delete("/v1/foreign/flagged")


def test_the_file_completes_a_server_and_wins_over_its_flags(service, dice):
    body = {"url": f"{dice.url}/seeded", "max_steps": 50}
    assert ok(service.http.put("/v1/foreign/configured", json=body)) == ok(
        service.http.put("/v1/foreign/configured", json=body)
    )
    assert described(service.http, "configured")["instructions"] == "Add up to ten."
    session = Native(service.http, "configured", options={"clock": True})
    assert [session.first["observation"]["total"], ok(session.step({"add": 3}))["done"]] == [5, False]
    assert ending(ok(session.step())) == [True, True, 0.4, False]
    assert grade(session)["value"] == 1
    service.http.delete("/v1/foreign/configured")


@pytest.mark.parametrize(
    ("actions", "score", "success"),
    [
        ([{"add": 1}, {"trick": "none"}], 0.5, False),
        ([{"add": 5}, {"add": 5}], 1, True),
        ([{"trick": "huge"}, {"add": 1}], 0, False),
    ],
)
def test_a_score_is_the_summed_reward_within_its_range_also_in_a_fork(service, host, actions, score, success):
    parent = Native(service.http, host("seeded", score=[0, 2], max_steps=2), options={"length": 2})
    ok(parent.step(actions[0]))
    for session in (parent.forks()[0], parent):
        assert ending(ok(session.step(actions[1]))) == [True, False, score, success]


def test_a_resets_own_options_win_and_the_episode_records_all_that_were_sent(service, host):
    name = host("seeded", options={"start": 5, "length": 1, "task": "easy"})
    session = Native(service.http, name, seed=1, task="hard", options={"start": 9})
    assert session.first["observation"] | {"roll": 0} == {
        "total": 9,
        "roll": 0,
        "clock": 0,
        "given": {"seed": 1, "task": "hard", "task_id": "hard"},
    }
    assert episode_of(session)["options"] == {"start": 9, "length": 1}
    with socket(service, f"/envs/{name}/ws") as opened:
        first = opened.ask({"type": "reset"})["data"]["observation"]
    assert (first["total"], first["given"]["task"]) == (5, "easy")


def test_other_rules_are_another_version_and_other_instructions_are_not(service, host):
    changes = [{}, {"max_steps": 5}, {"max_steps": 6}, {"score": [0, 1]}, {"options": {"start": 1}}]
    versions = [entry_of(service.http, host("seeded", **change))["version"] for change in changes]
    assert len(set(versions)) == len(changes)
    assert entry_of(service.http, host("seeded", instructions="Roll."))["version"] == versions[0]


def test_urls_of_different_games_are_refused(service, dice):
    body = {"url": [f"{dice.url}/seeded", f"{dice.url}/tools"]}
    assert "URL 2 has another version" in refused(service.http.put("/v1/foreign/mixed", json=body), 422, "invalid")


def test_an_episode_moves_to_another_url_when_its_own_is_full(service, dice):
    with hosted(service.http, url=[f"{dice.url}/single-safe", f"{dice.url}/safe"]) as name:
        sessions = [Native(service.http, name, seed=seed) for seed in range(8)]
        assert [ok(each.step({"add": 0}))["done"] for each in sessions] == [True] + [False] * 7
        dice.crash()
        assert [ok(each.step({"add": seed}))["reward"] for seed, each in enumerate(sessions[1:], 1)] == [1] * 7


def test_the_tools_of_a_server_are_listed(service, host):
    [tool] = described(service.http, host("tools"))["tools"]
    assert (tool["function"]["name"], list(tool["function"]["parameters"]["properties"])) == ("bump", ["by"])


def test_a_servers_own_task_routes_are_passed_on(service, host):
    name, plain = host("deck"), host("seeded")

    def ask(route, **query):
        return service.http.post(f"/envs/{name}/{name}/{route}", json={"split": "dev", **query})

    assert [each["name"] for each in ok(service.http.get(f"/envs/{name}/{name}/splits"))] == ["train", "dev"]
    tasks = [{"jump": jump, "split": "dev"} for jump in range(3)]
    assert ok(ask("tasks")) == {"tasks": tasks, "env_name": name}
    assert ok(ask("num_tasks")) == {"num_tasks": 3}
    assert ok(ask("task", index=2)) == {"task": tasks[2]}
    assert ok(ask("task_range", start=1)) == {"tasks": tasks[1:]}
    assert "Invalid task index" in refused(ask("task", index=3), 400, "unreadable")
    assert "index" in refused(ask("task"), 422, "invalid")
    assert ok(service.http.post(f"/envs/{plain}/{plain}/num_tasks", json={"split": "test"})) == {"num_tasks": 0}
