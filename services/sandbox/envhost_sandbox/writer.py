"""Writes a layer to disk, in the form that `view` reads and overlayfs mounts."""

import os
import shutil
import stat
from typing import IO

from envhost_sandbox.errors import Unusable
from envhost_sandbox.view import OPAQUE, remove_tree

_CHUNK = 1 << 20

Owner = tuple[int, int]
"""A user id and a group id."""


class LayerWriter:
    """Fills an empty layer. It tracks its entries, so it never writes through a link. Later entries replace earlier."""

    def __init__(self, root: str, owner: Owner) -> None:
        self._root = root
        self._owner = owner
        self._folders = {"": (0o755, 0)}
        self._others: dict[str, int] = {}
        """The type of each entry that is not a folder."""

    def folder(self, path: str, mode: int, mtime_ns: int) -> None:
        if path not in self._folders:
            replaces = path in self._others
            os.mkdir(self._clear(path))
            if replaces:
                os.setxattr(self._root + path, OPAQUE, b"y")
        self._folders[path] = (mode, mtime_ns)

    def make_opaque(self, path: str) -> None:
        self._ensure_folder(path)
        os.setxattr(self._root + path, OPAQUE, b"y")

    def delete(self, path: str) -> None:
        """Hide whatever the lower layers have at this path."""
        if path in self._folders:
            self.make_opaque(path)
        elif path not in self._others:
            os.mknod(self._clear(path, stat.S_IFCHR), stat.S_IFCHR, 0)

    def file(self, path: str, content: IO[bytes], mode: int, mtime_ns: int) -> None:
        with open(self._clear(path, stat.S_IFREG), "xb") as file:
            shutil.copyfileobj(content, file, _CHUNK)
        self._describe(path, mode, mtime_ns)

    def symlink(self, path: str, target: str, mtime_ns: int) -> None:
        os.symlink(target, self._clear(path, stat.S_IFLNK))
        self._describe(path, None, mtime_ns)

    def fifo(self, path: str, mode: int, mtime_ns: int) -> None:
        os.mkfifo(self._clear(path, stat.S_IFIFO))
        self._describe(path, mode, mtime_ns)

    def hard_link(self, path: str, target: str) -> None:
        if self._others.get(target, stat.S_IFCHR) == stat.S_IFCHR or f"{target}/".startswith(f"{path}/"):
            raise Unusable(f"{path!r} is a hard link to {target!r}, which is not an earlier file of the layer")
        os.link(self._root + target, self._clear(path, self._others[target]), follow_symlinks=False)

    def finish(self) -> None:
        for path, (mode, mtime_ns) in self._folders.items():
            self._describe(path or "/", mode, mtime_ns)

    def _ensure_folder(self, path: str) -> None:
        missing = []
        while path not in self._folders:
            if self._others.get(path, stat.S_IFCHR) != stat.S_IFCHR:
                raise Unusable(f"it has an unsafe name below {path!r}, which is not a folder")
            missing.append(path)
            path = path.rpartition("/")[0]
        for each in reversed(missing):
            self.folder(each, 0o755, 0)

    def _clear(self, path: str, kind: int | None = None) -> str:
        """Remove any earlier entry at `path`, create its parents, and return its path on disk."""
        self._ensure_folder(path.rpartition("/")[0])
        if self._others.pop(path, None):
            os.unlink(self._root + path)
        elif self._folders.pop(path, None):
            remove_tree(self._root + path)
            self._folders = {each: kept for each, kept in self._folders.items() if not each.startswith(f"{path}/")}
            self._others = {each: kept for each, kept in self._others.items() if not each.startswith(f"{path}/")}
        if kind:
            self._others[path] = kind
        return self._root + path

    def _describe(self, path: str, mode: int | None, mtime_ns: int) -> None:
        os.chown(self._root + path, *self._owner, follow_symlinks=False)
        if mode is not None:
            os.chmod(self._root + path, stat.S_IMODE(mode))
        os.utime(self._root + path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)
