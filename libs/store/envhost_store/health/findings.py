"""The result of a check of the machine, a store or a data folder."""

import enum
from typing import NamedTuple


class Level(enum.StrEnum):
    OK = "ok"
    NOTE = "note"
    """Something that only some environments need is missing. It is not a problem."""
    WARNING = "warning"
    """The service starts, but a feature is unavailable or data is at risk."""
    DOWN = "down"
    """A store does not answer. The service waits for it."""
    ERROR = "error"
    """The service refuses to start."""


class Finding(NamedTuple):
    level: Level
    message: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".strip()
