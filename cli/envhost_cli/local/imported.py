"""Serves the environments that `envhost envs add --harbor` puts in the data folder, as they come, change and go."""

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
from envhost_store.settings import StoreSettings, socket_dir

PARENT = "harbor"
_LOOK_EVERY_S = 0.25
_NOTE = "service.json"


class ServiceNote(msgspec.Struct):
    """What a command needs to know of the `envhost up` that has the data folder."""

    url: str
    blobs: str


def write_note(data_dir: Path, url: str, blobs: str) -> None:
    note = ServiceNote(url, blobs if "://" in blobs else str(Path(blobs).absolute()))
    with contextlib.suppress(OSError):
        _replace(socket_dir(data_dir) / _NOTE, msgspec.json.encode(note))


def running_service(data_dir: Path) -> ServiceNote | None:
    if not is_in_use(data_dir):
        return None
    try:
        return msgspec.json.decode((socket_dir(data_dir) / _NOTE).read_bytes(), type=ServiceNote)
    except (OSError, ValueError):
        return None


def imported(data_dir: Path) -> dict[str, Path]:
    """The folders whose import has finished at least once, by name."""
    return {rows.parent.name: rows.parent for rows in sorted((data_dir.absolute() / PARENT).glob(f"*/{ROWS}"))}


class ImportedServers:
    """Keeps a server for each, and the list of their addresses, which the gateway and the worker follow."""

    def __init__(self, settings: StoreSettings, config: Config, supervisor: Supervisor, taken: Collection[object]):
        """`taken` has the names of the other environments, which come first."""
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
            with contextlib.suppress(OSError):  # On a full disk, the service goes on, and this is tried again.
                _replace(imported_list(self._settings), listed.encode())
                self._listed = listed


def _replace(path: Path, content: bytes) -> None:
    (draft := path.with_suffix(".new")).write_bytes(content)
    draft.replace(path)
