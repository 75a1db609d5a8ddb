"""Finds a Redis program for the journal, and builds the command that runs it durably on a private socket."""

import contextlib
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from envhost_cli import conda
from envhost_cli.local import redis_log
from envhost_store.health.checks import OLDEST_REDIS

_SPEC = f"redis-server>={OLDEST_REDIS}"
_MESSAGES = "redis.log"


def installed_redis() -> str | None:
    """Return Redis 7 or later, or Valkey, from PATH. Otherwise return conda-forge's, if it was downloaded."""
    for program in filter(None, map(shutil.which, ("redis-server", "valkey-server"))):
        with contextlib.suppress(OSError):
            banner = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
            if (major := re.search(r"v=(\d+)", banner)) and int(major[1]) >= OLDEST_REDIS:
                return program
    return str(fetched / "redis-server") if (fetched := conda.installed(_SPEC)) else None


def find_redis(say: Callable[[str], None]) -> str:
    """Like `installed_redis`, but download conda-forge's Redis if none is installed."""
    if program := installed_redis():
        return program
    say(f"no Redis {OLDEST_REDIS} or later is on PATH, so conda-forge's is fetched into {conda.cache_dir()}")
    return str(conda.install(_SPEC) / "redis-server")


def exit_reason(folder: Path) -> str:
    """Explain, from its log file, why the Redis in this folder exited."""
    file = folder / _MESSAGES
    lines = file.read_text(errors="replace").splitlines() if file.exists() else []
    if not lines:
        return "see its message above"
    words = f"{file} ends with: {lines[-1].partition(' # ')[2] or lines[-1]}"
    ending = "\n".join(lines[-3:])
    if re.search("Unknown command|RDB format version", ending):
        words += ". If a newer Redis wrote this data folder, put one at least as new on PATH"
    if unknown := re.search(r"Unknown command '(.*)' reading the append only file (\S+)", ending):
        log = redis_log.folder_of(folder.parent) / unknown[2]
        words += ". If not, the log is damaged: restore a backup"
        if (position := redis_log.position_of(unknown[1].encode(), log)) is not None:
            cut = f"truncate --size {position} {shlex.quote(str(log))}"
            words += f", or keep a copy and run `{cut}`, which drops every write from there on"
    return words


def redis_command(program: str, folder: Path, socket: Path) -> list[str]:
    folder.mkdir(exist_ok=True)
    settings = {
        "port": "0",
        "unixsocket": str(socket),
        "unixsocketperm": "700",
        "dir": str(folder),
        "save": "",
        "appendonly": "yes",
        "appendfsync": "always",
        "aof-use-rdb-preamble": "no",  # Plain commands, which do not depend on a version of the snapshot format.
        "auto-aof-rewrite-min-size": "1gb",
        "maxmemory-policy": "noeviction",
        "loglevel": "warning",
        "logfile": str(folder / _MESSAGES),
    }
    return [program, *(word for name, value in settings.items() for word in (f"--{name}", value))]
