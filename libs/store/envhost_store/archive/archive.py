"""The archive's queries, on one database."""

from envhost_store.archive.database import Database
from envhost_store.archive.episodes import Episodes
from envhost_store.archive.grades import Grades
from envhost_store.archive.keys import Keys
from envhost_store.archive.run_jobs import RunJobs
from envhost_store.archive.runs import Runs


class Archive:
    """Every method of its parts blocks, and raises `unavailable` if the database is down."""

    def __init__(self, url: str) -> None:
        self.database = Database(url)
        self.episodes = Episodes(self.database)
        self.grades = Grades(self.database)
        self.keys = Keys(self.database)
        self.runs = Runs(self.database)
        self.run_jobs = RunJobs(self.database)
