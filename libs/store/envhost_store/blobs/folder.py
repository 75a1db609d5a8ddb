"""A blob store's objects as files in a folder, which only their owner can read."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from envhost_store.blobs import layout
from envhost_store.blobs.objects import BlobError, BlobMissing, Entry


class Folder:
    def __init__(self, path: Path) -> None:
        self.place = str(path)
        self._path = path
        self._durable: set[Path] = set()

    def write(self, name: str, file: IO[bytes]) -> None:
        with self._converting_errors("write to"):
            descriptor, draft = tempfile.mkstemp(dir=self._ensure_folder(self._path / layout.TEMPORARY))
            try:
                with os.fdopen(descriptor, "wb") as written:
                    file.seek(0)
                    shutil.copyfileobj(file, written)
                    written.flush()
                    os.fsync(descriptor)
                self._rename(Path(draft), name)
            except BaseException:
                Path(draft).unlink(missing_ok=True)
                raise

    def read(self, name: str) -> IO[bytes]:
        with self._converting_errors("read", name):
            return (self._path / name).open("rb")

    def entries(self, prefix: str) -> Iterator[Entry]:
        folder, _, start = prefix.rpartition("/")
        with (
            self._converting_errors("read"),
            contextlib.suppress(FileNotFoundError),
            os.scandir(self._path / folder) as found,
        ):
            for each in found:
                if not each.name.startswith(start):
                    continue
                if each.is_dir():
                    yield from self.entries(f"{folder}/{each.name}/")
                else:
                    with contextlib.suppress(FileNotFoundError):
                        yield Entry(f"{folder}/{each.name}", each.stat().st_mtime)

    def copy(self, name: str, to: str) -> None:
        with self.read(name) as file:
            self.write(to, file)

    def move(self, name: str, to: str) -> None:
        with self._converting_errors("write to", name):
            self._rename(self._path / name, to)

    def delete(self, name: str) -> None:
        with self._converting_errors("write to"):
            (self._path / name).unlink(missing_ok=True)

    def drop_unfinished(self, before: float) -> None:
        for entry in self.entries(layout.TEMPORARY):
            if entry.written_at < before:
                self.delete(entry.name)

    def _rename(self, source: Path, name: str) -> None:
        target = self._path / name
        folder = self._ensure_folder(target.parent)
        source.replace(target)
        _sync(folder)

    def _ensure_folder(self, folder: Path) -> Path:
        """Create a folder durably. An existing folder is synced too, because its creator may not have done that yet."""
        if folder not in self._durable or not folder.is_dir():
            if folder != self._path:
                self._ensure_folder(folder.parent)
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with contextlib.suppress(PermissionError):  # The store's own parent need not be readable.
                _sync(folder.parent)
            self._durable.add(folder)
        return folder

    @contextlib.contextmanager
    def _converting_errors(self, verb: str, wanted: str | None = None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if wanted and isinstance(error, FileNotFoundError):
                raise BlobMissing(f"the blob store has no {wanted}") from None
            raise BlobError(f"cannot {verb} the blob store, {self.place} ({error.strerror or error})") from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
