"""Gateways and the worker with their journal on a three-node Redis Cluster, and RQ on a plain Redis."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost_store.journal import layout
from harness.calls import Native, ok, refused
from harness.service import MOODY, Service, eventually
from tests.archive.playing import ask_for_grade, job_when, play, read
from tests.calls.chatty import CHATTY
from tests.gateway.test_model import Machine
from tests.journal.servers import Servers

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("cluster"), clustered=True) as running:
        yield running


@pytest.fixture(scope="module")
def service(cluster, tmp_path_factory):
    with Service(
        tmp_path_factory.mktemp("on-cluster"), [MOODY, CHATTY], journal_url=cluster.url, outage_patience_s=60
    ) as up:
        yield up


def one_in_each_shard(service):
    ids = [layout.new_session_id(layout.LOCAL_OWNER, shard) for shard in layout.SHARDS]
    return [Native(service.http, session_id=each) for each in ids]


def key_of(session):
    return layout.session_key(layout.session_name(layout.LOCAL_OWNER, session.id))


def test_two_gateways_behave_as_the_model(service):
    Machine(service, random.Random(3)).run(299)


def test_the_worker_archives_and_grades_episodes_of_every_shard(service, cluster):
    ids = [layout.new_session_id(layout.LOCAL_OWNER, shard) for shard in layout.SHARDS]
    sessions = [play(service, {"add": 1}, {"add": 2}, session_id=each) for each in ids]
    for session in sessions:
        key = layout.episode_key(session.episode_id)
        eventually(lambda key=key: not cluster.node_of(key).ask("EXISTS", key), what="an archived episode")
        assert [step["reward"] for step in read(service, session.episode_id)["steps"]] == [None, 1, 2]
        assert ok(session.step({"add": 1}, step=1)) == session.results[1]
    assert job_when(service, ask_for_grade(service, sessions[0].episode_id, "replay"))["value"] == 1
    with service.redis() as plain:
        assert plain.keys("eh:{*") == []


def test_steps_of_every_shard_record_their_calls(service, tmp_path):
    ids = [layout.new_session_id(layout.LOCAL_OWNER, shard) for shard in layout.SHARDS]
    sessions = [Native(service.http, "chatty", session_id=each) for each in ids]
    ops = [{"op": "step", "session_id": each, "action": {"tally": str(tmp_path / each)}} for each in ids]
    ok(service.http.post("/v1/batch", json={"ops": ops}))
    for session in sessions:
        assert read(service, session.first["episode_id"])["steps"][1]["calls"][0]["result"] == {"lines": 1}


def kill_each_node(cluster):
    for node in cluster.nodes:
        node.kill()
        node.start()


def move_each_shard(cluster):
    for shard in layout.SHARDS:
        cluster.move_slot_of(layout.sessions_key(shard))


@pytest.mark.parametrize("trouble", [kill_each_node, move_each_shard])
def test_unnumbered_steps_are_applied_once(service, cluster, trouble):
    """Only a commit's token can tell the gateway that a try which got no answer was stored."""
    steps = 0
    with ThreadPoolExecutor() as threads:
        sessions = one_in_each_shard(service)
        troubled = threads.submit(trouble, cluster)
        while not troubled.done() or not steps:
            if steps == 200:
                sessions, steps = one_in_each_shard(service), 0
            ops = [{"op": "step", "session_id": each.id, "action": {}} for each in sessions] * 20
            results = ok(service.http.post("/v1/batch", json={"ops": ops}))["results"]
            totals = [each.get("error") or each["observation"]["total"] for each in results]
            assert totals == [steps + 1 + number // 16 for number in range(320)]
            steps += 20
    troubled.result()
    assert {ok(each.latest())["step"] for each in sessions} == {steps}


def test_without_the_node_in_the_url_only_its_own_sessions_wait(service, cluster):
    cluster.wait_until_whole()
    url, _ = service.second_gateway(outage_patience_s=1)
    sessions, gone = [each.through(url) for each in one_in_each_shard(service)], cluster.nodes[0]
    on_it = [each for each in sessions if cluster.node_of(key_of(each)) is gone]
    others = [each for each in sessions if each not in on_it]
    gone.kill()
    try:
        refused(on_it[0].step(step=1), 503, "unavailable")
        assert {ok(each.step(step=1))["step"] for each in others} == {1}
        assert ok(service.http.get(f"{url}/health"), 503)["down"] == ["redis"]
    finally:
        gone.start()
    service.wait_until_healthy(url)
    assert {ok(each.step(step=1))["step"] for each in sessions} == {1}
