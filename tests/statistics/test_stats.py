import json

import pytest

from envhost import Client
from harness.calls import new_id, ok, refused
from harness.service import eventually, http_client
from tests.archive.playing import archived, listed, read
from tests.support.groups import EPISODES, GROUPS, LOSE, WIN, play, play_known_run


def stats(service, **query):
    return ok(service.http.get("/v1/stats", params=query))


def wait_for_the_archive(service, label):
    archived(service, *(each["episode_id"] for each in listed(service, label=label) if each["status"] != "live"))


@pytest.fixture(scope="module")
def run(service):
    return play_known_run(service.http)


def test_known_groups_give_exactly_the_expected_figures(service, run):
    found = stats(service, label=run)
    assert (found["episodes"], found["played"], found["uncounted"]) == (EPISODES, 19, 0)
    assert (found["groups"], found["group_count"]) == (GROUPS, 8)
    assert found["endings"] == {"finished": 18, "truncated": 0, "forfeited": 1, "abandoned": 2, "lost": 0}
    assert found["success_rate"] == pytest.approx(10 / 19)
    assert found["mean_score"] == pytest.approx(10.2 / 19)
    assert found["mean_reward"] == pytest.approx(12.6 / 19)
    rows = [(row["task"], row["episodes"], row["played"], row["success_rate"]) for row in found["rows"]]
    assert rows == [("steep", 10, 8, 2 / 8), ("plain", 11, 11, 8 / 11)]
    assert {kind: sum(period["groups"][kind] for period in found["timeline"]) for kind in GROUPS} == GROUPS
    assert found["timeline"][0]["reward_components"] == pytest.approx({"pay": 10.6 / 16, "fine": -1 / 16})


def test_episodes_count_the_same_before_and_after_they_are_archived(service):
    with service.without_worker():
        run = play_known_run(service.http)
        before = stats(service, label=run, by="scenario", options=True)
    wait_for_the_archive(service, run)
    assert before["groups"] == GROUPS
    assert stats(service, label=run, by="scenario", options=True) == before


def test_scenarios_come_hardest_or_easiest_first(service, run):
    hardest = stats(service, label=run, by="scenario")
    assert [row["success_rate"] for row in hardest["rows"]] == [0, 0, 0, 0.5, 0.5, 1, 1, 1, 1]
    assert [(row["task"], row["seed"]) for row in hardest["rows"][:3]] == [("steep", 2), ("plain", 3), ("steep", 1)]
    easiest = stats(service, label=run, by="scenario", order="easiest", limit=2)
    assert ([row["success_rate"] for row in easiest["rows"]], easiest["row_count"]) == ([1, 1], 9)


def test_the_lists_filters_apply(service, run):
    assert stats(service, label=run, task="steep")["groups"] == {
        "all_failed": 2,
        "mixed": 1,
        "all_solved": 0,
        "no_spread": 1,
    }
    assert stats(service, label=run, split="test")["episodes"] == 2
    assert stats(service, label=run, q="LOSE")["episodes"] == 8
    [row] = stats(service, label=run, by="scenario", seed=3, task="plain", split="train", order="easiest", limit=1)[
        "rows"
    ]
    assert len(listed(service, label=run, group_of=row["episode_id"])) == 2
    assert stats(service, label=run, group_of=row["episode_id"])["groups"]["all_solved"] == 1
    nothing = stats(service, label="run=none")
    assert (nothing["episodes"], nothing["rows"], nothing["timeline"], nothing["mean_score"]) == (0, [], [], None)


@pytest.mark.parametrize(
    ("query", "words"),
    [({"by": "seed"}, "by:"), ({"run": "a"}, "'run'"), ({"options": True}, "by=scenario"), ({"q": "x" * 1001}, "q:")],
)
def test_a_wrong_parameter_is_named(service, query, words):
    assert words in refused(service.http.get("/v1/stats", params=query), 422, "invalid")


def test_the_command_prints_the_shares_and_exports_scenarios_that_can_be_played(service, run, tmp_path):
    printed = service.command("stats", "--label", run, check=True).stdout
    shares = "all failed 3 (37.5%), mixed 2 (25.0%), all solved 3 (37.5%), no spread in reward 4 (50.0%)"
    assert f"Groups: 8, of which {shares}." in printed
    assert printed.splitlines()[-2].split()[:4] == ["scripted", "steep", "10", "25.0%"]
    done = service.command("stats", "--label", run, "--out", tmp_path / "rows.jsonl", "--json", check=True)
    assert json.loads(done.stdout)["groups"] == GROUPS
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert len(rows) == 9
    with Client(service.url) as client:
        for row in rows:
            session = client.create(row["env"], **{name: row[name] for name in ("task", "split", "seed", "options")})
            group = listed(service, group_of=session.result.episode_id, label=run)
            assert row["episode_id"] in [each["episode_id"] for each in group]


def test_the_totals_of_a_large_episode_and_of_its_fork_have_every_step(service):
    """The parent's steps are stored as deltas, and the fork inherits them."""
    run = new_id()
    parent = play(service.http, *[{"pay": 2, "fine": 1, "ballast": 9000}] * 20, labels={"run": run})
    [fork] = parent.forks(step=15)
    fork_id = ok(fork.step(WIN))["episode_id"]
    assert read(service, parent.episode_id, rewards=True, last=0)["reward"] == 20
    ok(parent.step(LOSE))
    [period] = stats(service, label=f"run={run}")["timeline"]
    assert (period["mean_reward"], period["reward_components"]) == (18, {"pay": 35.5, "fine": -17.5})

    def rewards():
        return {each["episode_id"]: each["reward"] for each in listed(service, label=f"run={run}", rewards=True)}

    eventually(lambda: rewards() == {parent.episode_id: 20, fork_id: 16})
    assert stats(service, label=f"run={run}")["timeline"] == [period]


@pytest.mark.slow
def test_a_key_adds_up_only_its_own_episodes_and_a_visitor_none(service, run):
    key = ok(service.http.post("/v1/keys", json={"name": "agent"}), 201)["key"]
    theirs = listed(service, label=run)[0]["episode_id"]
    refused(service.http.get(f"{service.second_gateway(access='public')[0]}/v1/stats"), 403, "forbidden")
    with http_client(service.second_gateway(access="keys")[0]) as http:
        http.headers["Authorization"] = f"Bearer {key}"
        play(http, WIN)
        assert [ok(http.get(f"/v1/stats?{query}"))["episodes"] for query in ("", "q=win")] == [1, 1]
        refused(http.get("/v1/stats?owner=local"), 403, "forbidden")
        refused(http.get(f"/v1/episodes?group_of={theirs}"), 404, "not_found")
