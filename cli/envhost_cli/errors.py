"""How commands tell a user about a failure, or about their progress."""

import sys


class CommandError(Exception):
    """Printed without a traceback, so its message names the cause and the remedy."""


def say(message: str) -> None:
    print(f"envhost: {message}", file=sys.stderr, flush=True)
