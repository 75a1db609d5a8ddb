"""Checks that this machine has what the service needs. It changes nothing."""

import importlib
import os
import platform
import resource
import shutil
import sys
from pathlib import Path

from envhost_cli.errors import CommandError
from envhost_store.health.findings import Finding, Level

_OPTIONAL_MODULES = {"sqlite3": "libsqlite3", "ssl": "OpenSSL", "ctypes": "libffi", "zlib": "zlib"}
"""Parts of the standard library that a Python lacks if it was built without these libraries."""
_FEWEST_OPEN_FILES = 4096
_LEAST_FREE_BYTES = 1 << 30
"""Redis's log grows to this size before it is first compacted."""


def require_linux() -> None:
    """Raise `CommandError` on any other system, where the service could neither watch nor stop its processes."""
    if (system := platform.system()) != "Linux":
        raise CommandError(
            f"`envhost up` runs only on Linux, and this is {'macOS' if system == 'Darwin' else system}. "
            "Run `docker compose up --wait` in envhost's checkout instead; see docs/reference/platforms.md"
        )


def check_python() -> Finding:
    name = f"Python {platform.python_version()} ({sys.executable})"
    for module, library in _OPTIONAL_MODULES.items():
        try:
            importlib.import_module(module)
        except ImportError as error:
            remedy = f"Build it again with {library}'s headers installed, or use uv's or conda-forge's Python."
            return Finding(Level.ERROR, f"{name} cannot import {module} ({error}).", remedy)
    if not Path(f"/proc/self/task/{os.getpid()}/children").exists():
        message = "This system does not list a process's children in /proc, so what a step starts may outlive it."
        return Finding(Level.WARNING, message, "Run envhost on an ordinary Linux kernel.")
    return Finding(Level.OK, f"{name} has what envhost needs.")


def check_open_files() -> Finding:
    """Check the hard limit on open files. The gateway and the replicas raise their own soft limits."""
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= limit < _FEWEST_OPEN_FILES:
        message = f"A process may have only {limit:,} open files, and each client's connection takes one."
        return Finding(
            Level.WARNING, message, f"Raise the hard limit (`ulimit -Hn`) to {_FEWEST_OPEN_FILES:,} or more."
        )
    return Finding(Level.OK, f"A process may have {'any number of' if limit < 0 else f'{limit:,}'} open files.")


def check_sandbox() -> Finding:
    """Run a command in a sandbox, from a temporary folder."""
    from envhost_sandbox.machine import find_problem  # The CLI's container image lacks this package.

    if problem := find_problem():
        message = f"This machine cannot run sandboxes: {problem.removesuffix('.')}."
        return Finding(Level.NOTE, message, "Only shell environments need them.")
    return Finding(Level.OK, "This machine can run sandboxes.")


def check_disk(data_dir: Path) -> Finding:
    """Check the data folder, or its nearest existing parent if it has not been created yet."""
    place = next(each for each in (data_dir.resolve(), *data_dir.resolve().parents) if os.path.lexists(each))
    if not (place.is_dir() and os.access(place, os.R_OK | os.W_OK | os.X_OK)):
        message = f"{place} is not a folder that this user can write in."
        return Finding(Level.ERROR, message, "Change its owner or its mode, or pass another --data-dir.")
    free = shutil.disk_usage(place).free
    message = f"The disk of {place} has {free >> 20:,} MiB free."
    if free < _LEAST_FREE_BYTES:
        return Finding(Level.WARNING, message, "Make room: steps are refused once Redis cannot write its log.")
    return Finding(Level.OK, message)
