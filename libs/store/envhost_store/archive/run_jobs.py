"""The jobs of the runs that workers play. A job is queued, then running, then possibly stopping, and then ended.

As with grades, the row holds the state, and each attempt has a lease and a number. If its worker dies, a run is queued
again. A job has the same id as its run, and every change of the job also updates the run's `status`.

A run may be owned by a key that was created for that run alone. The key is revoked whenever an attempt ends.
"""

import time
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, insert, select, update

from envhost.wire import encode
from envhost_store.archive.database import Database, storable_reason
from envhost_store.archive.entries import DueJob, Run, RunJob
from envhost_store.archive.keys import revocation
from envhost_store.archive.runs import run_row
from envhost_store.archive.tables import RUN_JOBS, RUNS

MAX_LOSSES = 5
"""A run fails after this many consecutive attempts lose their worker soon after they start."""

_JOB = RUN_JOBS.c
_FIELDS = [_JOB[name] for name in RunJob.__struct_fields__]
_UNDER_WAY = _JOB.status.in_(("running", "stopping"))
_OPEN = select(RUN_JOBS).where(_JOB.status.in_(("queued", "running", "stopping"))).order_by(_JOB.due_at)


class RunJobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run: Run, queue: str) -> bool:
        """Record a run, and queue it. Return False if any owner already has a run with that id."""
        job = {"run_id": run.run_id, "owner": run.owner, "queue": queue, "status": "queued", "due_at": time.time()}
        adding = self._database.insert(RUN_JOBS).values(**job, tries=0, losses=0).on_conflict_do_nothing()
        with self._database.writing() as connection:
            if connection.scalar(select(RUNS.c.run_id).where(RUNS.c.run_id == run.run_id).limit(1)):
                return False
            if not connection.scalar(adding.returning(_JOB.run_id)):
                return False
            connection.execute(insert(RUNS).values(run_row(run)))
        return True

    def get(self, run_id: str) -> RunJob | None:
        return next(iter(self._select(_JOB.run_id == run_id)), None)

    def newest(self, limit: int) -> list[RunJob]:
        return self._select(limit=limit)

    def stop(self, run_id: str) -> None:
        with self._database.writing() as connection:
            _change(connection, "ended", "stopped", _JOB.run_id == run_id, _JOB.status == "queued")
            _change(connection, "stopping", "stopping", _JOB.run_id == run_id, _JOB.status == "running")

    def resume(self, run_id: str) -> None:
        ended = (_JOB.run_id == run_id, _JOB.status == "ended")
        with self._database.writing() as connection:
            _change(connection, "queued", "queued", *ended, losses=0, due_at=time.time())

    def due(self) -> dict[str, list[DueJob]]:
        """Return the queued jobs, by queue. This also ends the attempts whose leases have expired."""
        rows = self._database.rows(_OPEN)
        waiting: dict[str, list[DueJob]] = {}
        for row in rows:
            if row.status == "queued":
                waiting.setdefault(row.queue, []).append(DueJob(row.run_id, row.tries))
            elif row.due_at <= time.time():
                self._give_up(row.run_id, row.tries, row.losses + 1)
        return waiting

    def begin(self, run_id: str, lease_s: float) -> RunJob | None:
        """Begin an attempt. Return None if the job is not queued."""
        lease: dict[str, Any] = {"tries": _JOB.tries + 1, "due_at": time.time() + lease_s}
        with self._database.writing() as connection:
            return _change(connection, "running", "running", _JOB.run_id == run_id, _JOB.status == "queued", **lease)

    def renew(self, job: RunJob, lease_s: float, steady: bool) -> str | None:
        """Extend an attempt's lease and return the job's status, or None if the attempt no longer holds the job."""
        values = {"due_at": time.time() + lease_s} | ({"losses": 0} if steady else {})
        renewing = update(RUN_JOBS).where(*_held(job.run_id, job.tries)).values(values)
        with self._database.writing() as connection:
            status: str | None = connection.scalar(renewing.returning(_JOB.status))
        return status

    def end(self, job: RunJob, status: str, reason: str | None) -> None:
        """End an attempt, and set the run's final status."""
        with self._database.writing() as connection:
            _change(connection, "ended", status, *_held(job.run_id, job.tries), reason=reason)

    def _give_up(self, run_id: str, tries: int, losses: int) -> None:
        lapsed = (*_held(run_id, tries), _JOB.due_at <= time.time())
        with self._database.writing() as connection:
            _change(connection, "ended", "stopped", *lapsed, _JOB.status == "stopping")
            if losses < MAX_LOSSES:
                _change(connection, "queued", "queued", *lapsed, losses=losses)
            else:
                _change(connection, "ended", "failed", *lapsed, reason=f"its worker was lost {losses} times in a row")

    def _select(self, *conditions: ColumnElement[bool], limit: int = 1) -> list[RunJob]:
        query = select(*_FIELDS).where(*conditions).order_by(_JOB.due_at.desc()).limit(limit)
        return [RunJob(**row._asdict()) for row in self._database.rows(query)]


def _held(run_id: str, tries: int) -> tuple[ColumnElement[bool], ...]:
    return _JOB.run_id == run_id, _JOB.tries == tries, _UNDER_WAY


def _change(
    connection: Connection,
    status: str,
    run_status: str,
    *conditions: ColumnElement[bool],
    reason: str | None = None,
    **more: Any,
) -> RunJob | None:
    """Update the job that meets the conditions, if any, and its run. `reason` is stored in the run's summary."""
    changing = update(RUN_JOBS).where(*conditions).values(status=status, **more)
    row = connection.execute(changing.returning(*_FIELDS)).first()
    if row is None:
        return None
    if status in ("queued", "ended"):
        connection.execute(revocation(row.owner))
    its_run = (RUNS.c.run_id == row.run_id, RUNS.c.owner == row.owner)
    summary = msgspec.json.decode(connection.execute(select(RUNS.c.summary).where(*its_run)).scalar_one())
    summary.pop("reason", None)
    if reason:
        summary["reason"] = storable_reason(reason)
    values = {"status": run_status, "summary": encode(summary).decode(), "updated_at": time.time()}
    connection.execute(update(RUNS).where(*its_run).values(values))
    return RunJob(*row)
