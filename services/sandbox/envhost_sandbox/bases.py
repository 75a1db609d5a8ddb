"""The layers beneath a workspace's own: the host's programs, and the files that every sandbox receives."""

import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from envhost_sandbox import linux
from envhost_sandbox.namespaces import STAGE
from envhost_sandbox.writer import LayerWriter, Owner

NAMESERVER = "10.0.2.3"
HOSTNAME = "sandbox"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
KERNEL_FOLDERS = ("/dev", "/proc")

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_COPIED_FROM_ETC = (
    *("alternatives", "ld.so.cache", "os-release", "debian_version", "mime.types", "protocols", "services", "magic"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust/extracted", "ca-certificates"),
    *("fonts", "terminfo", "python3*", "perl", "java-*", "R"),
)
"""Parts of installed programs that distributions keep in /etc. Only what every user may read is copied."""
_MACHINE_FILES = {
    "/etc/passwd": "root:x:0:0:root:/root:/bin/bash\nnobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
    "/etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}
_COMMON_FILES = {
    "/etc/hostname": f"{HOSTNAME}\n",
    "/etc/hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
    "/etc/resolv.conf": f"nameserver {NAMESERVER}\n",
}


class Bases:
    """Builds the base layers in memory. No sandbox may see the `private` folders, even inside a visible folder."""

    def __init__(self, programs: Sequence[Path], private: Sequence[Path], owner: Owner) -> None:
        self.machine = f"{STAGE}/machine"
        """The layer that is used when a snapshot has no image."""
        self.common = f"{STAGE}/common"
        """The layer just above the image."""
        system = [Path(each) for each in _SYSTEM_FOLDERS]
        wanted = {*programs, *(each for each in system if each.is_dir() and not each.is_symlink())}
        self.shown = sorted(each for each in wanted if not {*wanted, *system}.intersection(each.parents))
        self.search_path = ":".join([*(str(each / "bin") for each in programs if (each / "bin").is_dir()), SYSTEM_PATH])
        self._hidden = [
            folder / each.relative_to(folder.resolve())
            for folder in self.shown
            for each in (each.resolve() for each in private)
            if each.is_relative_to(folder.resolve())
        ]
        self._make_machine_layer([each for each in system if each.is_symlink()], owner)
        _start_layer(self.common, _COMMON_FILES, KERNEL_FOLDERS, owner).finish()
        for number, folder in enumerate(self.shown):
            _bind_read_only(folder, f"{STAGE}/programs-{number}")

    def mount_programs(self, root: int) -> None:
        for number, folder in enumerate(self.shown):
            with folder_in(root, folder) as target:
                if target:
                    linux.mount(f"{STAGE}/programs-{number}", target, flags=linux.MS_BIND | linux.MS_REC)
        for folder in self._hidden:
            cover(root, folder)

    def _make_machine_layer(self, links: list[Path], owner: Owner) -> None:
        writer = _start_layer(self.machine, _MACHINE_FILES, ("/home", "/run", "/workspace"), owner)
        for name, mode in (("/root", 0o700), ("/tmp", 0o1777), ("/var/tmp", 0o1777)):
            writer.folder(name, mode, 0)
        for link in links:
            writer.symlink(str(link), str(link.readlink()), 0)
        writer.symlink("/etc/mtab", "/proc/self/mounts", 0)
        pending = [path for pattern in _COPIED_FROM_ETC for path in Path("/etc").glob(pattern)]
        for path in pending:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                status = path.lstat()
                if stat.S_ISLNK(status.st_mode):
                    writer.symlink(str(path), str(path.readlink()), 0)
                elif stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IROTH:
                    pending.extend(path.iterdir())
                elif stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IROTH:
                    writer.file(str(path), io.BytesIO(path.read_bytes()), status.st_mode, status.st_mtime_ns)
        for folder in self.shown:
            writer.folder(str(folder), 0o755, 0)
        writer.finish()


def cover(root: int, folder: Path) -> None:
    """Mount an empty read-only folder over `folder`, if it exists."""
    with folder_in(root, folder) as target:
        if target:
            linux.mount_tmpfs(target, "mode=755", linux.MS_RDONLY)


@contextlib.contextmanager
def folder_in(root: int, folder: Path) -> Iterator[str | None]:
    """Yield a path to mount on, or None if there is no such folder.

    Links are refused, since a command may plant one.
    """
    try:
        descriptor = linux.open_beneath(root, str(folder), os.O_PATH | os.O_DIRECTORY, linux.RESOLVE_NO_SYMLINKS)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES):
            raise
        yield None
        return
    try:
        yield linux.path_of(descriptor)
    finally:
        os.close(descriptor)


def _start_layer(place: str, files: dict[str, str], folders: Sequence[str], owner: Owner) -> LayerWriter:
    Path(place).mkdir()
    writer = LayerWriter(place, owner)
    for path, text in files.items():
        writer.file(path, io.BytesIO(text.encode()), 0o644, 0)
    for path in folders:
        writer.folder(path, 0o755, 0)
    return writer


def _bind_read_only(folder: Path, place: str) -> None:
    Path(place).mkdir()
    linux.mount(str(folder), place, flags=linux.MS_BIND | linux.MS_REC)
    flags = linux.MS_REMOUNT | linux.MS_BIND | linux.MS_RDONLY | linux.MS_NOSUID | linux.MS_NODEV
    for _, _, _, _, point, *_ in linux.mounts():
        if Path(point).is_relative_to(place):
            try:
                kept = os.statvfs(point).f_flag & linux.MS_NOEXEC
            except (FileNotFoundError, PermissionError):  # A sandbox cannot reach this mount either.
                continue
            linux.mount("none", point, flags=flags | kept)
