"""`envhost up --reload`: replaces an environment's server when one of its files is saved.

The new server starts on its own socket while the old one keeps running, and takes over the old address only when it
responds. A save that cannot be imported therefore interrupts nothing, and steps do not wait for the import.
"""

import contextlib
import importlib.util
import logging
import os
import socket
import subprocess
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import watchfiles

from envhost.discovery import MANIFEST, LoadError, folder_app, installed
from envhost.source_files import root_of, source_files
from envhost_cli.local.environments import Served
from envhost_cli.local.supervisor import Part, kill, spawn
from envhost_cli.terminal import print_status

log = logging.getLogger(__name__)

_TICK_MS = 100
_LONGEST_BURST_MS = 500

_COMPARED_BYTES = 16 << 20

_Versions = dict[Path, tuple[int, int]]
"""Each file's size, and its change time or checksum. Data files use a checksum, since a server may rewrite them."""


class WatchedServer:
    """Starts an environment's server instead of the supervisor, and restarts it whenever its files change."""

    def __init__(self, served: Served, part: Part, address: Path, data_dir: Path) -> None:
        self.folders: set[Path] = set()
        """The folders to watch for this environment."""
        self.is_broken = False
        """Whether the server failed to start with the current files."""
        self._served, self._part, self._data_dir = served, part, data_dir
        self._address, self._next_address = address, address.with_name(address.name.replace("env", "new"))
        self._files: _Versions | None = None
        self._paths: set[Path] = set()
        """The environment's files, and the targets of those that are links."""
        self._starting: subprocess.Popen[bytes] | None = None
        self._stopping: list[subprocess.Popen[bytes]] = []
        self._crashes = 0
        part.is_started_by_supervisor = False

    def look(self) -> None:
        """Start a new server if any file has changed since the last one was started.

        A server that is still starting may be writing its own data files, so only a change to its code interrupts it.
        """
        root, files = _files_of(self._served)
        self._paths = files | {each.resolve() for each in files}
        own = {root, *(each.parent for each in self._paths)}
        # Watch subfolders too, since a module that is imported but not yet written may appear in one.
        self.folders = own | {each for folder in own for each in _subfolders(folder) if each != self._data_dir}
        versions = _versions_of(files)
        changed = {file for file, _ in versions.items() ^ (self._files or {}).items()}
        if self._files is None or any(_is_code(file) or not self._starting for file in changed):
            self._files = versions
            self._start()

    def may_concern(self, change: watchfiles.Change, path: Path) -> bool:
        """Filter out irrelevant changes, such as a growing log, because scanning the sources is slow."""
        if change is watchfiles.Change.modified:
            return path in self._paths
        return path.parent in self.folders

    def tend(self) -> None:
        self._stopping = [each for each in self._stopping if each.poll() is None]
        part = self._part
        if self._starting is None:
            if part.crashes > self._crashes and time.monotonic() >= part.restart_at:
                self._start()
        elif self._starting.poll() is not None:
            self._abandon_start()
            self.is_broken = True
            meanwhile = "its last good code is still served" if part.process else "it is not served"
            log.error("%s cannot start; see its message above. Until the next save, %s", part.name, meanwhile)
            self.look()
        elif _is_ready(self._next_address):
            self._next_address.replace(self._address)
            if part.process:
                part.process.terminate()
                self._stopping.append(part.process)
            if part.started_at:
                print_status(f"envhost has reloaded {self._served.name or self._served.target}")
            part.process, part.started_at, self._starting = self._starting, time.monotonic(), None
            self._crashes = part.crashes
            self.look()

    def close(self) -> None:
        self._abandon_start()
        for process in self._stopping:
            kill(process)

    def _start(self) -> None:
        self._abandon_start()
        # Python would reuse cached bytecode for a file whose size and modification second are unchanged.
        for file in self._files or ():
            if file.suffix == ".py":
                with contextlib.suppress(OSError):
                    Path(importlib.util.cache_from_source(str(file))).unlink()
        self._next_address.unlink(missing_ok=True)
        self.is_broken, self._crashes = False, self._part.crashes
        self._starting = spawn(self._part, [*self._part.command[:-1], f"unix:{self._next_address}"])

    def _abandon_start(self) -> None:
        if self._starting:
            kill(self._starting)
            self._starting = None


class Reloader:
    """Watches the servers' folders. It is not recursive, because a folder may contain a large virtual environment."""

    def __init__(self, servers: Sequence[WatchedServer]) -> None:
        self._servers = servers
        self._folders: set[Path] = set()
        self._must_poll = False
        self._changes: Iterator[set[tuple[watchfiles.Change, str]]] = iter(())
        for server in servers:
            server.look()

    @property
    def broken(self) -> int:
        return sum(server.is_broken for server in self._servers)

    def tend(self) -> None:
        """Wait a moment for changes, and act on them."""
        folders = {folder for server in self._servers for folder in server.folders if folder.is_dir()}
        changes = set[tuple[watchfiles.Change, str]]()
        if is_new_watch := folders != self._folders:
            self._folders = folders
            self._changes = watchfiles.watch(
                *folders,
                watch_filter=None,
                recursive=False,
                force_polling=self._must_poll or None,
                ignore_permission_denied=True,
                debounce=_LONGEST_BURST_MS,
                rust_timeout=_TICK_MS,
                yield_on_timeout=True,
            )
        try:
            changes = next(self._changes)
        except (FileNotFoundError, StopIteration):  # A folder was just deleted, or there is none to watch.
            self._folders = set()
            time.sleep(_TICK_MS / 1000)
        except (OSError, RuntimeError) as error:
            if self._must_poll:
                raise
            log.warning("the system cannot watch more folders (%s), so they are polled", error)
            self._folders, self._must_poll = set(), True
        for server in self._servers:
            # A new watch misses the files that were saved before it began, so scan them again.
            if is_new_watch or any(server.may_concern(change, Path(path)) for change, path in changes):
                server.look()
            server.tend()

    def close(self) -> None:
        for server in self._servers:
            server.close()


def _files_of(served: Served) -> tuple[Path, set[Path]]:
    """Return the environment's root folder, and its source files and manifests. Nothing is imported."""
    folder, app = served.folder, installed().get(served.target, served.target)
    places = [folder]
    if served.target not in installed() and ":" not in Path(served.target).name:
        folder, app = Path(served.target), ""
        places = [folder, folder.parent]
        with contextlib.suppress(LoadError, OSError):
            app = folder_app(folder) or ""
    module = app.partition(":")[0]
    for root in [*places, *_installed_root(module.partition(".")[0])]:
        if files := source_files(root, module):
            top = folder if served.target == str(folder) else root
            return top, files | {each / MANIFEST for each in (top, *(file.parent for file in files))}
    return folder, {each / MANIFEST for each in (folder, *_subfolders(folder))}


def _installed_root(package: str) -> list[Path]:
    with contextlib.suppress(ImportError, ValueError):
        if package and (spec := importlib.util.find_spec(package)) and spec.has_location and spec.origin:
            return [root_of(package, Path(spec.origin))]
    return []


def _subfolders(folder: Path) -> list[Path]:
    try:
        names = [entry.name for entry in os.scandir(folder) if entry.is_dir()]
    except OSError:
        return []
    return [folder / name for name in names if not name.startswith((".", "__pycache__"))]


def _versions_of(files: set[Path]) -> _Versions:
    versions = {}
    for file in files:
        with contextlib.suppress(OSError):
            status = file.stat()
            is_compared = not _is_code(file) and status.st_size <= _COMPARED_BYTES
            versions[file] = status.st_size, zlib.crc32(file.read_bytes()) if is_compared else status.st_ctime_ns
    return versions


def _is_code(file: Path) -> bool:
    return file.suffix == ".py" or file.name == MANIFEST


def _is_ready(address: Path) -> bool:
    """Whether the server is ready. It sends its greeting only after it has loaded the environment."""
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
        probe.settimeout(0.2)
        probe.connect(str(address))
        return bool(probe.recv(1))
    return False
