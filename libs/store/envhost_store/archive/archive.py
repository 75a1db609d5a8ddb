"""The archive's queries, on one database."""

import time

from sqlalchemy import func, literal, select

from envhost_store import workers
from envhost_store.archive.blob_references import BlobReferences
from envhost_store.archive.database import Database
from envhost_store.archive.entries import QueueCount
from envhost_store.archive.episodes import Episodes
from envhost_store.archive.grades import Grades
from envhost_store.archive.keys import Keys
from envhost_store.archive.replays import Replays
from envhost_store.archive.run_jobs import RunJobs
from envhost_store.archive.runs import Runs
from envhost_store.archive.scans import Scans
from envhost_store.archive.search import ArchiveSearch
from envhost_store.archive.standalone_traces import StandaloneTraces
from envhost_store.archive.statistics import ArchiveStatistics
from envhost_store.archive.tables import GRADES, RUN_JOBS, RUNS


class Archive:
    """All the archive's queries, grouped by topic. Each blocks, and raises `unavailable` if the database is down."""

    def __init__(self, url: str) -> None:
        self.database = Database(url)
        self.blob_references = BlobReferences(self.database)
        self.episodes = Episodes(self.database)
        self.grades = Grades(self.database)
        self.keys = Keys(self.database)
        self.standalone_traces = StandaloneTraces(self.database)
        self.replays = Replays(self.database)
        self.runs = Runs(self.database)
        self.run_jobs = RunJobs(self.database)
        self.scans = Scans(self.database)
        self.search = ArchiveSearch(self.database, self.episodes)
        self.statistics = ArchiveStatistics(self.database, self.episodes)

    def count_jobs(self, failed_within_s: float) -> dict[str, QueueCount]:
        """Count the queued, running and recently failed jobs of each queue, for monitoring."""
        now, grade, job = time.time(), GRADES.c, RUN_JOBS.c
        since = now - failed_within_s
        their_queue = literal(workers.GRADES)
        oldest_grade = func.coalesce(func.min(grade.due_at).filter(grade.asked_by.is_(None)), now)
        grades = select(their_queue, grade.status, func.count(), oldest_grade).group_by(grade.status)
        its_run = (RUNS.c.run_id == job.run_id) & (RUNS.c.owner == job.owner)
        runs = select(job.queue, job.status, func.count(), func.min(job.due_at)).group_by(job.queue, job.status)
        failed_runs = runs.join(RUNS, its_run).where(RUNS.c.status == "failed", RUNS.c.updated_at > since)
        waiting_grades = grades.where(grade.status.in_(("queued", "running")))
        failed_grades = grades.where(grade.status == "failed", grade.due_at > since)
        with self.database.reading() as connection:
            rows = [
                *connection.execute(waiting_grades),
                *connection.execute(failed_grades),
                *connection.execute(runs.where(job.status.in_(("queued", "running", "stopping")))),
                *connection.execute(failed_runs.where(job.status == "ended")),
            ]
        counts = {queue: QueueCount() for queue in (workers.GRADES, workers.EVALUATIONS, workers.TRAINING)}
        for queue, status, number, oldest in rows:
            count = counts.setdefault(queue, QueueCount())
            if status == "queued":
                count.queued, count.waited_s = number, max(0.0, now - oldest)
            elif status in ("running", "stopping"):
                count.running += number
            else:
                count.failed = number
        return counts
