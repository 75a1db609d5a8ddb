"""The error that a grader raises when it cannot give a value."""

from envhost_store.archive.entries import FailureKind


class GradingError(Exception):
    """An attempt gave no value. `kind` decides whether the job is tried again."""

    def __init__(self, kind: FailureKind, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind
