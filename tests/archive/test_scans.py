import json

from envhost_store.archive.entries import Question, Selection, summary_of
from envhost_store.graders import scan_version
from harness.made import episode, store

RUN = Selection(labels=(("run", "a"),))
QUESTION = Question("Did it cheat?", scan_version("Did it cheat?", "wise"), "admin")


def ended(archive, count, run="a"):
    return [summary_of(each) for each in store(archive, *(episode(labels={"run": run}) for _ in range(count)))]


def answer(archive, summary, value):
    job = archive.grades.begin(archive.scans.request(summary, QUESTION).job_id, 60)
    if value is None:
        archive.grades.fail(job, "refusal", "no credit")
    else:
        archive.grades.finish(job, value, json.dumps({"reason": f"it is {value}"}).encode())


def test_a_scan_counts_the_selected_episodes_alone_and_no_failure_or_other_grade_is_in_its_mean(archive):
    episodes, [other] = ended(archive, 5), ended(archive, 1, "b")
    archive.scans.add([*episodes, other], QUESTION)
    for summary, value in zip([other, *episodes], (1, 1, 0.5, 0, None), strict=False):
        answer(archive, summary, value)
    [judged] = store(archive, episode(labels={"run": "a"}))
    archive.grades.finish(
        archive.grades.begin(archive.grades.request(judged.header, "judge", "1").job_id, 60), 1, b"{}"
    )
    [scan] = archive.scans.of(RUN, "wise")
    assert (scan.queued, scan.done, scan.failed, scan.above_half, scan.mean) == (1, 3, 1, 1, 0.5)
    assert (scan.rubric, scan.current, archive.scans.of(RUN, "wiser")[0].current) == ("Did it cheat?", True, False)
    assert archive.scans.of(Selection(owner="somebody else"), "wise") == []


def test_results_are_paged_highest_first_through_ties_with_the_failures_apart(archive):
    values = [0.1, 1, None, 0, 1, None, 1, 1e-07]
    for summary, value in zip(ended(archive, len(values)), values, strict=True):
        answer(archive, summary, value)

    def pages(failed, cursor=None):
        results, cursor = archive.scans.results(RUN, QUESTION.version, failed, cursor, 1)
        return results + (pages(failed, cursor) if cursor else [])

    assert [each.value for each in pages(False)] == [1, 1, 1, 0.1, 1e-07, 0]
    assert pages(False)[3].reason == "it is 0.1"
    assert [(each.value, each.reason) for each in pages(True)] == [(None, "no credit")] * 2


def test_other_grades_go_before_a_scans_and_its_jobs_count_against_whoever_asked(archive):
    archive.scans.add(ended(archive, 4), QUESTION)
    replay = archive.grades.request(episode().header, "replay", "1")
    due = [each.job_id for each in archive.grades.due(3)]
    assert (due[0], len(set(due))) == (replay.job_id, 3)
    assert [archive.keys.queued_grades(owner) for owner in ("local", "admin")] == [1, 4]


def test_stopping_deletes_only_what_has_not_begun(archive):
    first, second, third = episodes = ended(archive, 3)
    archive.scans.add(episodes, QUESTION)
    assert archive.scans.job_ids(RUN, QUESTION.version, "queued", "somebody else") == []
    queued = archive.scans.job_ids(RUN, QUESTION.version, "queued", "admin")
    answer(archive, first, 1)
    archive.grades.begin(archive.scans.request(second, QUESTION).job_id, 60)
    assert archive.scans.withdraw(queued) == 1
    assert archive.scans.unasked(episodes, QUESTION.version) == [third]


def test_the_wait_of_a_scans_jobs_is_not_that_of_the_queue(archive):
    archive.scans.add(ended(archive, 2), QUESTION)
    count = archive.count_jobs(60)["grades"]
    assert (count.queued, count.waited_s) == (2, 0)
    archive.grades.request(episode().header, "replay", "1")
    assert archive.count_jobs(60)["grades"].waited_s > 0
