import pytest

from envhost import Client
from harness.calls import ok, refused
from tests.archive.playing import archived, ask_for_grade, job_when, read
from tests.worker.grading_service import tries_at

BROKEN = {
    "raises": ("ZeroDivisionError", 3),
    "hangs": ("no answer in 0.2 s", 3),
    "killed": ("process ended", 3),
    "nan": ("nan, which is not a number from 0 to 1", 1),
    "infinite": ("inf, which is not a number from 0 to 1", 1),
    "too-high": ("1.5, which is not a number from 0 to 1", 1),
    "wordy": ("details are over the limit", 1),
}


@pytest.fixture(scope="module")
def with_broken_graders(graded):
    return graded.play(graders=list(BROKEN)).episode_id


@pytest.mark.parametrize("grader", BROKEN)
def test_a_broken_grader_leaves_a_reason_and_no_number(graded, with_broken_graders, grader):
    job = job_when(graded, ask_for_grade(graded, with_broken_graders, grader))
    reason, tries = BROKEN[grader]
    assert (job["status"], job["value"], job["version"], job["tries"]) == ("failed", None, "1", tries)
    assert reason in job["reason"]
    episode = read(graded, with_broken_graders)
    assert [each for each in episode["grades"] if each["grader"] == grader] == [job]
    assert episode["score"] == 1


def test_a_reset_asks_for_grades_and_none_runs_unasked(graded):
    unasked, right, wrong = graded.play(), graded.play(graders=["tally"]), graded.play({}, {}, graders=["tally"])
    with Client(graded.url) as client:
        grades = [client.wait_for_grade(each.episode_id, "tally", timeout=120) for each in (right, wrong)]
    assert [(each.status, each.value, each.reason) for each in grades] == [("done", 1, None), ("done", 0, None)]
    assert grades[1].details == {"total": 2, "goal": 2}
    assert ask_for_grade(graded, right.episode_id, "tally") == grades[0].job_id
    assert read(graded, unasked.episode_id)["grades"] == []


def test_steps_and_archiving_go_on_while_a_grader_is_blocked_and_its_grade_is_fetched_later(graded):
    session, gate = graded.play_gated(graders=["gated"])
    with Client(graded.url) as client:
        tries_at(gate, 1)
        with pytest.raises(TimeoutError, match="fetch it later"):
            client.wait_for_grade(session.episode_id, "gated", timeout=0.1)
    archived(graded, graded.play({}, {}, {}).episode_id)
    [running] = read(graded, session.episode_id)["grades"]
    assert running["status"] == "running"
    gate.touch()
    job_when(graded, running["job_id"])
    with Client(graded.url) as client:
        assert client.grade(session.episode_id, "gated").value == 0.5


def test_a_failed_job_is_listed_and_can_be_tried_again(graded):
    session, gate = graded.play_gated()
    gate.write_text("refuse")
    job_id = ask_for_grade(graded, session.episode_id, "gated")
    failed = job_when(graded, job_id)
    assert failed["reason"] == "the gate says no"
    assert ok(graded.http.get("/v1/jobs?status=failed&limit=1"))["jobs"] == [failed]
    gate.write_text("")
    ok(graded.http.post(f"/v1/jobs/{job_id}/retry"), 202)
    done = job_when(graded, job_id)
    assert (done["value"], done["reason"], done["tries"]) == (0.5, None, 2)
    assert ok(graded.http.post(f"/v1/jobs/{job_id}/retry"), 202) == done
    assert read(graded, session.episode_id)["grades"] == [done]


def test_replay_finds_the_first_step_that_differs(graded):
    steady, unsteady = graded.play({}, {"add": 4}), graded.play({}, {"do": "clock"}, {"do": "clock"})
    [fork] = steady.forks(step=1)
    fork_id = ok(fork.step({"add": 2}))["episode_id"]
    fork.close()
    job_ids = [ask_for_grade(graded, each, "replay") for each in (steady.episode_id, fork_id, unsteady.episode_id)]
    same, forked, differs = (job_when(graded, each) for each in job_ids)
    assert [(each["value"], each["details"]) for each in (same, forked)] == [(1, {"same": True, "steps": 2})] * 2
    assert (differs["value"], differs["details"]["step"], [*differs["details"]["differences"]]) == (0, 2, ["metadata"])


def test_a_request_that_cannot_be_met_is_refused(graded):
    path = f"/v1/episodes/{graded.play(goal=5).episode_id}/grades"
    assert "still live" in refused(graded.http.post(path, json={"grader": "replay"}), 409, "conflict")
    assert "choose from replay, judge" in refused(graded.http.post(path, json={"grader": "x"}), 422, "invalid")
    assert "grader" in refused(graded.http.post(path, json={}), 422, "invalid")


def test_each_graders_deadline_is_listed(graded):
    env = next(each for each in ok(graded.http.get("/v1/envs"))["envs"] if each["name"] == "graded")
    deadlines = {each["name"]: each["deadline_s"] for each in env["graders"]}
    assert (deadlines["replay"], deadlines["judge"], deadlines["hangs"]) == (300, 600, 0.2)
