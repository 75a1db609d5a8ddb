"""Puts and gets blobs. Every method blocks, and a blob is durable when `put` returns."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


class BlobError(Exception):
    """The store cannot be used now. The message names the cause."""


class BlobMissing(BlobError):
    """The store works, and does not have that blob whole."""


class BlobStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, data: bytes) -> str:
        return self.put_file(io.BytesIO(data))

    def put_file(self, file: IO[bytes]) -> str:
        """Store all of a seekable file, and return its digest."""
        file.seek(0)
        digest: str = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        file.seek(0)
        self._write(digest, file)
        return digest

    def get(self, digest: str) -> bytes:
        with self.open(digest) as file:
            return file.read()

    @contextmanager
    def open(self, digest: str) -> Iterator[IO[bytes]]:
        """A seekable file with a blob's bytes, which have been checked against the digest."""
        if not (self._folder / digest).is_file():
            raise BlobMissing(f"the blob store has no {digest}")
        with (self._folder / digest).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise BlobMissing(f"the blob {digest} is damaged")
            file.seek(0)
            yield file

    def pin(self, name: str, snapshots: Iterable[str]) -> None:
        """Keep these snapshots though no episode needs them, in place of those that had this name. None unpins."""
        self._write(f"pin-{name}", io.BytesIO("\n".join(snapshots).encode()))

    def _write(self, name: str, file: IO[bytes]) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as partial:
                shutil.copyfileobj(file, partial)
                partial.flush()
                os.fsync(partial.fileno())
            Path(partial.name).replace(self._folder / name)
        except OSError as error:
            raise BlobError(f"cannot write to {self._folder}: {error.strerror}") from None


def open_blobs(place: str) -> BlobStore:
    """`place` is `StoreSettings.blobs`. Nothing is created until a blob is put."""
    return BlobStore(Path(place))
