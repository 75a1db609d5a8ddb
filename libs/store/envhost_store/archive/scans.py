"""Scans. A scan is a set of grading jobs that ask the judge one question about each episode that a filter selects.

A scan has no row of its own. Its jobs share a `version`, and each job stores the question and who asked it.
"""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Delete, Row, Select, Update, delete, func, select, tuple_, update

from envhost_store.archive.database import Database
from envhost_store.archive.entries import GradeJob, JobStatus, Question, Scan, ScanResult, Selection, Summary
from envhost_store.archive.filters import filtered, unindexed
from envhost_store.archive.grades import grade_of, new_job, queued_again
from envhost_store.archive.tables import EPISODES, GRADES
from envhost_store.graders import SCAN, scan_version
from envhost_store.queries import pagination

_MAX_LISTED = 100
_CHANGED_AT_ONCE = 1000
_JOB = GRADES.c


class Scans:
    def __init__(self, database: Database) -> None:
        self._database = database

    def unasked(self, episodes: Sequence[Summary], version: str) -> list[Summary]:
        """Return the given episodes that have no job in that scan."""
        among = _JOB.episode_id.in_([each.episode_id for each in episodes])
        rows = self._database.rows(select(_JOB.episode_id).where(among, _JOB.version == version))
        asked = {row.episode_id for row in rows}
        return [each for each in episodes if each.episode_id not in asked]

    def add(self, episodes: Sequence[Summary], question: Question) -> None:
        """Queue a job for each of these episodes that has none."""
        jobs = [_job_for(each, question) for each in episodes]
        jobs.sort(key=lambda job: job["job_id"])  # A fixed order prevents deadlocks.
        if jobs:
            with self._database.writing() as connection:
                connection.execute(self._database.insert(GRADES).on_conflict_do_nothing(), jobs)

    def request(self, episode: Summary, question: Question) -> GradeJob:
        """Return one episode's job, and queue it first if there is none."""
        job = _job_for(episode, question)
        with self._database.writing() as connection:
            connection.execute(self._database.insert(GRADES).on_conflict_do_nothing(), job)
            return grade_of(connection.execute(select(GRADES).where(_JOB.job_id == job["job_id"])).one())

    def of(self, selection: Selection, judge_model: str, version: str | None = None) -> list[Scan]:
        """Return the newest scans, or only the scan `version`, with counts over the selected episodes."""
        asked_at = func.max(_JOB.created_at).label("asked_at")
        columns = (
            *(_JOB.version, func.min(_JOB.rubric).label("rubric"), asked_at, func.avg(_JOB.value).label("mean")),
            *(func.count().filter(_JOB.status == each).label(each) for each in ("queued", "running", "done", "failed")),
            func.count().filter(_JOB.value > 0.5).label("above_half"),
        )
        query = _jobs(selection, version, *columns).group_by(_JOB.version).order_by(asked_at.desc()).limit(_MAX_LISTED)
        rows = self._database.rows(query)
        return [Scan(**row._asdict(), current=row.version == scan_version(row.rubric, judge_model)) for row in rows]

    def results(
        self, selection: Selection, version: str, failed: bool, cursor: str | None, limit: int
    ) -> tuple[list[ScanResult], str | None]:
        """Return a page of the grades, highest first, or of the failures, together with the next page's cursor."""
        about = (EPISODES.c[name] for name in ("episode_id", "env", "task", "seed", "score"))
        query = _jobs(selection, version, *about, _JOB.job_id, _JOB.value, _JOB.reason, _JOB.details)
        query, value = query.where(_JOB.status == ("failed" if failed else "done")), func.coalesce(_JOB.value, 0.0)
        if cursor:
            last_value, last_id = pagination.split(cursor)
            query = query.where(tuple_(value, _JOB.episode_id) < (last_value or 0.0, last_id))
        rows = self._database.rows(query.order_by(value.desc(), _JOB.episode_id.desc()).limit(limit + 1))
        results = [_result_of(row) for row in rows[:limit]]
        return results, pagination.join(results[-1].value or 0.0, results[-1].episode_id) if len(rows) > limit else None

    def job_ids(self, selection: Selection, version: str, status: JobStatus, asked_by: str | None = None) -> list[str]:
        """Return the ids of the scan's jobs that have this status, optionally only those that `asked_by` requested."""
        query = _jobs(selection, version, _JOB.job_id).where(_JOB.status == status)
        return [
            row.job_id for row in self._database.rows(query.where(_JOB.asked_by == asked_by) if asked_by else query)
        ]

    def retry(self, job_ids: Sequence[str], asked_by: str) -> int:
        """Queue the given jobs again if they have failed, and return how many were queued."""
        values = queued_again() | {"asked_by": asked_by, "updated_at": time.time()}
        return self._change(update(GRADES).values(values), job_ids, "failed")

    def withdraw(self, job_ids: Sequence[str]) -> int:
        """Delete the given jobs if they are still queued, and return how many were deleted."""
        return self._change(delete(GRADES), job_ids, "queued")

    def _change(self, change: Update | Delete, job_ids: Sequence[str], status: JobStatus) -> int:
        """Apply `change` in batches, so that no transaction blocks the archive's other writers for long."""
        changed, has_status = 0, unindexed(_JOB.status) == status  # Make the query use the index on ids.
        for start in range(0, len(job_ids), _CHANGED_AT_ONCE):
            some = _JOB.job_id.in_(job_ids[start : start + _CHANGED_AT_ONCE])
            with self._database.writing() as connection:
                changed += connection.execute(change.where(some, has_status)).rowcount
        return changed


def _job_for(episode: Summary, question: Question) -> dict[str, Any]:
    return new_job(episode, SCAN.name, question.version) | {"rubric": question.rubric, "asked_by": question.asked_by}


def _jobs(selection: Selection, version: str | None, *columns: ColumnElement[Any]) -> Select[Any]:
    query = select(*columns).where(_JOB.episode_id == EPISODES.c.episode_id, _JOB.rubric.is_not(None))
    return filtered(query.where(_JOB.version == version) if version else query, selection)[0]


def _result_of(row: Row[Any]) -> ScanResult:
    fields = row._asdict()
    details = msgspec.json.decode(fields.pop("details")) or {}
    return ScanResult(**fields | {"reason": details.get("reason", row.reason)}, served=details.get("served", True))
