import pytest

from envhost import EnvhostError
from harness.service import eventually


def finish(session):
    return session.step({"add": 1000}).episode_id


def test_episodes_are_listed_across_pages(client):
    labels = {"listed": "a=b & c"}
    with client.batch() as batch:
        created = [batch.create("moody", labels=labels) for _ in range(130)]
    with client.batch() as batch:
        stepped = [batch.step(future.result(), {"add": 1000}) for future in created]
    wanted = sorted(future.result().episode_id for future in stepped)
    eventually(lambda: sorted(each.episode_id for each in client.episodes(env="moody", labels=labels)) == wanted)
    assert list(client.episodes(status="abandoned", labels=labels)) == []
    with pytest.raises(TypeError, match="no filter 'tsak'"):
        list(client.episodes(tsak="add"))


def test_a_grade_is_waited_for_or_fetched_later(client):
    episode_id = finish(client.create("moody"))
    assert client.grade(episode_id, "replay") is None
    with pytest.raises(TimeoutError, match="fetch it later"):
        client.wait_for_grade(episode_id, "replay", timeout=0.1)
    job_id = client.request_grade(episode_id, "replay")
    assert client.request_grade(episode_id, "replay") == job_id
    grade = client.wait_for_grade(episode_id, "replay", timeout=120)
    assert (grade.status, grade.value) == ("done", 1.0)
    assert client.grade(episode_id, "replay") == grade
    eventually(lambda: client.job(job_id).status == "done")


def test_a_grade_asked_for_at_the_reset_is_waited_for(client):
    episode_id = finish(client.create("moody", graders=["replay"]))
    assert client.wait_for_grade(episode_id, "replay", timeout=120).value == 1.0


def test_a_run_keeps_each_point_once(client):
    client.save_run("client-test", kind="train", env="moody", settings={"rate": 0.1})
    for _ in range(2):
        client.add_points("client-test", [{"step": step, "values": {"reward": step / 2}} for step in (1, 2)])
    client.save_run("client-test", kind="train", env="moody", status="done", summary={"best": 1.0})
    run = client.run("client-test")
    assert (run.status, run.summary) == ("done", {"best": 1.0})
    assert [(point.step, point.values) for point in run.points] == [(1, {"reward": 0.5}), (2, {"reward": 1.0})]
    assert "client-test" in [each.run_id for each in client.runs()]
    with pytest.raises(EnvhostError, match="not_found"):
        client.run("never-saved")
