import contextlib
import json
import time

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from envhost_store.archive.archive import Archive
from envhost_store.settings import StoreSettings
from harness.calls import Native, new_id, ok, refused, socket
from harness.service import MOODY, Service, eventually
from tests.archive.playing import archived
from tests.support.keys import bearer, with_admin


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with with_admin(Service(tmp_path_factory.mktemp("keys"), [MOODY], access="keys")) as service:
        service.other = service.second_gateway()[0]
        yield service


def test_episodes_are_listed_by_seed_owner_and_version_both_live_and_archived(service, agent):
    ann, bob, label = agent(), agent(), new_id()
    sessions = [Native(http, seed=seed, labels={"test": label}) for http, seed in ((ann, 0), (ann, 3), (bob, 3))]
    ids, of_ann = [each.first["episode_id"] for each in sessions], {"owner": ann.owner}

    def found(http=service.http, **query):
        page = ok(http.get("/v1/episodes", params={"label": f"test={label}", **query}))
        return sorted(ids.index(each["episode_id"]) for each in page["episodes"])

    def check():
        assert [found(seed=seed) for seed in (0, 3, 4)] == [[0], [1, 2], []]
        assert [found(env_version=version) for version in ("1", "2")] == [[0, 1, 2], []]
        assert (found(**of_ann), found(ann, **of_ann), found(seed=3, **of_ann)) == ([0, 1], [0, 1], [1])
        assert (found(bob, seed=3), found(bob, owner=""), found(owner="nobody")) == ([2], [2], [])
        refused(bob.get("/v1/episodes", params=of_ann), 403, "forbidden")

    check()
    for session in sessions:
        session.close()
    archived(service, *ids)
    check()
    assert "seed" in refused(ann.get("/v1/episodes", params={"seed": 2**63}), 422, "invalid")


def every_route(service):
    paths = ok(service.http.get("/openapi.json"))["paths"]
    return [(method, path) for path, methods in paths.items() for method in methods]


def test_only_the_health_checks_need_no_key(service):
    routes = [
        *every_route(service),
        ("get", "/openapi.json"),
        ("post", "/envs/moody/reset"),
        ("post", "/envs/moody/mcp"),
    ]
    with httpx.Client(base_url=service.url, trust_env=False, timeout=60) as nobody:
        let_in = {path for method, path in routes if nobody.request(method, path).status_code != 401}
        assert let_in == {"/health", "/livez", "/readyz"}
        for header in ("Bearer x", f"Bearer eh_{'0' * 12}_{'0' * 48}", "Basic !", "Basic /w==", "Digest"):
            refused(nobody.get("/v1/envs", headers={"Authorization": header}), 401, "unauthenticated")
    with pytest.raises(InvalidStatus, match="401"), socket(service, "/v1/ws"):
        pass


def test_a_key_works_as_a_password_and_is_stored_and_logged_nowhere(service, agent):
    key = agent().key
    ok(httpx.post(f"{service.url.replace('//', f'//anyone:{key}@')}/envs/moody/reset", trust_env=False, timeout=60))
    files = [path for path in service.folder.rglob("*") if path.is_file()]
    assert len(files) > 3
    assert not [path for path in files if key[-48:].encode() in path.read_bytes()]
    assert key not in service.http.get("/v1/keys").text


def test_a_foreign_origin_is_forbidden_with_a_key_too(service):
    refused(service.http.get("/v1/envs", headers={"Origin": "https://evil.example"}), 403, "forbidden")
    ok(service.http.get("/v1/envs", headers={"Host": "envhost.example"}))


def test_no_key_reaches_anothers_episode(service, agent):
    owner, stranger = agent(), agent()
    live, ended = Native(owner), Native(owner, options={"goal": 1})
    ok(ended.step())
    job = ok(owner.post(f"/v1/episodes/{ended.first['episode_id']}/grades", json={"grader": "replay"}), 202)["job_id"]
    ok(owner.put("/v1/runs/mine", json={"kind": "eval", "env": "moody", "status": "running"}))
    for session in (live, ended):
        theirs, episode = Native.of(stranger, session.id), f"/v1/episodes/{session.first['episode_id']}"
        attempts = [theirs.step(), theirs.reset(), theirs.fork(), theirs.latest(), stranger.get(episode)]
        attempts += [stranger.post(f"{episode}/fork"), stranger.post(f"{episode}/grades", json={"grader": "replay"})]
        attempts += [stranger.post("/envs/moody/step", json={}, headers={"x-session-id": session.id})]
        attempts += [stranger.get(f"/envs/moody/sessions/{session.id}/state"), stranger.get("/v1/runs/mine")]
        attempts += [stranger.get(f"/v1/jobs/{job}"), stranger.post(f"/v1/jobs/{job}/retry")]
        assert [each.status_code for each in attempts] == [404] * len(attempts)
        with socket(
            service, f"/envs/moody/ws?session_id={session.id}", additional_headers=bearer(stranger.key)
        ) as opened:
            assert opened.ask({"type": "state"})["data"]["reason"] == "not_found"
        theirs.close()
        ok(service.http.get(episode))
    for listed in ("episodes", "jobs", "runs"):
        assert ok(stranger.get(f"/v1/{listed}"))[listed] == []
        assert ok(owner.get(f"/v1/{listed}"))[listed]
    assert Native(stranger, session_id=live.id).first["episode_id"] != live.first["episode_id"]
    assert ok(live.step())["episode_id"] == live.first["episode_id"]


def test_an_agent_cannot_manage_keys(agent):
    http = agent()
    for response in (http.get("/v1/keys"), http.post("/v1/keys", json={"name": "x"}), http.delete("/v1/keys/x")):
        refused(response, 403, "forbidden")


def test_a_revoked_key_stops_working_on_open_sockets(service, agent):
    http = agent()
    with socket(service, "/envs/moody/ws", additional_headers=bearer(http.key)) as opened:
        assert opened.ask({"type": "reset"})["type"] == "observation"
        service.command("keys", "revoke", http.name, check=True)
        eventually(lambda: http.get("/v1/envs").status_code == 401)
        assert "revoked" in opened.ask({"type": "step", "data": {}})["data"]["message"]
        with pytest.raises(ConnectionClosed):
            opened.recv(60)
    listed = json.loads(service.command("keys", "list", "--json").stdout)["keys"]
    assert [key["key_id"] for key in listed if key["revoked_at"]] == [http.owner]


def test_a_secret_that_has_been_replaced_stops_working(service, agent):
    http, archive = agent(), Archive(StoreSettings(data_dir=service.data_dir).database)
    ok(http.get("/v1/me"))
    with contextlib.closing(archive.database):
        secret = archive.keys.reissue(http.owner)
    eventually(lambda: http.get("/v1/me").status_code == 401)
    assert ok(http.get("/v1/me", headers=bearer(secret)))["owner"] == http.owner


def test_the_quota_on_sessions_holds_across_gateways(service, agent):
    http = agent(max_sessions=5)
    creates = {"ops": [{"op": "create", "env": "moody"}] * 4}
    results = [
        each for url in ("", service.other) for each in ok(http.post(f"{url}/v1/batch", json=creates))["results"]
    ]
    made = [Native.of(http, each["session_id"]) for each in results if "error" not in each]
    assert len(made) == 5
    response = made[0].fork()
    assert "5 live sessions" in refused(response, 429, "over_quota")
    assert int(response.headers["Retry-After"]) >= 1
    ok(made[0].reset())
    made[1].through(service.other).close()
    ok(made[0].fork(), 201)
    [listed] = [key for key in ok(service.http.get("/v1/keys"))["keys"] if key["key_id"] == http.owner]
    assert listed["usage"]["sessions"] == 5


def test_a_loop_of_http_episodes_does_not_fill_the_quota(agent):
    http = agent(max_sessions=1)
    for _ in range(3):
        ok(http.post("/envs/moody/reset", json={"goal": 1}))
        assert ok(http.post("/envs/moody/step", json={}))["done"]


def test_the_quota_on_steps_holds_across_gateways(service, agent):
    http = agent(max_steps_per_s=0.01)
    session = Native(http)
    ok(session.step())
    for way in (session, session.through(service.other)):
        response = way.step()
        refused(response, 429, "over_quota")
        assert response.headers["Retry-After"] == "100"
    assert ok(session.latest())["step"] == 1


def test_steps_within_the_quota_pass_and_no_more(agent):
    http = agent(max_steps_per_s=40)
    steps = [{"op": "step", "session_id": Native(http).id, "action": {}} for _ in range(10)] * 19
    began = time.monotonic()
    results = ok(http.post("/v1/batch", json={"ops": steps}))["results"]
    assert 40 <= sum("error" not in each for each in results) <= 40 * (1 + time.monotonic() - began)


def test_the_quota_on_queued_grades(service, agent):
    http = agent(max_queued_grades=1)
    sessions = [Native(http, options={"goal": 1}) for _ in range(2)]
    first, second = (f"/v1/episodes/{ok(session.step())['episode_id']}/grades" for session in sessions)
    with service.without_worker():
        ok(http.post(first, json={"grader": "replay"}), 202)
        refused(http.post(service.other + second, json={"grader": "replay"}), 429, "over_quota")
        refused(sessions[0].reset(graders=["replay"]), 429, "over_quota")
    eventually(lambda: http.post(second, json={"grader": "replay"}).status_code == 202)


def test_a_visitor_reaches_only_what_it_holds_the_id_of(service, agent):
    keyed = Native(agent())
    url, gateway = service.second_gateway(access="public", visitor_sessions=2)
    with httpx.Client(base_url=url, headers=service.http.headers, trust_env=False, timeout=60) as visitor:
        assert ok(visitor.get("/v1/me"))["admin"] is False
        session = Native(visitor)
        ok(session.step())
        ok(visitor.get(f"/v1/episodes/{session.first['episode_id']}"))
        refused(visitor.get(f"/v1/episodes/{keyed.first['episode_id']}"), 404, "not_found")
        refused(Native.of(visitor, keyed.id).step(), 404, "not_found")
        for route in ("episodes", "jobs", "runs", "keys"):
            refused(visitor.get(f"/v1/{route}"), 403, "forbidden")
        refused(session.fork(count=2), 429, "over_quota")
    gateway.kill()
