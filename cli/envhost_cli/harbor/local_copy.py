"""Finds an imported environment by its name, for the commands that load one in their own process."""

import os
from dataclasses import dataclass
from pathlib import Path

from envhost.discovery import folder_app, installed
from envhost.harbor.rows import ALL, read_tasks
from envhost_cli.local.imported import imported, running_service
from envhost_store.settings import StoreSettings


@dataclass(frozen=True)
class Imported:
    folder: Path
    blobs: str

    def use_here(self) -> None:
        """Make the sandbox service that this process starts use the blob store that contains the images."""
        os.environ["ENVHOST_BLOBS_URL"] = self.blobs

    def task_names(self) -> list[str]:
        return [each.id for each in read_tasks(self.folder) if each.id != ALL]


def find_imported(name: str) -> Imported | None:
    """Return None if nothing was imported under this name, or if an installed environment or a folder has it."""
    settings = StoreSettings.load()
    folder = imported(settings.data_dir).get(name)
    if not folder or name in installed() or (Path(name).is_dir() and folder_app(Path(name))):
        return None
    service = running_service(settings.data_dir)
    return Imported(folder, service.blobs if service else settings.blobs)
