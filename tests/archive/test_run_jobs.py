import json

import pytest

from envhost import wire
from envhost_store.archive.entries import Run
from envhost_store.archive.run_jobs import MAX_LOSSES
from envhost_store.keys import KeyRequest, digest_of


@pytest.fixture
def jobs(archive):
    assert archive.run_jobs.add(
        Run("r", "me", "eval", "counter", "queued", wire.EMPTY, wire.EMPTY, 1, 1), "evaluations"
    )
    return archive.run_jobs


def run_of(archive):
    [run] = archive.runs.newest(2)
    return run.status, json.loads(bytes(run.summary)).get("reason")


def test_a_run_that_is_stopped_while_queued_never_begins(archive, jobs):
    assert archive.count_jobs(60)["evaluations"].queued == 1
    jobs.stop("r")
    assert (jobs.begin("r", 60), jobs.due(), run_of(archive)) == (None, {}, ("stopped", None))


def test_a_try_that_was_given_up_changes_nothing(archive, jobs):
    lost = jobs.begin("r", lease_s=-1)
    jobs.due()
    current = jobs.begin("r", 60)
    jobs.end(lost, "failed", "late")
    assert (jobs.renew(lost, 60, False), jobs.renew(current, 60, False)) == (None, "running")
    assert (jobs.begin("r", 60), run_of(archive)) == (None, ("running", None))
    assert archive.count_jobs(60)["evaluations"].running == 1


def test_a_run_that_keeps_losing_its_worker_fails_until_it_is_resumed(archive, jobs):
    for _ in range(MAX_LOSSES):
        assert jobs.begin("r", lease_s=-1)
        jobs.due()
    assert run_of(archive) == ("failed", f"its worker was lost {MAX_LOSSES} times in a row")
    assert archive.count_jobs(60)["evaluations"].failed == 1
    jobs.resume("r")
    assert (run_of(archive), list(jobs.due())) == (("queued", None), ["evaluations"])


def test_a_run_that_loses_its_worker_while_stopping_stays_stopped(archive, jobs):
    jobs.begin("r", lease_s=-1)
    jobs.stop("r")
    jobs.due()
    assert (jobs.get("r").status, run_of(archive)) == ("ended", ("stopped", None))


def test_a_runs_key_is_revoked_when_its_own_try_ends_in_any_way(archive):
    owner, jobs = archive.keys.create(KeyRequest(name="run r"))[0].key_id, archive.run_jobs
    jobs.add(Run("r", owner, "eval", "counter", "queued", wire.EMPTY, wire.EMPTY, 1, 1), "evaluations")

    def begin(lease_s):
        return jobs.begin("r", lease_s), digest_of(archive.keys.reissue(owner))

    lost, digest = begin(lease_s=-1)
    jobs.due()
    assert not archive.keys.usable(digest)
    current, digest = begin(lease_s=60)
    jobs.end(lost, "failed", "late")
    assert archive.keys.usable(digest)
    jobs.end(current, "stopped", None)
    assert not archive.keys.usable(digest)
    jobs.resume("r")
    _, digest = begin(lease_s=-1)
    jobs.stop("r")
    assert archive.keys.usable(digest)
    jobs.due()
    assert not archive.keys.usable(digest)
