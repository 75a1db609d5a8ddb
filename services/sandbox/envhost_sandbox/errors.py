"""The reasons why an operation can fail to produce a new snapshot."""


class Unusable(Exception):
    """A retry will not help. The message names the cause, and the remedy if there is one."""


class Unavailable(Exception):
    """A retry, possibly on another service, may succeed."""


class Stopped(Exception):
    """The operation was stopped because its caller disconnected."""
