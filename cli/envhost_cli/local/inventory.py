"""The record of what a data folder holds. Without it, a file that was removed or cut between two writes looks new."""

import contextlib
from pathlib import Path

import msgspec

from envhost_cli.local import redis_log
from envhost_store.archive.inspection import size_of

ARCHIVE = "archive.sqlite"
_FILE = "inventory.json"


class Inventory(msgspec.Struct):
    has_archive: bool = False
    log_bytes: dict[str, int] = {}
    """By the name of each file of Redis's log. Such a file only grows, until one of another name replaces it."""


def read_inventory(data_dir: Path) -> Inventory | None:
    """None if there is none that can be read, as in a folder that an earlier release wrote."""
    try:
        return msgspec.json.decode((data_dir / _FILE).read_bytes(), type=Inventory)
    except (OSError, ValueError):
        return None


def take_inventory(data_dir: Path) -> None:
    """An archive that has vanished stays on record. A failure, as on a full disk, leaves the last record in place."""
    with contextlib.suppress(OSError):
        has_archive = (read_inventory(data_dir) or Inventory()).has_archive or size_of(data_dir / ARCHIVE) > 0
        log_bytes = {file.name: size_of(file) for file in redis_log.files_of(data_dir)}
        draft = data_dir / f"{_FILE}.new"
        draft.write_bytes(msgspec.json.encode(Inventory(has_archive, log_bytes)))
        draft.replace(data_dir / _FILE)
