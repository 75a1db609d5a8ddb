"""Finds the first damaged byte in Redis's append-only log, and classifies the damage."""

import enum
import mmap
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

_ARGUMENT = re.compile(rb"(?:\*\d{1,10}\r\n)?\$(\d{1,10})\r\n")
_UNFINISHED_HEADER = re.compile(rb"(?:\*\d*\r?\n?)?(?:\$\d*\r?)?")
_COMMAND = re.compile(rb"\r\n\*\d+\r\n\$\d+\r\n[A-Za-z]")
_END_OF_WRITE = b"*1\r\n$4\r\nEXEC\r\n"
_EPISODE_KEY = re.compile(rb"eh:\{.\}:e:([0-9a-f]{32})")


class Damage(enum.Enum):
    UNFINISHED = enum.auto()
    """The file ends in the middle of a write. Redis discards that write and starts."""
    ZEROS = enum.auto()
    """The file ends in zeros, perhaps after a part of a write. Redis does not start."""
    GARBLED = enum.auto()
    """Complete writes may follow the damage. Redis either refuses to start or discards them as an unfinished write."""


class Tail(NamedTuple):
    """The part of a file that Redis cannot load."""

    damage: Damage
    start: int
    length: int
    episode_ids: list[str]


def folder_of(data_dir: Path) -> Path:
    return data_dir / "redis" / "appendonlydir"


def manifest_of(data_dir: Path) -> Path:
    return folder_of(data_dir) / "appendonly.aof.manifest"


def files_of(data_dir: Path) -> list[Path]:
    """The log's files, in the order in which Redis loads them. Only the last is appended to."""
    manifest = manifest_of(data_dir)
    listed = manifest.read_text(errors="replace") if manifest.exists() else ""
    return [folder_of(data_dir) / name for name in re.findall(r"^file (\S+) .*\btype [bi]\b", listed, re.MULTILINE)]


def unreadable_tail(program: str, file: Path) -> Tail | None:
    """Return the part of the file that Redis cannot load, if any.

    `program` is a Redis or Valkey server. It checks a log when it is run under the name `redis-check-aof`.
    """
    if file.suffix != ".aof" or not file.stat().st_size:  # A snapshot has a checksum, which Redis checks as it loads.
        return None
    command = ["redis-check-aof", str(file)]
    checked = subprocess.run(command, executable=program, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if checked.returncode == 0:
        return None
    whole = re.search(rb"ok_up_to=(\d+)", checked.stdout)
    if whole is None:
        raise OSError(f"redis-check-aof says {(checked.stdout + checked.stderr).decode(errors='replace')[-200:]!r}")
    with file.open("rb") as opened:
        opened.seek(start := int(whole[1]))
        tail = opened.read()
    written = tail.rstrip(b"\0")
    damage = Damage.UNFINISHED if len(written) == len(tail) else Damage.ZEROS
    episode_ids = [each.decode() for each in dict.fromkeys(_EPISODE_KEY.findall(written))]
    return Tail(damage if _is_unfinished(written) else Damage.GARBLED, start, len(tail), episode_ids)


def _is_unfinished(tail: bytes) -> bool:
    """Whether `tail` is only the beginning of one write."""
    position = 0
    while argument := _ARGUMENT.match(tail, position):
        position = argument.end() + int(argument[1]) + 2
        if position > len(tail):  # If other commands follow, the argument's length is corrupt.
            return not _COMMAND.search(tail, argument.end())
        if tail[position - 2 : position] != b"\r\n" or tail.startswith(_END_OF_WRITE, argument.start(), position):
            return False
    return bool(_UNFINISHED_HEADER.fullmatch(tail, position))


def position_of(command: bytes, file: Path) -> int | None:
    """Return the offset of the first command with this name."""
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as log:
        name = log.find(b"\r\n$%d\r\n%b\r\n" % (len(command), command))
        return log.rfind(b"*", 0, name) if name >= 0 else None
