"""Listing and closing sessions: the routes, the clients and the command."""

import concurrent.futures
import json
import shutil
import time

import pytest

from envhost import AsyncClient, Client, EnvhostError
from envhost_store.journal import layout
from harness.calls import Native, new_id, ok, refused
from harness.service import COUNTER, MOODY, Service, eventually
from harness.tools import ROOT
from tests.journal.servers import Servers
from tests.support.keys import with_admin


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with with_admin(Service(tmp_path_factory.mktemp("listing"), access="keys")) as service:
        service.local = service.second_gateway(access="local")[0]
        yield service


def listed(http, url="", **query):
    found = []
    while True:
        page = ok(http.get(f"{url}/v1/sessions", params=query))
        assert len(page["sessions"]) <= query.get("limit", 100)
        found += page["sessions"]
        if page["next_cursor"] is None:
            return found
        query["cursor"] = page["next_cursor"]


def ids(http, url="", **query):
    return sorted(each["session_id"] for each in listed(http, url, **query))


def closed(http, url="", **query):
    return ok(http.delete(f"{url}/v1/sessions", params=query, timeout=600))["closed"]


def create_many(http, count, **reset):
    ops = [{"op": "create", "env": "counter", **reset}] * count
    return sorted(each["session_id"] for each in ok(http.post("/v1/batch", json={"ops": ops}))["results"])


def test_a_key_lists_its_open_sessions_whether_their_episodes_are_live_ended_or_archived(service, agent):
    http = agent()
    Native(agent())
    Native(http).close()
    live, archived = Native(http, labels={"run": "a"}), Native(http, options={"goal": 1})
    [fork] = live.forks()
    ok(live.step())
    key = layout.episode_key(ok(archived.step())["episode_id"])
    with service.redis() as redis:
        eventually(lambda: not redis.exists(key))
    with service.without_worker():
        ended = Native(http, "counter", options={"goal": 1})
        ok(ended.step())
        found = {each["session_id"]: each for each in listed(http)}
        assert {name: (each["env"], each["status"], each["last_step"]) for name, each in found.items()} == {
            live.id: ("moody", "live", 1),
            fork.id: ("moody", "live", 0),
            archived.id: ("moody", "finished", 1),
            ended.id: ("counter", "finished", 1),
        }
        assert (found[live.id]["owner"], found[live.id]["labels"]) == (http.owner, {"run": "a"})
        assert closed(http, all=True) == 4
    assert ids(http) == []
    statuses = [ok(http.get(f"/v1/episodes/{each.first['episode_id']}"))["status"] for each in (live, archived, ended)]
    assert statuses == ["abandoned", "finished", "finished"]
    refused(live.step(), 404, "not_found")


def test_filters_apply_together_and_to_the_current_episode(agent):
    http = agent()
    both, one = Native(http, labels={"run": "a=b", "x": "1"}), Native(http, "counter", labels={"run": "a=b"})
    moved = Native(http, labels={"run": "a=b"})
    ok(moved.reset(labels={"run": "other"}))
    assert ids(http, label="run=a=b") == sorted([both.id, one.id])
    assert ids(http, label=["run=a=b", "x=1"]) == ids(http, label="run=a=b", env="moody") == [both.id]
    assert [closed(http, label="run=a=b", env="counter"), closed(http, label="run=a=b", all=True)] == [1, 1]
    assert (closed(http, label="run=a=b"), ids(http)) == (0, [moved.id])


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("", "all=true"),
        ("label=&env=", "all=true"),
        ("all=false", "all=true"),
        ("owner=OWNER", "all=true"),
        ("env=moody&lable=run=a", "lable"),
        ("env=moody&label=run", "NAME=VALUE"),
        ("all=perhaps", "all"),
    ],
)
def test_a_close_that_does_not_say_which_closes_nothing(agent, query, cause):
    http = agent()
    session = Native(http)
    assert cause in refused(http.delete(f"/v1/sessions?{query.replace('OWNER', http.owner)}"), 422, "invalid")
    assert ids(http) == [session.id]


@pytest.mark.parametrize("query", ["cursor=nonsense", "limit=0", "limit=1001", "label=run", "status=live"])
def test_a_bad_query_is_refused_by_name(service, query):
    assert query.partition("=")[0] in refused(service.http.get(f"/v1/sessions?{query}"), 422, "invalid")


def test_each_session_is_listed_once_while_others_are_used_and_closed(agent):
    http = agent()
    made, seen, query = create_many(http, 120), [], {"limit": 7}
    while query.get("cursor", "") is not None:
        page = ok(http.get("/v1/sessions", params=query))
        seen += [each["session_id"] for each in page["sessions"]]
        ok(Native.of(http, page["sessions"][0]["session_id"]).latest())
        Native.of(http, seen[-1]).close()
        query["cursor"] = page["next_cursor"]
    assert sorted(seen) == made


def test_sessions_that_are_stepping_are_closed_and_their_quota_is_free_at_once(service, agent):
    http = agent(max_sessions=40)
    made = create_many(http, 40)
    refused(http.post("/v1/sessions", json={"env": "counter"}), 429, "over_quota")
    with Client(service.url, http.key) as client, concurrent.futures.ThreadPoolExecutor(8) as threads:

        def play(session):
            with pytest.raises(EnvhostError, match="not_found"):
                while True:
                    session.step({})
                    time.sleep(0.02)

        sessions = [client.resume(each) for each in made[:8]]
        playing = threads.map(play, sessions)
        eventually(lambda: all(each.result.step for each in sessions))
        assert closed(http, env="counter") == 40
        list(playing)
        for each in sessions:
            assert len(client.episode(each.result.episode_id).steps) == each.result.step + 1
    assert len(create_many(http, 40)) == 40


def test_an_admin_sees_everybodys_and_closes_anothers_only_by_naming_the_owner(service, agent):
    admin, ann, bob, label = service.http, agent(), agent(), {"run": new_id()}
    query = {"label": f"run={label['run']}"}
    own, anns, bobs = (Native(http, labels=label) for http in (admin, ann, bob))
    assert ids(admin, **query) == sorted([own.id, anns.id, bobs.id])
    assert ids(admin, owner=ann.owner) == ids(ann, owner=ann.owner) == [anns.id]
    assert [closed(admin, **query), closed(admin, owner=ann.owner, **query)] == [1, 1]
    assert ids(admin, **query) == [bobs.id]


def test_an_admin_closes_one_session_of_anothers_or_hears_why_not(service, agent):
    admin, ann, bob = service.http, agent(), agent()
    anns = Native(ann)
    bobs, path = Native(bob, session_id=anns.id), f"/v1/sessions/{anns.id}"
    message = refused(admin.delete(path), 409, "conflict")
    assert ann.owner in message and bob.owner in message and "?owner=" in message
    assert "'ann'" in refused(admin.delete(path, params={"owner": "ann"}), 404, "not_found")
    own = Native(admin, session_id=anns.id)
    assert own.close().status_code == 204
    assert admin.delete(path, params={"owner": ok(admin.get("/v1/me"))["owner"]}).status_code == 204
    ok(anns.step())
    assert [admin.delete(path, params={"owner": ann.owner}).status_code for _ in range(2)] == [204, 204]
    refused(anns.step(), 404, "not_found")
    ok(bobs.step())
    bobs.close()
    assert admin.delete(path).status_code == 204


def test_another_key_learns_nothing_and_closes_nothing(agent):
    ann, stranger = agent(), agent()
    session = Native(ann)

    def answers(session_id, owner):
        replies = [
            stranger.delete(f"/v1/sessions/{session_id}"),
            stranger.delete(f"/v1/sessions/{session_id}", params={"owner": owner}),
            stranger.delete("/v1/sessions", params={"owner": owner, "all": True}),
            stranger.get("/v1/sessions", params={"owner": owner}),
            stranger.get("/v1/sessions", params={"cursor": f"{owner}/0"}),
        ]
        return [(each.status_code, each.text) for each in replies]

    real = answers(session.id, ann.owner)
    assert real == answers(new_id(), "0" * 12)
    assert [status for status, _ in real] == [204, 403, 403, 403, 200]
    assert (ids(stranger), closed(stranger, all=True), ids(ann)) == ([], 0, [session.id])


def test_in_local_mode(service, agent):
    keyed, session = Native(agent()), Native(service.http, url=service.local)
    assert ids(service.http, service.local, owner="local") == [session.id]
    assert {keyed.id, session.id} <= set(ids(service.http, service.local))
    assert closed(service.http, service.local, all=True) == 1
    assert session.close().status_code == 204
    ok(keyed.step())


def test_sessions_are_listed_and_closed_while_redis_is_at_its_memory_limit(service, agent):
    http = agent(max_sessions=30)
    made = create_many(http, 30)
    with service.redis() as redis:
        redis.config_set("maxmemory", 1)
        try:
            assert "memory limit" in refused(Native.of(http, made[0]).step(), 503, "unavailable")
            assert ids(http) == made
            assert service.http.delete(f"/v1/sessions/{made[0]}", params={"owner": http.owner}).status_code == 204
            assert (closed(http, all=True), ids(http)) == (29, [])
        finally:
            redis.config_set("maxmemory", 0)
    assert len(create_many(http, 30)) == 30


def test_the_blocking_client(service, agent):
    http = agent()
    many, kept, single = create_many(http, 1010, labels={"run": "dead"}), Native(http), Native(http)
    with Client(service.url, http.key) as client, Client(service.url, service.admin_key) as admin:
        assert sorted(each.session_id for each in client.sessions(labels={"run": "dead"})) == many
        with pytest.raises(EnvhostError, match="say which"):
            client.close_sessions(labels={})
        assert client.close_sessions(labels={"run": "dead"}) == 1010
        admin.close_session(single.id, owner=http.owner)
        [found] = admin.sessions(owner=http.owner)
        assert (found.session_id, found.status, found.last_step) == (kept.id, "live", 0)
        assert admin.close_sessions(owner=http.owner, all=True) == 1


async def test_the_asynchronous_client(service, agent):
    async with AsyncClient(service.url, agent().key) as client:
        first, second, _ = [await client.create(env) for env in ("counter", "counter", "moody")]
        await client.close_session(first.id)
        assert [each.session_id async for each in client.sessions(env="counter")] == [second.id]
        assert [await client.close_sessions(env="moody"), await client.close_sessions(all=True)] == [1, 1]


@pytest.mark.slow
def test_the_command(service, agent):
    def run(*arguments, key=None):
        return service.command("sessions", *arguments, env=service.variables | {"ENVHOST_API_KEY": key or http.key})

    http = agent()
    dead = Native(http, session_id="d" * 128, labels={"run": "dead", "note": "[red]\x9b"})
    other, last = Native(http), Native(http)
    heading, line = run("list", "--label", "run=dead").stdout.splitlines()
    assert heading.split()[:2] == ["session", "owner"]
    assert line.split()[:5] == [dead.id, http.owner, "moody", "live", "0"] and r"note=[red]\x9b" in line
    for wrong in ([], [other.id, "--all"], ["--label", "run"]):
        done = run("close", *wrong)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert run("close", "--label", "run=dead").stdout == "Closed 1 session.\n"
    assert http.owner in run("close", other.id, key=service.admin_key).stderr
    assert run("close", other.id, "--owner", http.owner, key=service.admin_key).returncode == 0
    assert [each["session_id"] for each in json.loads(run("list", "--json").stdout)["sessions"]] == [last.id]
    assert json.loads(run("close", "--all", "--json").stdout) == {"closed": 1}


def test_sessions_that_the_first_release_stored(tmp_path):
    saved = ROOT / "tests/stored/format-1"
    shutil.copytree(saved / "data", tmp_path / "data")
    with Service(tmp_path, [MOODY], access="keys", session_idle_s=1e9) as service, service.redis() as redis:
        http = service.http
        http.headers["Authorization"] = f"Bearer {json.loads((saved / 'expected.json').read_text())['key']}"
        stored = sorted(key.decode().rpartition("/")[2] for key in redis.keys("eh:*:s:*"))
        assert {"live", "ended"} < set(stored)
        assert ids(http) == stored
        assert (closed(http, all=True), redis.keys("eh:*:s:*")) == (len(stored), [])


@pytest.mark.slow
def test_on_a_cluster(tmp_path):
    with Servers(tmp_path, clustered=True) as cluster, Service(tmp_path, [COUNTER], journal_url=cluster.url) as service:
        http = service.http
        ended = create_many(http, 100, labels={"run": "a"}, options={"goal": 1})
        ok(http.post("/v1/batch", json={"ops": [{"op": "step", "session_id": each, "action": {}} for each in ended]}))
        live = create_many(http, 100, labels={"run": "b"})
        first = ok(http.get("/v1/sessions", params={"limit": 50}))
        for shard in layout.SHARDS:
            cluster.move_slot_of(layout.sessions_key(shard))
        rest = ids(http, cursor=first["next_cursor"], limit=30)
        assert sorted(rest + [each["session_id"] for each in first["sessions"]]) == sorted(ended + live)
        assert (closed(http, label="run=a"), ids(http)) == (100, live)


@pytest.mark.slow
def test_more_than_twice_the_sessions_that_one_request_scans(tmp_path):
    with Service(tmp_path, [COUNTER]) as service:
        http, made = service.http, []
        parents = [Native(http, "counter", session_id=layout.new_session_id("local", shard)) for shard in layout.SHARDS]
        for parent in parents * 3:
            made += [each.id for each in parent.forks(count=250, labels={"run": "dead"})]
        assert ids(http, limit=1000) == sorted(made + [each.id for each in parents])
        [rare] = parents[-1].forks(labels={"run": "rare"})
        assert ids(http, label="run=rare") == [rare.id]
        assert closed(http, label="run=dead") == 12_000
        assert ids(http) == sorted(each.id for each in [rare, *parents])


@pytest.mark.parametrize(("method", "query"), [("GET", {}), ("DELETE", {"all": True})])
def test_a_keys_name_in_place_of_its_id_is_refused_with_the_id(service, agent, method, query):
    http = agent()
    response = service.http.request(method, "/v1/sessions", params={"owner": http.name, **query})
    assert http.owner in refused(response, 404, "not_found")


def test_more_forks_than_the_whole_quota_are_told_that_waiting_will_not_help(agent):
    assert "8 at once can never fit" in refused(Native(agent(max_sessions=4)).fork(count=8), 429, "over_quota")
