"""The error for a task that cannot be imported."""


class Skipped(Exception):
    """One task is skipped, and the import continues. The message is the reason, printed after the task's name."""
