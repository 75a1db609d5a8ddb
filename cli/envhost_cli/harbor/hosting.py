"""Adds and removes an imported environment, and waits for the `envhost up` on that data folder to follow."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import httpx
from filelock import FileLock, Timeout

from envhost.client.address import find_address
from envhost.config import EnvConfig
from envhost.discovery import installed
from envhost.harbor.rows import read_rows
from envhost_cli.configuration import ConfigFile
from envhost_cli.errors import CommandError
from envhost_cli.harbor.engine import Engine
from envhost_cli.harbor.folder import Folder
from envhost_cli.harbor.importing import Importer, Report
from envhost_cli.harbor.reporting import describe, track
from envhost_cli.harbor.tasks import find_tasks
from envhost_cli.local.imported import imported, running_service
from envhost_cli.service_calls import call_service
from envhost_store.blobs import BlobError, BlobStore, open_blobs
from envhost_store.blobs.layout import pin_name
from envhost_store.settings import StoreSettings

_PATIENCE_S = 120.0
_PROBE_S = 3.0


class Host:
    """A data folder and its blob store. `url` is the URL of the service that runs on the folder, if there is one."""

    def __init__(self, data_dir: Path | None, gateway: str | None) -> None:
        self._settings = StoreSettings.load(data_dir=data_dir)
        self._is_named, self._gateway = data_dir is not None, gateway
        self.data_dir = self._settings.data_dir
        note = running_service(self.data_dir)
        self.url = note.url if note else None
        self._place = note.blobs if note else self._settings.blobs

    def add(self, name: str, source: Path, bases: Mapping[str, str], engine: Engine) -> tuple[Report, list[str]]:
        """Import the tasks and wait until they are served. Return the report and the notes for the operator."""
        folder, tasks, config = Folder(self.data_dir, name), find_tasks(source), ConfigFile().config
        own = config.envs.get(name, EnvConfig())
        self.require_same_service()
        if name in installed() or own.source or (name not in imported(self.data_dir) and self._entry(name)):
            raise CommandError(f"there is already an environment {name!r}; use another name")
        with self._using(folder) as blobs:
            importer = Importer(folder, blobs, engine, bases)
            report = importer.run(tasks, track)
            if report.imported and self.url:
                digest = read_rows(folder.path).digest
                self._wait(name, "serve", lambda entry: entry is not None and _serves(entry, digest))
                importer.release()
        return report, list(describe(report, name, own.sandbox))

    def has(self, name: str) -> bool:
        """Whether the environment was imported into this data folder, rather than added through a gateway."""
        return Folder.exists(self.data_dir, name)

    def has_pin(self, name: str) -> bool:
        """Whether the blob store pins an import. Under Compose and Kubernetes, that may be all that remains of one."""
        with contextlib.suppress(BlobError, CommandError):
            return any(open_blobs(self._place).objects.entries(pin_name(Folder(self.data_dir, name).pin_name)))
        return False

    def remove(self, name: str) -> None:
        """Remove an import. The folder is deleted last, so an interrupted removal can be repeated."""
        folder = Folder(self.data_dir, name)
        with self._using(folder) if self.has(name) else self._blobs() as blobs:
            if folder.withdraw() and self.url:
                self._wait(name, "drop", lambda entry: entry is None)
            blobs.pin(folder.pin_name, None)
            folder.remove()

    def require_same_service(self) -> None:
        """Refuse to change this data folder if the command's URL leads to a service that uses a different one."""
        if self._is_named or (self.url and not (self._gateway or os.environ.get("ENVHOST_URL"))):
            return
        address = find_address(self._gateway, None)
        if self.url:
            is_other = httpx.URL(address.url).port != httpx.URL(self.url).port or not address.loopback
        else:
            is_other = not address.loopback or _answers(address.url)
        if is_other:
            raise CommandError(
                f"cannot reach the blob store of the service at {address.url}, which does not run on the data folder "
                f"{self.data_dir}; give its folder as --data-dir, or for Compose and Kubernetes see "
                "docs/guides/hosting/harbor.md"
            )

    @contextlib.contextmanager
    def _blobs(self) -> Iterator[BlobStore]:
        try:
            yield open_blobs(self._place)
        except BlobError as error:
            raise CommandError(f"cannot use the blob store: {error}") from None

    @contextlib.contextmanager
    def _using(self, folder: Folder) -> Iterator[BlobStore]:
        try:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.path.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.path / ".lock", timeout=0), self._blobs() as blobs:
                yield blobs
        except Timeout:
            raise CommandError(f"another command is importing or removing {folder.name}; wait for it") from None
        except OSError as error:
            raise CommandError(f"cannot write to {folder.path}: {error}") from None

    def _entry(self, name: str) -> Any:
        listed = call_service(self.url, "GET", "envs")["envs"] if self.url else []
        return next((each for each in listed if each["name"] == name), None)

    def _wait(self, name: str, verb: str, holds: Callable[[Any], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while not holds(self._entry(name)):
            if time.monotonic() > deadline:
                raise CommandError(f"the service did not {verb} {name} within {_PATIENCE_S:g} s; see its log")
            time.sleep(0.2)


def _serves(entry: Mapping[str, Any], digest: str) -> bool:
    return entry["status"] == "up" and any(task.get("data_digest") == digest for task in entry["tasks"][:1])


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/livez", timeout=_PROBE_S, trust_env=False).is_success
    except httpx.HTTPError:
        return False
