"""The exceptions that end a check without a pass."""

import traceback


class CheckFailed(Exception):
    """The check failed. The message says where, and what to change."""


class NotApplicable(Exception):
    """The check is skipped, for the reason in the message."""


class OtherKind(NotApplicable):
    """The check is for another kind of environment. The report omits it, unless it was requested by name."""


class NeverReturned(BaseException):
    """A call hung or ended its process, which stops all checks. `except Exception` must not catch this."""


class NoVerdict(BaseException):
    """A model or the sandbox is unavailable. That is not the environment's fault, so the checks stop with no result."""


def describe_error(error: Exception) -> str:
    """Format an exception with its notes, and with the file and line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    notes = "".join(f"; {note}" for note in getattr(error, "__notes__", ()))
    return f"{type(error).__name__}: {error} ({frame.filename}:{frame.lineno}){notes}"
