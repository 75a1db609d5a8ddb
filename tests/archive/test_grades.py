from concurrent.futures import ThreadPoolExecutor

import pytest

from envhost_store.archive import grades
from harness.made import episode, store


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(grades, "_FIRST_PAUSE_S", 0)


@pytest.fixture
def job_id(archive):
    return archive.grades.request(episode().header, "replay", "1").job_id


def test_asking_again_gives_the_same_job_and_a_new_version_another(archive):
    header = episode().header
    with ThreadPoolExecutor(4) as threads:
        [first] = set(threads.map(lambda _: archive.grades.request(header, "judge", "1").job_id, range(4)))
    second = archive.grades.request(header, "judge", "2").job_id
    assert [each.job_id for each in archive.grades.of_episodes([header.episode_id])[header.episode_id]] == [
        first,
        second,
    ]


def test_a_request_that_comes_before_the_archive_is_the_resets_own_job(archive):
    ended = episode(graders=["replay"])
    job = archive.grades.request(ended.header, "replay", "1")
    store(archive, ended)
    assert [each.job_id for each in archive.grades.page(None, (), None, 10)] == [job.job_id]


def test_only_one_runner_begins_a_job(archive, job_id):
    with ThreadPoolExecutor(4) as threads:
        begun = list(threads.map(lambda _: archive.grades.begin(job_id, 60), range(4)))
    assert [each.tries for each in begun if each] == [1]
    assert archive.grades.due(10) == []


def test_a_result_left_by_an_earlier_try_is_never_taken(archive, job_id):
    lost = archive.grades.begin(job_id, lease_s=0)
    archive.grades.due(10)
    archive.grades.finish(lost, 0.1, b"{}")
    assert archive.grades.get(job_id).status == "queued"
    current = archive.grades.begin(job_id, 60)
    archive.grades.finish(lost, 0.1, b"{}")
    archive.grades.fail(lost, "refusal", "too late")
    assert not archive.grades.renew(lost, 60)
    assert archive.grades.get(job_id).status == "running"
    archive.grades.finish(current, 0.9, b'{"a":1}')
    archive.grades.finish(current, 0.2, b"{}")
    archive.grades.retry(job_id)
    grade = archive.grades.get(job_id)
    assert (grade.status, grade.value, grade.reason, bytes(grade.details)) == ("done", 0.9, None, b'{"a":1}')


def test_a_renewed_lease_holds(archive, job_id):
    assert archive.grades.renew(archive.grades.begin(job_id, lease_s=0), 60)
    archive.grades.due(10)
    assert archive.grades.get(job_id).status == "running"


@pytest.mark.parametrize(("setback", "tries"), [("refusal", 1), ("fault", 3), ("outage", 12)])
def test_tries_are_bounded_and_a_retry_gives_as_many_again(archive, job_id, setback, tries):
    for round_number in (1, 2):
        while job := archive.grades.begin(job_id, 60):
            archive.grades.fail(job, setback, "nul \x00")
        grade = archive.grades.get(job_id)
        assert (grade.status, grade.value, grade.reason) == ("failed", None, "nul \ufffd")
        assert grade.tries == round_number * tries
        archive.grades.retry(job_id)


def test_a_job_that_kills_its_worker_every_time_fails(archive, job_id):
    while archive.grades.begin(job_id, lease_s=0):
        archive.grades.due(10)
    grade = archive.grades.get(job_id)
    assert (grade.status, grade.value, grade.reason) == ("failed", None, "the worker was lost")


def test_jobs_are_paged_by_owner_and_status(archive):
    jobs = [archive.grades.request(episode(owner=owner).header, "replay", "1") for owner in "aabab"]
    archive.grades.begin(jobs[1].job_id, 60)
    [newest] = archive.grades.page("a", ["queued"], None, 1)
    assert [newest, *archive.grades.page("a", ["queued"], newest, 5)] == [jobs[3], jobs[0]]
