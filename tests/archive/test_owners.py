"""The routes as callers who are not admins see them, through a gateway in this process."""

import httpx
import pytest

from envhost import EnvhostError
from envhost_gateway.access.caller import Caller
from envhost_gateway.app import create_app
from envhost_gateway.gateway import Gateway
from envhost_gateway.settings import Settings
from harness.calls import new_id, ok, refused


class Spent(Caller):
    async def admit_grade(self, episode_id=None):
        raise EnvhostError("over_quota", "too many", 1)


@pytest.fixture
async def client_of(service):
    replicas = service.processes("gateway")[0].environ()["ENVHOST_REPLICAS"]
    gateway, callers = Gateway(Settings(data_dir=service.data_dir, replicas=replicas)), {}
    app = create_app(gateway)

    async def admit(path, headers, address):
        return callers[headers["caller"]]

    async def with_state(scope, receive, send):
        await app(scope | {"state": {"gateway": gateway}}, receive, send)

    def client_of(caller):
        callers[name := new_id()] = caller
        return httpx.AsyncClient(
            transport=httpx.ASGITransport(with_state), base_url="http://localhost/v1", headers={"caller": name}
        )

    gateway.access.admit = admit
    async with gateway.running():
        yield client_of


async def test_what_is_somebody_elses_is_not_found(client_of):
    owner, run = new_id(), f"/runs/{new_id()}"
    ann, bob, admin = client_of(Caller(owner, False)), client_of(Caller(new_id(), False)), client_of(Caller("a", True))
    live, ended = [ok(await ann.post("/sessions", json={"env": "moody"}), 201) for _ in range(2)]
    await ann.delete(f"/sessions/{ended['session_id']}")
    grades = f"/episodes/{ended['episode_id']}/grades"
    refused(await client_of(Spent(owner, False)).post(grades, json={"grader": "replay"}), 429, "over_quota")
    job = f"/jobs/{ok(await ann.post(grades, json={'grader': 'replay'}), 202)['job_id']}"
    ok(await client_of(Spent(owner, False)).post(grades, json={"grader": "replay"}), 202)
    ok(await ann.put(run, json={"kind": "eval", "env": "moody"}))
    episodes = [f"/episodes/{each['episode_id']}" for each in (live, ended)]
    for path in (*episodes, job, run, f"{run}?owner={owner}"):
        assert ok(await ann.get(path))["owner"] == ok(await admin.get(path))["owner"] == owner
        refused(await bob.get(path), 404, "not_found")
    posts = {f"{each}/fork": {} for each in episodes} | {grades: {"grader": "replay"}, f"{job}/retry": {}}
    for path, body in (posts | {f"{run}/points": {"points": []}}).items():
        refused(await bob.post(path, json=body), 404, "not_found")
    for name, count in (("episodes", 2), ("jobs", 1), ("runs", 1)):
        assert ok(await bob.get(f"/{name}"))[name] == []
        assert len(ok(await ann.get(f"/{name}"))[name]) == count
        assert owner in {each["owner"] for each in ok(await admin.get(f"/{name}"))[name]}
    refused(await bob.put(f"{run}?owner={owner}", json={"kind": "mine", "env": "moody"}), 404, "not_found")
    ok(await bob.put(run, json={"kind": "mine", "env": "moody"}))
    assert ok(await ann.get(run))["kind"] == "eval"
