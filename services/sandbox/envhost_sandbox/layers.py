"""Packs and unpacks layers. envhost's own layer format is a stored format.

An envhost layer is an uncompressed POSIX tar file, with each folder before its contents. A character device marks its
name as deleted, and a folder with the header `ENVHOST.opaque` hides that folder's contents in lower layers. No file
name is special. Modes and modification times are kept, to the nanosecond. Owners, extended attributes and sockets are
not.

An image's layer has OCI's format, in which `.wh.NAME` deletes `NAME` and `.wh..wh..opq` makes its folder opaque.
"""

import errno
import gzip
import os
import shutil
import stat
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import IO

from envhost_sandbox.errors import Unusable
from envhost_sandbox.view import MAX_PATH_BYTES, Node
from envhost_sandbox.writer import LayerWriter, Owner

ENTRY_BYTES = 4096
"""What an entry adds to the size of an unpacked layer, besides its content."""
MAX_LINK_BYTES = 1000
"""The limit on a symlink's target. XFS cannot store a target that is much longer."""
_OPAQUE_HEADER = "ENVHOST.opaque"
_WHITEOUT, _OPAQUE_WHITEOUT = ".wh.", ".wh..wh..opq"
_TYPES = {stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE, stat.S_IFIFO: tarfile.FIFOTYPE}
_EARLIEST_NS, _LATEST_NS = -(10**9 << 31), 10**9 << 33
_MAX_LINKS = 30_000
"""The limit on hard links to one file, since disks allow fewer than tmpfs does. The next link is stored as a copy."""
_CHUNK = 1 << 20


def pack(nodes: Iterable[Node], file: IO[bytes]) -> None:
    names = defaultdict[tuple[int, int], list[str]](list)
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
            if len(os.fsencode(info.linkname)) > MAX_LINK_BYTES:
                raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        elif info.isreg():
            same = names[status.st_dev, status.st_ino] if status.st_nlink > 1 else []
            if len(same) == _MAX_LINKS:
                same.clear()
            same.append(info.name)
            if len(same) > 1:
                info.type, info.linkname = tarfile.LNKTYPE, same[0]
            else:
                info.size = status.st_size
        file.write(info.tobuf(tarfile.PAX_FORMAT))
        if info.size:
            with open(node.source, "rb", buffering=0) as content:
                shutil.copyfileobj(content, file, _CHUNK)
            file.write(bytes(-info.size % tarfile.BLOCKSIZE))
    file.write(bytes(2 * tarfile.BLOCKSIZE))


def unpack(file: IO[bytes], folder: str, owner: Owner, *, oci: bool) -> int:
    """Unpack a layer into an empty folder, and return its size. Raise `Unusable` if it is malformed or escapes."""
    writer, size = LayerWriter(folder, owner), 0
    try:
        with tarfile.open(fileobj=file, mode="r:*" if oci else "r:") as archive:
            for info in archive:
                size += ENTRY_BYTES + info.size
                if path := _path(info.name):
                    _unpack_entry(archive, info, path, writer, oci)
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, ValueError, ArithmeticError) as error:
        raise Unusable(f"it is not a valid tar file, plain or compressed with gzip ({error})") from None
    writer.finish()
    return size


def _unpack_entry(archive: tarfile.TarFile, info: tarfile.TarInfo, path: str, writer: LayerWriter, oci: bool) -> None:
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
        if not 0 < len(os.fsencode(info.linkname)) < 4096:
            raise Unusable(f"the link {info.name!r} has no valid target")
        writer.symlink(path, info.linkname, mtime_ns)
    elif info.isfifo():
        writer.fifo(path, info.mode, mtime_ns)
    elif info.isreg() and (content := archive.extractfile(info)):
        writer.file(path, content, info.mode, mtime_ns)
    elif not oci:  # In envhost's format, a device marks a deletion. An image's devices are skipped.
        writer.delete(path)


def _path(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts or len(os.fsencode(name)) > MAX_PATH_BYTES or any(len(os.fsencode(each)) > 255 for each in parts):
        raise Unusable(f"it has the unsafe name {name[:300]!r}")
    return "".join(f"/{part}" for part in parts)


def _storable(mtime_ns: int) -> int:
    return min(max(mtime_ns, _EARLIEST_NS), _LATEST_NS)
