"""The cache of unpacked layers on this machine's disk, which several services may share.

An entry is a folder with the layer in `files`. It is complete once it has the symlink `size`, so an entry that was
interrupted is simply unpacked again. Each user of an entry holds a shared lock on it, and eviction needs the exclusive
lock.

Nothing is flushed to disk. An entry's name includes the boot id instead, so no entry is trusted after a power loss.
"""

import contextlib
import fcntl
import os
import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from envhost_sandbox.errors import Unusable
from envhost_sandbox.layers import unpack
from envhost_sandbox.linux import path_of
from envhost_sandbox.view import empty_folder, remove_tree
from envhost_sandbox.writer import Owner

_ENTRY = re.compile(r"[0-9a-f]{8}-u\d+-(oci|own)-[0-9a-f]{64}")
_LEAST_BYTES = 256 << 10
"""The minimum size that an entry counts as, which limits the number of entries."""


class Layer(NamedTuple):
    digest: str
    path: str
    size: int


class Cache:
    def __init__(self, folder: Path, limit_bytes: int, owner: Owner) -> None:
        self.folder = folder / "layers"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._limit = limit_bytes
        self._owner = owner
        self._prefix = f"{Path('/proc/sys/kernel/random/boot_id').read_text()[:8]}-u{owner[0]}-"
        self._added = limit_bytes
        self._evicting = threading.Lock()

    def use(
        self, stack: ExitStack, digest: str, read: Callable[[], AbstractContextManager[IO[bytes]]], *, oci: bool = False
    ) -> Layer:
        """Return a layer that cannot be evicted until `stack` closes. `read` is called only on a cache miss."""
        entry = self._lock(stack, f"{self.folder}/{self._prefix}{'oci' if oci else 'own'}-{digest}")
        if (size := _size_of(entry)) is None:
            with contextlib.suppress(FileExistsError):
                os.mkdir(f"{entry}/files")
        files = os.open(f"{entry}/files", os.O_RDONLY)
        stack.callback(os.close, files)
        if size is None:
            fcntl.flock(files, fcntl.LOCK_EX)  # One caller unpacks the layer while the others wait.
            try:
                if (size := _size_of(entry)) is None:
                    with read() as file:
                        size = self._unpack(entry, file, digest, oci)
            finally:
                fcntl.flock(files, fcntl.LOCK_UN)
        return Layer(digest, path_of(files), size)

    def evict(self) -> None:
        """Remove the least recently used entries, if enough has been added since the last eviction."""
        if self._added * 10 < self._limit or not self._evicting.acquire(blocking=False):
            return
        try:
            self._added, entries = 0, []
            for each in filter(lambda each: _ENTRY.fullmatch(each.name), list(os.scandir(self.folder))):
                with contextlib.suppress(FileNotFoundError):
                    size = _size_of(each.path) if each.name[:8] == self._prefix[:8] else None
                    entries.append((each.stat().st_mtime, each.path, size))
            excess = sum(max(size, _LEAST_BYTES) for _, _, size in entries if size is not None) - self._limit * 0.9
            for _, entry, size in sorted(entries):
                if (size is None or excess > 0) and _remove(entry) and size is not None:
                    excess -= max(size, _LEAST_BYTES)
            if excess > 0:  # The remaining entries are in use, so try again soon.
                self._added += self._limit // 10 - _LEAST_BYTES
        finally:
            self._evicting.release()

    def _lock(self, stack: ExitStack, entry: str) -> str:
        while True:
            try:
                descriptor = os.open(entry, os.O_RDONLY)
            except FileNotFoundError:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    os.mkdir(entry)
                continue
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            if _is_at(descriptor, entry):
                os.utime(descriptor)
                return path_of(descriptor)

    def _unpack(self, entry: str, file: IO[bytes], digest: str, oci: bool) -> int:
        empty_folder(f"{entry}/files")
        try:
            size = unpack(file, f"{entry}/files", self._owner, oci=oci)
        except Unusable as error:
            raise Unusable(f"the layer {digest} cannot be used: {error}") from None
        os.symlink(str(size), f"{entry}/size")
        self._added += max(size, _LEAST_BYTES)
        return size


def _size_of(entry: str) -> int | None:
    try:
        return int(os.readlink(f"{entry}/size"))
    except FileNotFoundError:
        return None


def _is_at(descriptor: int, entry: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(entry))
    except FileNotFoundError:
        return False


def _remove(entry: str) -> bool:
    with ExitStack() as stack, contextlib.suppress(BlockingIOError, FileNotFoundError):
        descriptor = os.open(entry, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_at(descriptor, entry):
            Path(entry, "size").unlink(missing_ok=True)
            remove_tree(entry)
            return True
    return False
