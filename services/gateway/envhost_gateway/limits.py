"""The limits on requests. docs/reference/limits.md documents them for users."""

from envhost.errors import EnvhostError

MESSAGE_BYTES = 16 << 20
ACTION_BYTES = 2 << 20
OPTIONS_BYTES = 8 << 20
TRACE_BYTES = 12 << 20
STANDALONE_TRACE_BYTES = 64 << 20
SEARCH_CHARS = 1000
LABELS = 32
LABEL_NAME_CHARS = 64
LABEL_VALUE_CHARS = 256
RUBRIC_CHARS = 20_000
SCANNED_AT_ONCE = 100_000
BATCH_OPS = 1024
FORKS = 256
FORK_BYTES = 128 << 20
MESSAGES_UNDER_WAY = 64
UNSENT_BYTES = 1 << 20
PIECE_BYTES = 4 << 20

PROXIED_MESSAGES = 50_000
PROXIED_CHOICES = 128
PROXIED_STREAM_BYTES = 256 << 20
PROXIED_BYTES_AT_ONCE = 1 << 30
PROXIED_MIN_BYTES = 64 << 10
PROXIED_UNREAD_S = 60.0

LARGE_BYTES = 64 << 10
LARGE_BYTES_AT_ONCE = 256 << 20
LARGE_ARRIVAL_S = 60.0


def overloaded(what: str) -> EnvhostError:
    return EnvhostError("unavailable", f"the gateway has too many {what}; nothing changed, so try again", 1)


class MemoryBudget:
    """Limits the total size of the large messages that are still being received. Small messages are not counted."""

    def __init__(self) -> None:
        self._free = LARGE_BYTES_AT_ONCE

    def reserve(self, size: int) -> None:
        if size > self._free:
            raise overloaded("large messages arriving")
        self._free -= size

    def release(self, size: int) -> None:
        self._free += size
