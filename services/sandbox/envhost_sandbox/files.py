"""The `Read`, `Write` and `Take` operations. They never run a program from the sandbox."""

import contextlib
import errno
import os
import posixpath
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from envhost.shell.messages import MAX_READ_BYTES, Read, ShellResult, Take, Write
from envhost_sandbox import linux
from envhost_sandbox.bases import KERNEL_FOLDERS, cover
from envhost_sandbox.view import Node, child, walk
from envhost_sandbox.workspace import LimitExceeded, Workspace
from envhost_sandbox.writer import LayerWriter

_SERVICE_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO)


class FileError(Exception):
    """An error caused by the workspace's own files. It is reported as a result, and not as a failure of the service."""

    def __init__(self, number: int, path: str) -> None:
        self.name = errno.errorcode[number]
        self.path = path


def read(workspace: Workspace, operation: Read) -> ShellResult:
    root, path = _mount(workspace), _absolute(workspace, operation.path)
    with _as_file_error(operation.path), _opened(root, path) as descriptor:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise FileError(errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL, operation.path)
        if status.st_size > MAX_READ_BYTES:
            raise FileError(errno.EFBIG, operation.path)
        if status.st_uid != workspace.storage.owner[0]:  # A host file: check that a command could read it.
            with linux.file_rights_of(*workspace.storage.owner):
                os.close(linux.open_beneath(root, path, os.O_RDONLY))
        content = Path(linux.path_of(descriptor)).read_bytes()
    return ShellResult(workspace.save(workspace.snapshot), content=content, path=operation.path)


def write(workspace: Workspace, operation: Write) -> ShellResult:
    if not operation.files:
        return ShellResult(workspace.save(workspace.snapshot))
    root = _mount(workspace)
    for path, content in operation.files.items():
        with _as_file_error(path):
            _write_file(workspace, root, _absolute(workspace, path), content, operation.executable)
    return _commit(workspace, list(operation.files))


def take(workspace: Workspace, operation: Take) -> ShellResult:
    source = Workspace(workspace.storage, workspace.stack, operation.source, workspace.limits)
    paths = {PurePosixPath(posixpath.normpath(_absolute(workspace, path))): path for path in operation.paths}
    if PurePosixPath("/") in paths:
        ours, theirs = workspace.snapshot, source.snapshot
        whole = replace(theirs, directory=ours.directory, variables=ours.variables, keeps=ours.keeps)
        return ShellResult(workspace.save(whole))
    fixed = [*KERNEL_FOLDERS, *(workspace.storage.bases.shown if workspace.snapshot.image is None else ())]
    theirs_root, ours_root = source.view(), workspace.view()
    writer = LayerWriter(workspace.make_upper(), workspace.storage.owner)
    for path, given in paths.items():
        if any(path.is_relative_to(each) for each in fixed):
            raise FileError(errno.EROFS, given)
        if paths.keys().isdisjoint(path.parents):
            with _as_file_error(given):
                _take_path(writer, theirs_root, ours_root, path)
    writer.finish()
    return _commit(workspace, operation.paths)


def _take_path(writer: LayerWriter, theirs: Node | None, ours: Node | None, path: PurePosixPath) -> None:
    folders = []
    for name in path.parts[1:-1]:
        theirs, ours = child(theirs, name), child(ours, name)
        if theirs and stat.S_ISLNK(theirs.status.st_mode):
            raise OSError(errno.ELOOP, "a link is on the way")
        folders.append(ours if ours and ours.is_folder else theirs)
    theirs, ours = child(theirs, path.name), child(ours, path.name)
    if not (theirs or ours):
        return
    for folder in filter(None, folders):
        writer.folder(folder.path, folder.status.st_mode, folder.status.st_mtime_ns)
    if ours:
        writer.delete(str(path))
    first_names: dict[tuple[int, int], str] = {}
    for node in walk(theirs) if theirs else ():
        status = node.status
        if node.is_folder:
            writer.folder(node.path, status.st_mode, status.st_mtime_ns)
        elif stat.S_ISLNK(status.st_mode):
            writer.symlink(node.path, os.readlink(node.source), status.st_mtime_ns)
        elif stat.S_ISFIFO(status.st_mode):
            writer.fifo(node.path, status.st_mode, status.st_mtime_ns)
        elif (first := first_names.setdefault((status.st_dev, status.st_ino), node.path)) != node.path:
            writer.hard_link(node.path, first)
        else:
            with open(node.source, "rb") as content:
                writer.file(node.path, content, status.st_mode, status.st_mtime_ns)


def _write_file(workspace: Workspace, root: int, path: str, content: bytes, executable: bool) -> None:
    """Write a file. A link or a FIFO at the path is replaced, so that it cannot redirect or swallow the content."""
    parent, _, name = path.rpartition("/")
    if name in ("", ".", ".."):
        raise OSError(errno.EISDIR, "it names a folder")
    _make_folders(workspace, root, parent)
    with _opened(root, f"{parent}/") as folder:
        mode = 0o644
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(name, dir_fd=folder)
            mode = stat.S_IMODE(status.st_mode) if stat.S_ISREG(status.st_mode) else mode
            os.unlink(name, dir_fd=folder)
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder), "wb") as file:
            os.fchown(file.fileno(), *workspace.storage.owner)
            os.fchmod(file.fileno(), mode | 0o111 * executable)
            file.write(content)


def _make_folders(workspace: Workspace, root: int, path: str) -> None:
    with contextlib.suppress(FileNotFoundError), _opened(root, f"{path}/"):
        return
    reached = "/"
    for name in filter(None, path.split("/")):
        with _opened(root, reached) as folder, contextlib.suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
            os.chown(name, *workspace.storage.owner, dir_fd=folder)
        reached += f"{name}/"


def _mount(workspace: Workspace) -> int:
    workspace.make_upper()
    root = workspace.mount()
    for folder in KERNEL_FOLDERS:
        cover(root, Path(folder))
    return root


def _commit(workspace: Workspace, paths: Sequence[str]) -> ShellResult:
    try:
        return workspace.commit(workspace.snapshot)
    except LimitExceeded as error:
        raise FileError(error.errno or errno.ENOSPC, paths[0]) from None


def _absolute(workspace: Workspace, path: str) -> str:
    if "\0" in path:
        raise FileError(errno.EINVAL, path)
    return "/" + posixpath.join(workspace.snapshot.directory, path).lstrip("/")


@contextlib.contextmanager
def _opened(root: int, path: str) -> Iterator[int]:
    descriptor = linux.open_beneath(root, path, os.O_PATH)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _as_file_error(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not error.errno or error.errno in _SERVICE_ERRNOS:
            raise
        raise FileError(error.errno, path) from None
