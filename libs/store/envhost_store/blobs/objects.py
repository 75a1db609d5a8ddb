"""What the blob store needs of a folder or a bucket, and the errors that both raise."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import IO, NamedTuple, Protocol


class BlobError(Exception):
    """The store cannot be used now. The message names the cause."""


class BlobMissing(BlobError):
    """The store works, and does not have that blob whole."""


class BlobDamaged(BlobMissing):
    """It has bytes under that digest, but they are other bytes."""


class Entry(NamedTuple):
    name: str
    written_at: float
    """By the store's own clock."""


class Objects(Protocol):
    """Files under names such as `a/b`. Every method blocks, may be called by any thread, and may raise `BlobError`."""

    place: str
    """Where they are, for messages. It holds no secret."""

    def write(self, name: str, file: IO[bytes]) -> None:
        """Store all of a seekable file. Readers see the old content or the new, and it is durable on return."""

    def read(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """A seekable file, or `BlobMissing`."""

    def entries(self, prefix: str) -> Iterator[Entry]:
        """Those whose names begin with `prefix`, in any order."""

    def copy(self, name: str, to: str) -> None:
        """Raises `BlobMissing` if there is nothing to copy."""

    def move(self, name: str, to: str) -> None:
        """As `copy`. Whenever it is interrupted, at least one of the two names has the content."""

    def delete(self, name: str) -> None:
        """It need not exist."""

    def drop_unfinished(self, before: float) -> None:
        """Remove what writers that were killed before that time have left."""
