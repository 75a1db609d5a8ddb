"""Reports a failure, or a command's progress, to the user."""

import sys


class CommandError(Exception):
    """An error that is printed without a traceback. Its message must name the cause and the remedy."""


def say(message: str) -> None:
    print(f"envhost: {message}", file=sys.stderr, flush=True)
