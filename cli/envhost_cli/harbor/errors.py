"""How one task fails to be imported."""


class Skipped(Exception):
    """This task is left out, and the others go on. The message is the reason, and follows the task's name."""
