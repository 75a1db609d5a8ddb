"""The interface that a folder and a bucket implement for the blob store, and the errors that they raise."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol


class BlobError(Exception):
    """The store cannot be used now. The message names the cause."""


class BlobMissing(BlobError):
    """The store works, but has no intact copy of the blob."""


class BlobDamaged(BlobMissing):
    """The bytes that are stored under the digest do not match it."""


class Entry(NamedTuple):
    name: str
    written_at: float
    """The time of the last write, by the store's own clock."""


class Objects(Protocol):
    """Objects with names such as `a/b`. Every method blocks, is thread-safe, and may raise `BlobError`."""

    place: str
    """The store's location, for messages. It contains no secret."""

    def write(self, name: str, file: IO[bytes]) -> None:
        """Store the whole of a seekable file. The write is atomic, and is durable when this returns."""

    def read(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """Open an object as a seekable file, or raise `BlobMissing`."""

    def entries(self, prefix: str) -> Iterator[Entry]:
        """Yield the objects whose names begin with `prefix`, in any order."""

    def copy(self, name: str, to: str) -> None:
        """Copy an object, or raise `BlobMissing` if it does not exist."""

    def move(self, name: str, to: str) -> None:
        """Move an object, or raise `BlobMissing`. After an interruption, at least one of the names has the content."""

    def delete(self, name: str) -> None:
        """Delete an object if it exists."""

    def drop_unfinished(self, before: float) -> None:
        """Remove the incomplete writes that were started before that time, such as those of killed processes."""
