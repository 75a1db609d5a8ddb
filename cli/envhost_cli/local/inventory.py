"""The record of what a data folder holds. Without it, a file that was removed or cut between two writes looks new."""

import contextlib
from pathlib import Path

import msgspec

from envhost_cli.local import redis_log
from envhost_store.archive.inspection import size_of

ARCHIVE = "archive.sqlite"
BLOBS = "blobs"
_FILE = "inventory.json"


class Inventory(msgspec.Struct):
    has_archive: bool = False
    log_bytes: dict[str, int] = {}
    """By the name of each file of Redis's log. Such a file only grows, until one of another name replaces it."""
    has_blobs: bool = False


def read_inventory(data_dir: Path) -> Inventory | None:
    """None if there is none that can be read, as in a folder that an earlier release wrote."""
    try:
        return msgspec.json.decode((data_dir / _FILE).read_bytes(), type=Inventory)
    except (OSError, ValueError):
        return None


def take_inventory(data_dir: Path) -> None:
    """An archive or a blob store that has vanished stays on record. A failure leaves the last record in place."""
    with contextlib.suppress(OSError):
        old = read_inventory(data_dir) or Inventory()
        has_archive = old.has_archive or size_of(data_dir / ARCHIVE) > 0
        has_blobs = old.has_blobs or (data_dir / BLOBS).is_dir()
        log_bytes = {file.name: size_of(file) for file in redis_log.files_of(data_dir)}
        draft = data_dir / f"{_FILE}.new"
        draft.write_bytes(msgspec.json.encode(Inventory(has_archive, log_bytes, has_blobs)))
        draft.replace(data_dir / _FILE)
