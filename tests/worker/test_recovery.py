"""What is left after `kill -9`, and after the database has been away."""

import random
import time

import psutil
import pytest

from envhost_store.journal import layout
from harness.calls import new_id, ok, refused
from harness.service import eventually, is_gone, kill
from tests.archive.playing import archived, ask_for_grade, job_when, listed, read
from tests.support.postgres import Postgres
from tests.worker.grading_service import GRADED, GradingService, tries_at

pytestmark = pytest.mark.slow


def play_many(service, count, steps=3, **reset):
    """The ids of that many episodes, played to their end."""
    ids = [new_id() for _ in range(count)]
    create = {"op": "create", "env": "graded", "options": {"goal": steps}, **reset}
    rounds = [[{**create, "session_id": each} for each in ids]]
    rounds += [[{"op": "step", "session_id": each, "action": {"size": 2000}} for each in ids]] * steps
    for ops in rounds:
        results = ok(service.http.post("/v1/batch", json={"ops": ops}))["results"]
    assert all(each["done"] for each in results)
    return [each["episode_id"] for each in results]


def in_outbox(service):
    with service.redis() as redis:
        return sum(redis.zcard(layout.outbox_key(shard)) for shard in layout.SHARDS)


def runners(service):
    return eventually(lambda: service.processes("worker")[1:], 120, "a runner")


def assert_whole(service, episode_ids, steps):
    found = listed(service, full=True, limit=1000)
    assert sorted(each["episode_id"] for each in found) == sorted(episode_ids)
    for episode in found:
        assert [step["observation"]["total"] for step in episode["steps"]] == list(range(steps + 1))
    return found


def test_kills_at_random_moments_lose_no_episode_and_double_no_grade(tmp_path):
    rng, episodes, job_ids = random.Random(6), [], []
    with GradingService(tmp_path, [GRADED], job_lease_s=3, grade_runners=2) as service:
        for victim in rng.sample(["parent", "child", "both", "everything"], 4):
            job_when(service, ask_for_grade(service, last := play_many(service, 1)[0], "replay"))
            episodes += [last, *play_many(service, 12, graders=["slow"]), *play_many(service, 200)]
            job_ids += [ask_for_grade(service, each, "replay") for each in rng.sample(episodes, 4)]
            time.sleep(rng.uniform(0, 0.5))
            if victim == "everything":
                service.kill_everything()
                service.start()
            else:
                parent, children = service.processes("worker")[:1], runners(service)
                kill({"parent": parent, "child": children, "both": parent + children}[victim])
                eventually(lambda children=children: all(map(is_gone, children)), what="the end of every runner")
        archived(service, *episodes)
        eventually(lambda: not ok(service.http.get("/v1/jobs?status=queued&status=running"))["jobs"], 180)
        grades = [grade for episode in assert_whole(service, episodes, 3) for grade in episode["grades"]]
        assert len({(each["episode_id"], each["grader"]) for each in grades}) == len(grades)
        assert sorted(each["value"] for each in grades if each["grader"] == "slow") == [0] * 48
        assert {each["job_id"] for each in grades if each["value"] == 1} >= set(job_ids)
        assert in_outbox(service) == 0


def test_a_runner_that_wakes_after_its_lease_is_not_believed(tmp_path):
    with GradingService(tmp_path, [GRADED], job_lease_s=3, grade_runners=1) as service:
        session, gate = service.play_gated()
        job_id = ask_for_grade(service, session.episode_id, "gated")
        tries_at(gate, 1)
        [frozen] = runners(service)
        service.freeze([frozen])
        given_up = len(tries_at(gate, 1))
        service.second_worker(job_lease_s=300)
        second = psutil.Process(tries_at(gate, given_up + 1)[-1])
        service.freeze([second])
        gate.touch()
        frozen.resume()
        other = ask_for_grade(service, session.episode_id, "tally")  # Only the woken runner is free to take it.
        assert job_when(service, other)["value"] == 1
        assert read(service, session.episode_id)["grades"][0]["value"] is None
        second.resume()
        assert job_when(service, job_id)["details"]["process"] == second.pid


def test_steps_go_on_without_postgresql_and_two_workers_drain_the_outbox_when_it_returns(tmp_path):
    with Postgres() as postgres:
        url = postgres.new_database()
        postgres.stop()
        with GradingService(tmp_path, [GRADED], database_url=url) as service, service.redis() as redis:
            service.second_worker()
            before = redis.info("memory")["used_memory"]
            episodes = play_many(service, 100, 30) + play_many(service, 2, 30, graders=["tally"])
            assert in_outbox(service) == 102
            grown = redis.info("memory")["used_memory"] - before
            assert read(service, episodes[0])["status"] == "finished"
            assert "database failed" in refused(service.http.get("/v1/episodes"), 503, "unavailable")
            refused(
                service.http.post(f"/v1/episodes/{episodes[0]}/grades", json={"grader": "tally"}), 503, "unavailable"
            )
            postgres.start()
            archived(service, *episodes)
            eventually(lambda: redis.info("memory")["used_memory"] - before < grown / 3, what="less memory in Redis")
            assert_whole(service, episodes, 30)
            session, gate = service.play_gated()
            job_id = ask_for_grade(service, session.episode_id, "gated")
            tries_at(gate, 1)
            postgres.stop()
            gate.touch()
            refused(service.http.get(f"/v1/episodes/{episodes[0]}"), 503, "unavailable")
            postgres.start()
            assert job_when(service, job_id)["value"] == 0.5
            assert job_when(service, ask_for_grade(service, episodes[-1], "tally"))["value"] == 0


def test_an_expired_session_is_archived_as_abandoned_and_kept_as_long_as_the_setting_says(tmp_path):
    with GradingService(tmp_path, [GRADED]) as service:
        session = service.play(goal=9)
        service.second_gateway(session_idle_s=1)
        archived(service, session.episode_id)
        episode = read(service, session.episode_id)
        assert (episode["status"], episode["score"], episode["reason"]) == ("abandoned", None, "the session expired")
        assert len(episode["steps"]) == 2
        assert "ENVHOST_JUDGE_URL" in job_when(service, ask_for_grade(service, session.episode_id, "judge"))["reason"]
    with GradingService(tmp_path, [GRADED], retention_days=1e-6) as service:
        eventually(lambda: service.http.get(f"/v1/episodes/{session.episode_id}").status_code == 404)
        assert ok(service.http.get("/v1/jobs"))["jobs"] == []
