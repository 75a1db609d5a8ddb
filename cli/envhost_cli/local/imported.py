"""Serves the environments that `envhost envs add --harbor` writes to the data folder, and follows their changes."""

import contextlib
import hashlib
import time
from collections.abc import Collection
from pathlib import Path

import msgspec

from envhost.config import Config
from envhost.harbor.rows import ROWS
from envhost_cli.local.environments import Served, variables_for
from envhost_cli.local.parts import environment_part, imported_list
from envhost_cli.local.resources import is_in_use
from envhost_cli.local.supervisor import Part, Supervisor
from envhost_cli.output import write_atomically
from envhost_store.settings import StoreSettings, socket_dir

PARENT = "harbor"
_LOOK_EVERY_S = 0.25
_NOTE = "service.json"


class ServiceNote(msgspec.Struct):
    """The settings of a running `envhost up` that other commands need, stored in its data folder."""

    url: str
    blobs: str


def write_note(data_dir: Path, url: str, blobs: str) -> None:
    note = ServiceNote(url, blobs if "://" in blobs else str(Path(blobs).absolute()))
    with contextlib.suppress(OSError):
        write_atomically(socket_dir(data_dir) / _NOTE, msgspec.json.encode(note))


def running_service(data_dir: Path) -> ServiceNote | None:
    if not is_in_use(data_dir):
        return None
    try:
        return msgspec.json.decode((socket_dir(data_dir) / _NOTE).read_bytes(), type=ServiceNote)
    except (OSError, ValueError):
        return None


def imported(data_dir: Path) -> dict[str, Path]:
    """Return the folders whose import has finished at least once, by name."""
    return {rows.parent.name: rows.parent for rows in sorted((data_dir.absolute() / PARENT).glob(f"*/{ROWS}"))}


class ImportedServers:
    """Runs a server for each imported environment, and lists their addresses for the gateway and the worker."""

    def __init__(self, settings: StoreSettings, config: Config, supervisor: Supervisor, taken: Collection[object]):
        """`taken` contains the names of the other environments, which take precedence."""
        self._settings, self._config, self._supervisor, self._taken = settings, config, supervisor, taken
        self._servers: dict[str, tuple[Part, tuple[int, int]]] = {}
        self._listed: str | None = None
        self._looked_at = 0.0

    def tend(self) -> None:
        if time.monotonic() < self._looked_at + _LOOK_EVERY_S:
            return
        self._looked_at = time.monotonic()
        found = {}
        for name, folder in imported(self._settings.data_dir).items():
            with contextlib.suppress(OSError):
                status = (folder / ROWS).stat()
                found[name] = folder, (status.st_ino, status.st_mtime_ns)
        for name, (part, version) in list(self._servers.items()):
            if name not in found or found[name][1] != version:
                self._supervisor.remove(part)
                del self._servers[name]
        for name, (folder, version) in found.items():
            if name not in self._servers and name not in self._taken:
                served = Served(str(folder), folder.parent, name, variables_for(self._config, name))
                # A name may be too long for a socket's path.
                part = environment_part(self._settings, hashlib.sha256(name.encode()).hexdigest()[:12], served)
                self._supervisor.parts.append(part)
                self._servers[name] = part, version
        listed = "".join(f"{name}={part.command[-1]}\n" for name, (part, _) in self._servers.items())
        if listed != self._listed:
            with contextlib.suppress(OSError):  # If the disk is full, keep running and retry later.
                write_atomically(imported_list(self._settings), listed.encode())
                self._listed = listed
