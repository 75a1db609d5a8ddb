"""The errors of the API, as the gateway sends them and the client raises them."""

STATUS = {
    "unreadable": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "episode_over": 409,
    "episode_lost": 409,
    "version_gone": 409,
    "too_large": 413,
    "invalid": 422,
    "over_quota": 429,
    "environment_failed": 500,
    "unavailable": 503,
    "environment_timeout": 504,
}


class EnvhostError(Exception):
    """The service rejected a request, or the request failed.

    Each argument is also an attribute of the same name.

    Args:
        code: The kind of error, such as `not_found`, `invalid`, `environment_failed` or `unavailable`.
        message: A description of the cause and, where there is one, the remedy.
        retry_after: How many seconds the service asks the caller to wait before retrying, or None.

    Example:
        ```python
        try:
            session.step(action)
        except EnvhostError as error:
            if error.code != "invalid":
                raise
            print(error.message)
        ```
    """

    def __init__(self, code: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(code, message, retry_after)
        self.code = code
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @property
    def status(self) -> int:
        """The HTTP status that corresponds to the code."""
        return STATUS.get(self.code, 500)


def too_large(what: str, limit: int, unit: str = "bytes") -> EnvhostError:
    return EnvhostError("too_large", f"{what} is over the limit of {limit:,} {unit}; send less")
