"""Records which files a data folder contains.

Without this record, a deleted file would look like a new one, and a log that was truncated between two writes would
look intact.
"""

import contextlib
from pathlib import Path

import msgspec

from envhost_cli.local import redis_log
from envhost_cli.output import write_atomically
from envhost_store.archive.inspection import size_of

ARCHIVE = "archive.sqlite"
BLOBS = "blobs"
_FILE = "inventory.json"


class Inventory(msgspec.Struct):
    has_archive: bool = False
    log_bytes: dict[str, int] = {}
    """The size of each file of Redis's log, by name. A file only grows, until Redis replaces it with a new one."""
    has_blobs: bool = False


def read_inventory(data_dir: Path) -> Inventory | None:
    """Return None if there is no readable inventory, as in a folder that an earlier release wrote."""
    try:
        return msgspec.json.decode((data_dir / _FILE).read_bytes(), type=Inventory)
    except (OSError, ValueError):
        return None


def take_inventory(data_dir: Path) -> None:
    """Update the inventory. A missing archive or blob store stays on record, and a failure keeps the old record."""
    with contextlib.suppress(OSError):
        old = read_inventory(data_dir) or Inventory()
        has_archive = old.has_archive or size_of(data_dir / ARCHIVE) > 0
        has_blobs = old.has_blobs or (data_dir / BLOBS).is_dir()
        log_bytes = {file.name: size_of(file) for file in redis_log.files_of(data_dir)}
        write_atomically(data_dir / _FILE, msgspec.json.encode(Inventory(has_archive, log_bytes, has_blobs)))
