"""How a grader says that it has no number."""

from envhost_store.archive.entries import Setback


class NoGrade(Exception):
    """A try gave no value. `setback` decides whether there will be another."""

    def __init__(self, setback: Setback, reason: str) -> None:
        super().__init__(reason)
        self.setback = setback
