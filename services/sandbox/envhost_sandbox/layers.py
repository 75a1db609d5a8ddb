"""Packs and unpacks layers. Our own format is a stored one.

A layer of ours is an uncompressed POSIX tar file, with each folder before its content. A character device deletes its
name, and a folder with the header `ENVHOST.opaque` hides what lower layers have in it. No name is special. Modes and
modification times are kept, to the nanosecond. Owners, extended attributes and sockets are not.

An image's layer has OCI's format, in which `.wh.NAME` deletes `NAME` and `.wh..wh..opq` makes its folder opaque.
"""

import os
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterable
from decimal import Decimal
from typing import IO

from envhost_sandbox.errors import Unusable
from envhost_sandbox.view import MAX_PATH_BYTES, OPAQUE, Node, remove_tree

ENTRY_BYTES = 4096
"""What an entry adds to the size of an unpacked layer, besides its content."""
_OPAQUE_HEADER = "ENVHOST.opaque"
_WHITEOUT, _OPAQUE_WHITEOUT = ".wh.", ".wh..wh..opq"
_TYPES = {stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE, stat.S_IFIFO: tarfile.FIFOTYPE}
_EARLIEST_NS, _LATEST_NS = -(10**9 << 31), 10**9 << 33
_CHUNK = 1 << 20

Owner = tuple[int, int]


def pack(nodes: Iterable[Node], file: IO[bytes]) -> None:
    first_names: dict[tuple[int, int], str] = {}
    for node in nodes:
        if not node.path:
            continue
        status, info = node.status, tarfile.TarInfo(node.path[1:])
        info.type = tarfile.CHRTYPE if node.is_deleted else _TYPES.get(stat.S_IFMT(status.st_mode), tarfile.REGTYPE)
        if not node.is_deleted:
            info.mode = stat.S_IMODE(status.st_mode)
            info.pax_headers = {"mtime": f"{Decimal(_storable(status.st_mtime_ns)).scaleb(-9):f}"}
        if node.opaque:
            info.pax_headers = {**info.pax_headers, _OPAQUE_HEADER: "y"}
        if info.issym():
            info.linkname = os.readlink(node.source)
        elif info.isreg() and (first := first_names.setdefault((status.st_dev, status.st_ino), info.name)) != info.name:
            info.type, info.linkname = tarfile.LNKTYPE, first
        elif info.isreg():
            info.size = status.st_size
        file.write(info.tobuf(tarfile.PAX_FORMAT))
        if info.size:
            with open(node.source, "rb", buffering=0) as content:
                shutil.copyfileobj(content, file, _CHUNK)
            file.write(bytes(-info.size % tarfile.BLOCKSIZE))
    file.write(bytes(2 * tarfile.BLOCKSIZE))


def unpack(file: IO[bytes], folder: str, owner: Owner, *, oci: bool) -> int:
    """Fill an empty folder, and return the layer's size. Raises `Unusable` if it is malformed or leads outside."""
    writer, size = LayerWriter(folder, owner), 0
    try:
        with tarfile.open(fileobj=file, mode="r:*" if oci else "r:") as archive:
            for info in archive:
                size += ENTRY_BYTES + info.size
                if path := _path(info.name):
                    _unpack_entry(archive, info, path, writer, oci)
    except (tarfile.TarError, EOFError, zlib.error, ValueError, ArithmeticError) as error:
        raise Unusable(f"it is not a valid tar file, plain or compressed with gzip ({error})") from None
    writer.finish()
    return size


def _unpack_entry(archive: tarfile.TarFile, info: tarfile.TarInfo, path: str, writer: "LayerWriter", oci: bool) -> None:
    parent, _, name = path.rpartition("/")
    mtime_ns = _storable(int(Decimal(info.pax_headers.get("mtime", info.mtime)).scaleb(9)))
    if oci and name == _OPAQUE_WHITEOUT:
        writer.make_opaque(parent)
    elif oci and name.startswith(_WHITEOUT):
        if name.removeprefix(_WHITEOUT) in ("", ".", ".."):
            raise Unusable(f"it has the unsafe name {info.name!r}")
        writer.delete(f"{parent}/{name.removeprefix(_WHITEOUT)}")
    elif info.isdir():
        writer.folder(path, info.mode, mtime_ns)
        if not oci and _OPAQUE_HEADER in info.pax_headers:
            writer.make_opaque(path)
    elif info.islnk():
        writer.hard_link(path, _path(info.linkname))
    elif info.issym():
        writer.symlink(path, info.linkname, mtime_ns)
    elif info.isfifo():
        writer.fifo(path, info.mode, mtime_ns)
    elif info.isreg() and (content := archive.extractfile(info)):
        writer.file(path, content, info.mode, mtime_ns)
    elif not oci:  # An image's devices are left out.
        writer.delete(path)


def _path(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts or len(os.fsencode(name)) > MAX_PATH_BYTES or any(len(os.fsencode(each)) > 255 for each in parts):
        raise Unusable(f"it has the unsafe name {name[:300]!r}")
    return "".join(f"/{part}" for part in parts)


def _storable(mtime_ns: int) -> int:
    return min(max(mtime_ns, _EARLIEST_NS), _LATEST_NS)


class LayerWriter:
    """Fills an empty layer. It remembers what it has made, so it writes through no link. A later entry replaces."""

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
        """Hide what lower layers have at this path."""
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
        """Make way for an entry, and return its place."""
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
