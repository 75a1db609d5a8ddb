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


def run(archive, job, version, value=1.0):
    """An attempt as a worker makes it, whose grader has that version. Without a value, it fails."""
    begun = archive.grades.begin(job.job_id, 60)
    if not archive.grades.take_version(begun, version):
        return
    if value is None:
        archive.grades.fail(begun, "refusal", "no judge")
    else:
        archive.grades.finish(begun, value, b"{}")


def stored(archive, header):
    found = archive.grades.of_episodes([header.episode_id])[header.episode_id]
    assert found[::-1] == archive.grades.page(None, (), None, 10)
    return [(each.version, each.status, each.value) for each in found]


@pytest.mark.parametrize("graders", [[], ["judge"]], ids=["asked for", "of a reset"])
def test_a_retry_after_a_grade_by_the_new_version_gives_that_grade(archive, graders):
    header = episode(graders=graders).header
    run(archive, old := archive.grades.request(header, "judge", "1"), "1", value=None)
    run(archive, new := archive.grades.request(header, "judge", "2"), "2", value=0.25)
    archive.grades.retry(old.job_id)
    run(archive, old, "2", value=0.75)
    assert stored(archive, header) == [("2", "done", 0.25)]
    assert archive.grades.get(old.job_id).job_id == new.job_id


def test_a_retry_that_leads_to_a_failed_job_tries_that_one_again(archive):
    header = episode().header
    old, new = (archive.grades.request(header, "judge", version) for version in "12")
    run(archive, new, "2", value=None)
    run(archive, old, "2")
    assert stored(archive, header) == [("2", "queued", None)]


def test_jobs_that_take_one_version_at_the_same_moment_become_one(archive):
    header = episode().header
    jobs = [archive.grades.request(header, "judge", version) for version in "1234"]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda job: run(archive, job, "5"), jobs))
    assert stored(archive, header) == [("5", "done", 1)]
    assert len({archive.grades.get(job.job_id).job_id for job in jobs}) == 1


def test_a_version_that_comes_back_is_not_answered_with_anothers_grade(archive):
    header = episode().header
    run(archive, archive.grades.request(header, "judge", "1"), "2", value=0.25)
    again = archive.grades.request(header, "judge", "1")
    assert archive.grades.request(header, "judge", "1") == again
    run(archive, again, "1", value=0.75)
    assert stored(archive, header) == [("2", "done", 0.25), ("1", "done", 0.75)]


def test_a_lost_attempt_cannot_change_the_version(archive, job_id):
    lost = archive.grades.begin(job_id, lease_s=0)
    archive.grades.due(10)
    assert not archive.grades.take_version(lost, "2")
    assert archive.grades.get(job_id).version == "1"
