"""Checks a data folder for damage, and reports what was lost and how to recover. It changes nothing."""

import os
import shlex
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from envhost_cli.local import redis_log
from envhost_cli.local.inventory import ARCHIVE, BLOBS, Inventory, read_inventory
from envhost_cli.local.redis_log import Damage, Tail
from envhost_cli.terminal import shortened_list
from envhost_store.archive import inspection
from envhost_store.archive.inspection import size_of
from envhost_store.blobs.checks import check_blobs
from envhost_store.health.checks import check_revision
from envhost_store.health.findings import Finding, Level

_EPISODES_NAMED = 5
_RESTORE = "Restore the data folder from a backup"


def check_log(data_dir: Path, program: str | None, *, is_running: bool = False) -> Iterator[Finding]:
    """Check Redis's log, with the Redis `program` if there is one."""
    try:
        yield from _check_log(data_dir, program, is_running)
    except OSError as error:
        remedy = "See that it belongs to this user. Redis checks it again as it starts."
        yield Finding(Level.WARNING, f"Redis's log in {data_dir} cannot be checked ({error}).", remedy)


def _check_log(data_dir: Path, program: str | None, is_running: bool) -> Iterator[Finding]:
    recorded = (read_inventory(data_dir) or Inventory()).log_bytes
    folder, files = redis_log.folder_of(data_dir), redis_log.files_of(data_dir)
    start_afresh = f"{_RESTORE}. Or move {folder} away, which loses every episode that is not yet archived."
    if not files:
        if redis_log.manifest_of(data_dir).exists() or any(map(size_of, folder.glob("*.aof"))):
            message = f"{redis_log.manifest_of(data_dir)}, which lists the files of Redis's log, is missing or damaged."
            yield Finding(Level.ERROR, message, start_afresh)
        elif any(recorded.values()):
            message = f"Redis's log, {folder}, is gone, and with it every episode that was not yet archived."
            yield Finding(Level.WARNING, message, f"{_RESTORE} if you need them.")
        return
    found = []
    for file in files:
        if not file.exists():
            found.append(Finding(Level.ERROR, f"{file}, a part of Redis's log, is missing.", start_afresh))
            continue
        tail = redis_log.unreadable_tail(program, file) if program else None
        if tail and is_running and file == files[-1] and tail.damage is Damage.UNFINISHED:
            tail = None  # Redis is in the middle of that write.
        lost_bytes = recorded.get(file.name, 0) - (tail.start if tail else size_of(file))
        if tail and file != files[-1]:
            message = f"{file}, an earlier part of Redis's log, is damaged at byte {tail.start:,}."
            found.append(Finding(Level.ERROR, message, start_afresh))
        elif tail:
            found.append(_describe_tail(data_dir, file, tail, lost_bytes))
        elif lost_bytes > 0:
            message = f"Redis's log, {file}, was cut short: it has lost at least its last {lost_bytes:,} bytes."
            found.append(Finding(Level.WARNING, message, f"Acknowledged steps may be gone. {_RESTORE} to have them."))
    verdict = "is whole" if program else "has all its files. Reading them needs a Redis program"
    yield from found or [Finding(Level.OK, f"Redis's log {verdict}.")]


def _describe_tail(data_dir: Path, file: Path, tail: Tail, lost_bytes: int) -> Finding:
    dropped = f"its last {tail.length:,} bytes"
    if tail.episode_ids:
        dropped += f", with writes to the episodes {shortened_list(tail.episode_ids, _EPISODES_NAMED)}"
    if lost_bytes > 0 or tail.damage is Damage.GARBLED:
        loss = "That part of the log was once whole, so acknowledged steps may be lost, and only a backup has them."
    else:
        loss = "If a crash, a power cut or a full disk did this, no acknowledged step is lost."
    if lost_bytes > tail.length:
        loss += f" At least {lost_bytes - tail.length:,} later bytes are gone too, with writes to any episode."
    if tail.damage is Damage.UNFINISHED:
        message = f"Redis's log, {file}, is truncated in the middle of a write. Starting drops {dropped}."
        return Finding(Level.WARNING, message, loss)
    what = "ends in zeros" if tail.damage is Damage.ZEROS else f"is damaged at byte {tail.start:,}"
    remedy = f"Run `{_repair(data_dir, 'log')}`, which keeps a copy and then drops {dropped}. {loss}"
    return Finding(Level.ERROR, f"Redis's log, {file}, {what}, so Redis cannot load it.", remedy)


def check_sqlite(data_dir: Path, path: Path, *, whole: bool) -> Finding:
    """Check the archive's file. Unless `whole` is set, only the end of a large file is checked."""
    try:
        size = size_of(path)
        if path.exists() and not os.access(path, os.R_OK | os.W_OK):
            raise PermissionError("this user may not read and write it")
        found = inspection.inspect(path, whole=whole or size <= inspection.READ_WHOLE_BYTES, leave_no_trace=True)
        if not size and (loss := _check_for_loss(data_dir, path)):
            return loss
    except (OSError, sqlite3.Error) as error:
        message = f"The archive, {path}, cannot be opened ({error})."
        return Finding(Level.WARNING, message, "Nothing is archived until it can be. Check its owner and its mode.")
    if found.damage:
        effect = "Ended episodes wait in Redis. Steps go on, unless they need a key, since the archive holds the keys."
        message = f"The archive, {path}, is damaged ({found.damage}). {effect}"
        return Finding(Level.WARNING, message, f"Stop the service. {_replace_archive(data_dir)}")
    return check_revision(f"The archive, {path},", found.revision)


def _check_for_loss(data_dir: Path, path: Path) -> Finding | None:
    """Report an archive that has disappeared.

    A certain loss is an error, because new episodes would go into an archive that cannot be merged with the backup.
    """
    inventory, is_in_folder = read_inventory(data_dir), path.resolve() == data_dir.resolve() / ARCHIVE
    was_used = is_in_folder and inventory is None and any(map(size_of, redis_log.files_of(data_dir)))
    is_on_record = is_in_folder and inventory is not None and inventory.has_archive
    if is_on_record or size_of(inspection.write_ahead_log(path)) or (was_used and path.exists()):
        message = f"The archive, {path}, is {'empty' if path.exists() else 'missing'}, though there was one."
        return Finding(Level.ERROR, message, _replace_archive(data_dir))
    if was_used:  # An earlier release kept no inventory, and its archive may have been in PostgreSQL.
        message = f"The archive, {path}, is missing, though the data folder has been used. Starting makes an empty one."
        return Finding(Level.WARNING, message, "If there was one, stop the service and restore it from a backup.")
    return None


def check_blob_store(data_dir: Path, place: str) -> Finding:
    """Check the blob store. Its loss is only a warning, because a backup can be merged into a new store later."""
    folder = data_dir.resolve() / BLOBS
    if place == str(folder) and (read_inventory(data_dir) or Inventory()).has_blobs and not folder.is_dir():
        message = f"The blob store, {folder}, is gone, and with it every episode's files and every imported image."
        return Finding(
            Level.WARNING, message, "Copy it back from a backup, or make an empty folder there to do without."
        )
    return check_blobs(place)


def _replace_archive(data_dir: Path) -> str:
    return (
        f"Run `{_repair(data_dir, 'archive')}`, which sets aside what is left and begins an archive with no episodes, "
        "grades, runs or keys. If you have a backup of the file, then copy it over the new one before you start."
    )


def _repair(data_dir: Path, part: str) -> str:
    return f"envhost doctor --data-dir {shlex.quote(str(data_dir))} --repair {part}"
