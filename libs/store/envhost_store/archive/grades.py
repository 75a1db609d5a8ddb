"""Grades, and the states of the jobs that compute them: queued, running, and then done or failed.

The row holds the job's state, and RQ only carries its id. Each attempt has a lease and a number, and its writes are
conditional on that number. An attempt whose lease has expired therefore cannot change anything, and a job ends with
exactly one grade.

A job runs the grader's current version, which may differ from the version at the time of the request. If another job of
the episode already has that version, the two jobs are merged: see `Grades.take_version`.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Raw
from sqlalchemy import ColumnElement, Connection, Row, select, text, tuple_, update

from envhost_store.archive.database import Database, storable, storable_reason
from envhost_store.archive.entries import DueJob, FailureKind, GradeJob, JobStatus, Summary
from envhost_store.archive.tables import GRADES
from envhost_store.records import Header

_REPLACED = "replaced"
"""The status of a job that was merged into another, whose id is in `reason`. No query returns such a row."""
FINAL = ("done", "failed", _REPLACED)
MAX_FAULTS = 3
MAX_OUTAGES = 12
_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 60.0

# This is raw SQL to save CPU, because an idle worker runs it four times a second.
_OLDEST = "SELECT job_id, tries, status FROM grades WHERE {} AND due_at <= :now ORDER BY due_at LIMIT :limit"
_KINDS = ("status = 'running'", "status = 'queued' AND asked_by IS NULL", "status = 'queued'")
_DUE = text(
    " UNION ALL ".join(f"SELECT *, {rank} AS kind FROM ({_OLDEST.format(kind)}) a" for rank, kind in enumerate(_KINDS))
)


class Grades:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, episode_id: str, grader: str, version: str) -> GradeJob | None:
        """Return the job for this grade, if any. A job that a reset requested has no version until it runs."""
        same = (GRADES.c.version == storable(version)) | GRADES.c.version.is_(None)
        found = self._select(GRADES.c.episode_id == episode_id, GRADES.c.grader == storable(grader), same)
        return found[-1] if found else None

    def request(self, header: Header, grader: str, version: str) -> GradeJob:
        """Return the job for this grade, and queue one first if there is none."""
        if grader in header.graders:  # The reset's jobs are added on archiving, which may not have happened yet.
            self._add(jobs_of_reset(header))
        if found := self.find(header.episode_id, grader, version):
            return found
        job = new_job(header, grader, version)
        while True:
            self._add([job])
            if found := self.find(header.episode_id, grader, version):
                return found
            job["job_id"] = _id_of(job["job_id"])  # The job with this id has since switched to another version.

    def get(self, job_id: str) -> GradeJob | None:
        """Return the job with this id, or the job that it was merged into."""
        while rows := self._database.rows(select(GRADES).where(GRADES.c.job_id == job_id)):
            if rows[0].status != _REPLACED:
                return grade_of(rows[0])
            job_id = rows[0].reason
        return None

    def of_episodes(self, episode_ids: Sequence[str]) -> dict[str, list[GradeJob]]:
        """Return each episode's grades, oldest first."""
        found = defaultdict(list)
        for grade in self._select(GRADES.c.episode_id.in_(episode_ids)):
            found[grade.episode_id].append(grade)
        return found

    def page(
        self, owner: str | None, statuses: Sequence[JobStatus], after: GradeJob | None, limit: int
    ) -> list[GradeJob]:
        """Return a page of jobs, newest first, that starts after the job `after`."""
        query = select(GRADES).order_by(GRADES.c.created_at.desc(), GRADES.c.job_id.desc()).limit(limit)
        if owner is not None:
            query = query.where(GRADES.c.owner == owner)
        query = query.where(GRADES.c.status.in_(statuses) if statuses else GRADES.c.status != _REPLACED)
        if after:
            query = query.where(tuple_(GRADES.c.created_at, GRADES.c.job_id) < (after.created_at, after.job_id))
        return [grade_of(row) for row in self._database.rows(query)]

    def retry(self, job_id: str) -> None:
        """Queue a job again if it has failed."""
        with self._database.writing() as connection:
            _retry(connection, job_id)

    def due(self, limit: int) -> list[DueJob]:
        """Return the due jobs that have waited longest. The jobs of scans come last, since there may be thousands.

        This also fails the attempts whose leases have expired.
        """
        with self._database.reading() as connection:
            rows = connection.execute(_DUE, {"now": (now := time.time()), "limit": limit}).all()
        for job_id, tries, status, _ in rows:
            if status == "running":
                self._record_failure("outage", "the worker was lost", *_held(job_id, tries), GRADES.c.due_at <= now)
        queued = {row.job_id: row.tries for row in sorted(rows, key=lambda row: row.kind) if row.status == "queued"}
        return [DueJob(*each) for each in queued.items()][:limit]

    def begin(self, job_id: str, lease_s: float) -> GradeJob | None:
        """Begin an attempt. Return None if the job is not queued and due."""
        now = time.time()
        running = {"status": "running", "reason": None, "tries": GRADES.c.tries + 1, "due_at": now + lease_s}
        with self._database.writing() as connection:
            waiting = (GRADES.c.job_id == job_id, GRADES.c.status == "queued", GRADES.c.due_at <= now)
            return _change(connection, running, *waiting)

    def renew(self, job: GradeJob, lease_s: float) -> bool:
        """Extend an attempt's lease. Return False if the attempt no longer holds the job."""
        with self._database.writing() as connection:
            return bool(_change(connection, {"due_at": time.time() + lease_s}, *_held(job.job_id, job.tries)))

    def take_version(self, job: GradeJob, version: str) -> bool:
        """Record the grader version that an attempt is about to run. Return False if the attempt should stop.

        If another job already has that version, this job is merged into it. The other job is queued again if it has
        failed.
        """
        same_grader = (GRADES.c.episode_id == job.episode_id, GRADES.c.grader == job.grader)
        locking = select(GRADES).where(*same_grader).order_by(GRADES.c.job_id).with_for_update()
        version, held = storable(version), _held(job.job_id, job.tries)
        with self._database.writing() as connection:
            rows = connection.execute(locking).all()
            others = [row for row in rows if row.job_id != job.job_id and row.status != _REPLACED]
            other = next((row.job_id for row in others if row.version == version), None)
            if other is None:
                return version == job.version or bool(_change(connection, {"version": version}, *held))
            if _change(connection, {"status": _REPLACED, "reason": other}, *held):
                _retry(connection, other)
            return False

    def finish(self, job: GradeJob, value: float, details: bytes) -> None:
        done = {"status": "done", "value": value, "details": details.decode()}
        with self._database.writing() as connection:
            _change(connection, done, *_held(job.job_id, job.tries))

    def fail(self, job: GradeJob, kind: FailureKind, reason: str) -> None:
        """End an attempt that produced no value. The job is queued again if it has attempts left."""
        self._record_failure(kind, reason, *_held(job.job_id, job.tries))

    def _record_failure(self, kind: FailureKind, reason: str, *conditions: ColumnElement[bool]) -> None:
        with self._database.writing() as connection:
            row = connection.execute(select(GRADES).where(*conditions).with_for_update()).first()
            if row is None:
                return
            faults, outages = row.faults + (kind == "fault"), row.outages + (kind == "outage")
            is_over = kind == "refusal" or faults >= MAX_FAULTS or outages >= MAX_OUTAGES
            pause = min(_FIRST_PAUSE_S * 2 ** (row.faults + row.outages), _LONGEST_PAUSE_S)
            values = {"status": "failed" if is_over else "queued", "reason": storable_reason(reason)}
            counts = {"faults": faults, "outages": outages, "due_at": time.time() + pause}
            _change(connection, values | counts, *conditions)

    def _add(self, jobs: list[dict[str, Any]]) -> None:
        with self._database.writing() as connection:
            connection.execute(self._database.insert(GRADES).on_conflict_do_nothing(), jobs)

    def _select(self, *conditions: ColumnElement[bool]) -> list[GradeJob]:
        query = select(GRADES).where(*conditions).order_by(GRADES.c.created_at, GRADES.c.job_id)
        return [grade_of(row) for row in self._database.rows(query) if row.status != _REPLACED]


def jobs_of_reset(header: Header) -> list[dict[str, Any]]:
    """Return the job rows for the grades that an episode's reset requested."""
    return [new_job(header, grader, None) for grader in header.graders]


def new_job(episode: Header | Summary, grader: str, version: str | None) -> dict[str, Any]:
    job_id = _id_of(episode.episode_id, grader, version)
    return {
        **{"job_id": job_id, "episode_id": episode.episode_id, "owner": episode.owner, "env": episode.env},
        **{"grader": storable(grader), "version": version and storable(version), "status": "queued", "details": "null"},
        **dict.fromkeys(("tries", "faults", "outages"), 0),
        **dict.fromkeys(("due_at", "created_at", "updated_at"), time.time()),
    }


def _id_of(*parts: str | None) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def queued_again() -> dict[str, Any]:
    """Return the column values that queue a failed job again and reset its failure counts."""
    return {"status": "queued", "reason": None, "faults": 0, "outages": 0, "due_at": time.time()}


def _retry(connection: Connection, job_id: str) -> None:
    _change(connection, queued_again(), GRADES.c.job_id == job_id, GRADES.c.status == "failed")


def _held(job_id: str, tries: int) -> tuple[ColumnElement[bool], ...]:
    return GRADES.c.job_id == job_id, GRADES.c.tries == tries, GRADES.c.status == "running"


def _change(connection: Connection, values: dict[str, Any], *conditions: ColumnElement[bool]) -> GradeJob | None:
    change = update(GRADES).where(*conditions).values(**values, updated_at=time.time()).returning(GRADES)
    rows = connection.execute(change).all()
    return grade_of(rows[0]) if rows else None


def grade_of(row: Row[Any]) -> GradeJob:
    fields = {name: getattr(row, name) for name in GradeJob.__struct_fields__}
    fields["details"] = Raw(row.details.encode())
    return GradeJob(**fields)
