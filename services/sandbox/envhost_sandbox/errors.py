"""Why an operation gave no new snapshot."""


class Unusable(Exception):
    """Another try will not help. The message names the cause, and the remedy if there is one."""


class Unavailable(Exception):
    """Another try, or another service, may succeed."""


class Stopped(Exception):
    """The caller has left."""
