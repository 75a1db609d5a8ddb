"""The error that a grader raises when it cannot produce a value."""

from envhost_store.archive.entries import FailureKind


class GradingError(Exception):
    """An attempt produced no value. `kind` decides whether the job is retried."""

    def __init__(self, kind: FailureKind, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind
