"""The ways in which a check ends other than by passing."""

import traceback


class Broken(Exception):
    """A promise does not hold. The message says where, and what to change."""


class NotApplicable(Exception):
    """A check has nothing to look at, for the reason given."""


class OtherKind(NotApplicable):
    """A check is for another kind of environment. It is left out of the report, unless it was asked for by name."""


class NeverReturned(BaseException):
    """A call hung, or ended its process. No check goes on, so this passes the handlers of an environment's errors."""


class NoVerdict(BaseException):
    """A model or the sandbox gave no answer. That says nothing of the environment, so the checks stop."""


def describe(error: Exception) -> str:
    """An exception, and the line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    notes = "".join(f"; {note}" for note in getattr(error, "__notes__", ()))
    return f"{type(error).__name__}: {error} ({frame.filename}:{frame.lineno}){notes}"
