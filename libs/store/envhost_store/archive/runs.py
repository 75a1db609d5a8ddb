"""Evaluations and training runs, and the points of their curves. A run's owner chooses its id."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw
from sqlalchemy import ColumnElement, Row, Table, delete, select, update

from envhost.wire import encode
from envhost_store.archive.database import Database
from envhost_store.archive.entries import Point, Run
from envhost_store.archive.tables import POINTS, RUN_JOBS, RUNS

_read_numbers = msgspec.json.Decoder(dict[str, float | None]).decode


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, run: Run) -> None:
        """Insert or replace a run. Its points and its `created_at` are kept."""
        row = run_row(run)
        changes = {name: value for name, value in row.items() if name != "created_at"}
        saving = self._database.insert(RUNS).on_conflict_do_update(index_elements=RUNS.primary_key, set_=changes)
        with self._database.writing() as connection:
            connection.execute(saving.values(row))

    def newest(self, limit: int, **equal: str | None) -> list[Run]:
        """Return the newest runs whose columns have the given values. None matches any value."""
        conditions = [RUNS.c[name] == value for name, value in equal.items() if value is not None]
        query = select(RUNS).where(*conditions).order_by(RUNS.c.created_at.desc()).limit(limit)
        return [_run_of(row) for row in self._database.rows(query)]

    def add_points(self, run: Run, points: Sequence[Point]) -> None:
        """Add points to a run. Values for a step that already has a point are merged into that point."""
        stored = select(POINTS).where(*_of(POINTS, run), POINTS.c.step.in_({point.step for point in points}))
        adding = self._database.insert(POINTS)
        merged = {"numbers": adding.excluded.numbers}
        with self._database.writing() as connection:
            locking = update(RUNS).where(*_of(RUNS, run)).values(updated_at=time.time())
            if not connection.execute(locking).rowcount:
                return  # The run was just deleted, and a new run with its name must not inherit these points.
            values = {row.step: _read_numbers(row.numbers) for row in connection.execute(stored)}
            for point in points:
                values.setdefault(point.step, {}).update(point.values)
            key = {"run_id": run.run_id, "owner": run.owner}
            if rows := [{**key, "step": step, "numbers": encode(each).decode()} for step, each in values.items()]:
                connection.execute(adding.on_conflict_do_update(index_elements=POINTS.primary_key, set_=merged), rows)

    def points(self, run: Run, first: int = 0, limit: int | None = None) -> list[Point]:
        query = select(POINTS).where(*_of(POINTS, run), POINTS.c.step >= first).order_by(POINTS.c.step)
        return [Point(row.step, _read_numbers(row.numbers)) for row in self._database.rows(query.limit(limit))]

    def delete(self, run: Run) -> bool:
        """Delete a run with its points and its job. Return False, and change nothing, if its job has not ended."""
        with self._database.writing() as connection:
            connection.execute(delete(RUN_JOBS).where(*_of(RUN_JOBS, run), RUN_JOBS.c.status == "ended"))
            if connection.scalar(select(RUN_JOBS.c.run_id).where(*_of(RUN_JOBS, run))):
                return False
            for table in (RUNS, POINTS):
                connection.execute(delete(table).where(*_of(table, run)))
        return True


def run_row(run: Run) -> dict[str, Any]:
    texts = {"settings": bytes(run.settings).decode(), "summary": bytes(run.summary).decode()}
    return msgspec.structs.asdict(run) | texts


def _of(table: Table, run: Run) -> tuple[ColumnElement[bool], ...]:
    return table.c.run_id == run.run_id, table.c.owner == run.owner


def _run_of(row: Row[Any]) -> Run:
    fields = row._asdict()
    fields.update(settings=Raw(row.settings.encode()), summary=Raw(row.summary.encode()))
    return Run(**fields)
