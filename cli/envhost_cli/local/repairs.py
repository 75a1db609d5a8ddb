"""The repairs of `envhost doctor --repair`. Each changes only damaged files, and keeps a copy of them."""

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

from envhost_cli.errors import CommandError, say
from envhost_cli.local import redis_log
from envhost_cli.local.folder_checks import check_sqlite
from envhost_cli.local.inventory import take_inventory
from envhost_cli.local.redis_server import find_redis
from envhost_cli.local.resources import lock_folder
from envhost_store.archive import inspection
from envhost_store.archive.database import Database
from envhost_store.health.findings import Level
from envhost_store.settings import StoreSettings


def repair(settings: StoreSettings, part: str) -> str:
    """Repair the `log` or the `archive` while holding the data folder's lock, and return what was done."""
    lock = lock_folder(settings.data_dir)
    try:
        return _cut_log(settings.data_dir) if part == "log" else _replace_archive(settings)
    except OSError as error:
        raise CommandError(f"cannot repair the {part}: {error}") from error
    finally:
        os.close(lock)


def _cut_log(data_dir: Path) -> str:
    files = redis_log.files_of(data_dir)
    tail = redis_log.unreadable_tail(find_redis(say), files[-1]) if files else None
    if tail is None:
        return "The end of Redis's log needs no repair."
    copy = shutil.copy2(files[-1], _backup_folder(data_dir))
    with Path(copy).open("rb") as kept:
        os.fsync(kept.fileno())
    os.truncate(files[-1], tail.start)
    take_inventory(data_dir)
    return f"Dropped the last {tail.length:,} bytes of Redis's log. {copy} is the file as it was."


def _replace_archive(settings: StoreSettings) -> str:
    path = inspection.sqlite_path(settings.database)
    if path is None:
        raise CommandError("only a SQLite archive can be repaired, and ENVHOST_DATABASE_URL names none")
    path = path.resolve()
    is_lost = not inspection.size_of(path) and check_sqlite(settings.data_dir, path, whole=True).level is not Level.OK
    if not (is_lost or inspection.inspect(path, whole=True, leave_no_trace=True).damage):
        return "The archive needs no repair."
    done = "Began an empty archive."
    if remains := [each for suffix in ("", "-wal", "-shm") if (each := Path(f"{path}{suffix}")).exists()]:
        place = _backup_folder(path.parent)
        for file in remains:
            file.rename(place / file.name)
        done += f" What was left of the old one is in {place}."
    with contextlib.closing(Database(settings.database)) as database:
        database.migrate()
    return done


def _backup_folder(folder: Path) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"damaged-{time.strftime('%Y%m%d')}-", dir=folder))
