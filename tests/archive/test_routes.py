import contextlib

import pytest

from envhost import Client
from envhost_store.archive import AsyncArchive
from envhost_store.archive.entries import Selection
from envhost_store.journal import Journal, layout
from envhost_store.queries import listing
from envhost_store.settings import StoreSettings
from harness.calls import Native, new_id, ok, outcome, refused
from tests.archive.playing import archived, listed, play, read


def ids(episodes):
    return [each["episode_id"] for each in episodes]


def test_an_episode_reads_the_same_live_and_archived(service):
    session = play(service, {"add": 2}, {"add": 3}, goal=99, task="more", seed=5, labels={"a": "é"})
    live = read(service, session.episode_id)
    assert (live["status"], live["task"], live["seed"], live["options"]) == ("live", "more", 5, {"goal": 99})
    assert [(each["step"], each["action"], each["reward"]) for each in live["steps"]] == [
        (0, None, None),
        (1, {"add": 2}, 2),
        (2, {"add": 3}, 3),
    ]
    assert [each["observation"] for each in live["steps"]] == [each["observation"] for each in session.results]
    ranges = [{"first": 1, "last": 1}, {"first": 1}, {"last": 0}, {"first": 9}, {"first": 2, "last": 0}]
    parts = [live["steps"][1:2], live["steps"][1:], live["steps"][:1], [], []]
    assert [read(service, session.episode_id, **each)["steps"] for each in ranges] == parts
    session.close()
    archived(service, session.episode_id)
    stored = read(service, session.episode_id)
    assert stored == live | {
        "status": "abandoned",
        "reason": "the session was closed",
        "updated_at": stored["updated_at"],
    }
    assert [read(service, session.episode_id, **each)["steps"] for each in ranges] == parts


def test_an_archived_step_is_repeated_and_forked_like_a_live_one(service):
    session = play(service, {"add": 1}, {"add": 2}, goal=7)

    def fork_and_go_on():
        [by_id] = ok(service.http.post(f"/v1/episodes/{session.episode_id}/fork", json={"step": 1}), 201)["sessions"]
        [by_session] = ok(session.fork(step=1), 201)["sessions"]
        assert read(service, by_id["episode_id"])["parent"] == {"episode_id": session.episode_id, "step": 1}
        forks = (by_id, by_session)
        return [(outcome(each), outcome(ok(Native.of(service.http, each["session_id"]).step()))) for each in forks]

    live = fork_and_go_on()
    last = ok(session.step({"add": 4}))
    archived(service, session.episode_id)
    assert fork_and_go_on() == live
    assert ok(session.step({"add": 1}, step=1)) == session.results[1]
    assert ok(session.step({"add": 4}, step=3)) == ok(session.latest()) == last
    refused(session.step({"add": 5}, step=1), 409, "conflict")


@pytest.mark.slow
def test_long_and_large_episodes_are_archived_whole(service):
    label = {"test": new_id()}
    long_one = Native(service.http, "counter", options={"goal": 1000}, labels=label)
    ok(service.http.post("/v1/batch", json={"ops": [{"op": "step", "session_id": long_one.id, "action": {}}] * 1000}))
    large = [play(service, *[{"extra": {"text": "x" * 1_500_000}}] * 2, labels=label) for _ in range(3)]
    archived(service, long_one.first["episode_id"], *(each.episode_id for each in large))
    assert (
        len(ok(service.http.get("/v1/episodes", params={"label": f"test={label['test']}", "full": 1}))["episodes"]) == 2
    )
    found = listed(service, label=f"test={label['test']}", full=True)
    assert [len(each["steps"][-1]["action"]["extra"]["text"]) for each in found[:3]] == [1_500_000] * 3
    assert [step["observation"]["count"] for step in found[3]["steps"]] == list(range(1001))


def test_a_list_merges_live_and_archived_episodes(service):
    run = new_id()
    sessions = [play(service, {}, goal=1 + number % 2, labels={"run": run, "n": f"{number}=:"}) for number in range(7)]
    archived(service, *(each.episode_id for each in sessions[::2]))
    newest_first = sorted((each.episode_id for each in sessions), reverse=True)
    ended = [each for each in newest_first if each in {session.episode_id for session in sessions[::2]}]
    label = f"run={run}"
    assert ids(listed(service, label=label, limit=2)) == ids(listed(service, label=f"run:{run}")) == newest_first
    assert ids(listed(service, label=label, env="", task="", status="", cursor="")) == newest_first
    assert ids(listed(service, label=label, limit=3, full=True)) == newest_first
    assert ids(listed(service, label=label, status="finished", env="moody", task="add")) == ended
    assert ids(listed(service, label=label, min_score=1)) == ended
    assert ids(listed(service, label=label, status="live")) == [each for each in newest_first if each not in ended]
    assert ids(listed(service, label=[label, "n=3=:"])) == [sessions[3].episode_id]
    assert listed(service, label=label, max_score=0.5) == listed(service, label=label, env="counter") == []
    [fork] = ok(sessions[1].fork(), 201)["sessions"]
    assert ids(listed(service, parent=sessions[1].episode_id)) == [fork["episode_id"]]
    assert ids(listed(service, label=label, forks=False)) == newest_first
    with Client(service.url) as client:
        assert [each.episode_id for each in client.episodes(labels={"run": run})] == [fork["episode_id"], *newest_first]


async def test_a_page_that_looks_at_too_many_live_episodes_ends_early_and_misses_none(service, monkeypatch):
    monkeypatch.setattr(listing, "_MAX_SCANNED", 3)
    run, settings = new_id(), StoreSettings(data_dir=service.data_dir)
    wanted = [play(service, {}, labels={"run": run}), play(service, goal=9, labels={"run": run})]
    for _ in range(8):
        play(service, goal=9)
    archived(service, wanted[0].episode_id)
    journal, found, cursor, pages = Journal(settings.journal), [], None, 0
    with contextlib.closing(AsyncArchive(settings.database)) as archive:
        while len(found) < 2:
            some, cursor, _ = await listing.Listing(journal, archive).page(Selection(labels=(("run", run),)), cursor, 2)
            found, pages = found + some, pages + 1
    await journal.connection.close()
    assert {each.episode_id for each in found} == {each.episode_id for each in wanted}
    assert pages >= 3


def test_an_episode_that_cannot_be_read_stays_in_redis_and_holds_up_no_other(service):
    session = play(service, goal=1)
    key, outbox = layout.episode_key(session.episode_id), layout.outbox_key(layout.episode_shard(session.episode_id))
    with service.redis() as redis:
        header = redis.lindex(key, 0)
        twin_id = session.episode_id[:12] + "0" * 20
        twin, missing = layout.episode_key(twin_id), session.episode_id[:12] + "1" * 20
        redis.rpush(twin, header.replace(b'"format":1', b'"format":10'), *redis.lrange(key, 1, -1) * 2)
        redis.zadd(outbox, {twin_id: 0, missing: 0})
        ok(session.step())
        archived(service, session.episode_id)
        assert redis.zscore(outbox, missing) is None
        assert (redis.zrem(outbox, twin_id), redis.delete(twin)) == (1, 1)
    assert f"episode {twin_id} cannot be archived" in service.log


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=1001", "status=over", "label=a", "label=a=%00", "cursor=x", "min_score=nan", "env=%00"]
)
def test_a_bad_filter_is_named(service, query):
    assert query.partition("=")[0] in refused(service.http.get(f"/v1/episodes?{query}"), 422, "invalid")


@pytest.mark.parametrize("name", ["0" * 32, "nonsense", "%00", "%ff"])
def test_an_unknown_id_is_not_found(service, name):
    refused(service.http.get(f"/v1/episodes/{name}"), 404, "not_found")
    refused(service.http.post(f"/v1/episodes/{name}/fork"), 404, "not_found")
    refused(service.http.post(f"/v1/episodes/{name}/grades", json={"grader": "replay"}), 404, "not_found")
    refused(service.http.get(f"/v1/jobs/{name}"), 404, "not_found")
    refused(service.http.post(f"/v1/jobs/{name}/retry"), 404, "not_found")


def test_a_run_is_recorded_through_the_client(service):
    run_id = f"my run {new_id()}"
    with Client(service.url) as client:
        client.save_run(run_id, kind="grpo", env="moody", settings={"k": 4})
        for _ in range(2):
            client.add_points(run_id, [{"step": 1, "values": {"kl": 0.5}}, {"step": 0, "values": {"kl": None}}])
        client.save_run(run_id, kind="grpo", env="moody", status="done", settings={"k": 4}, summary={"mean": 1})
        run = client.run(run_id)
        assert (run.status, run.settings, run.summary) == ("done", {"k": 4}, {"mean": 1})
        assert [(each.step, each.values) for each in run.points] == [(0, {"kl": None}), (1, {"kl": 0.5})]
        assert run_id in [each.run_id for each in client.runs()]


def test_a_bad_run_is_refused(service):
    path = f"/v1/runs/{new_id()}"
    refused(service.http.post(f"{path}/points", json={"points": []}), 404, "not_found")
    assert "settings" in refused(service.http.put(path, json={"kind": "a", "env": "b", "settings": 3}), 422, "invalid")
    assert "kind" in refused(service.http.put(path, json={"kind": "\0", "env": "b"}), 422, "invalid")
    refused(service.http.get(path), 404, "not_found")
    ok(service.http.put(path, json={"kind": "a", "env": "b"}))
    for point in ({"step": -1, "values": {}}, {"step": 2**63, "values": {}}, {"step": 0, "values": {"a": "b"}}):
        assert "points[0]" in refused(service.http.post(f"{path}/points", json={"points": [point]}), 422, "invalid")
