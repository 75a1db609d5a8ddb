"""Installs a program from conda-forge into the user's cache, for machines that lack it."""

import asyncio
import os
import re
import shutil
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from envhost_cli.errors import CommandError


def cache_dir() -> Path:
    return Path(os.environ.get("ENVHOST_CACHE_DIR") or user_cache_path("envhost"))


def installed(spec: str) -> Path | None:
    """The `bin` folder of the conda-forge package `spec`, if it has been fetched."""
    return _prefix(spec) / "bin" if (_prefix(spec) / ".complete").exists() else None


def install(spec: str) -> Path:
    """The `bin` folder of the conda-forge package `spec`, which is fetched on first use."""
    prefix = _prefix(spec)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not installed(spec):
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_fetch(spec, prefix))
            except Exception as error:
                raise CommandError(f"cannot install {spec} from conda-forge ({error}); put it on PATH") from error
            (prefix / ".complete").touch()
    return prefix / "bin"


def _prefix(spec: str) -> Path:
    return cache_dir() / "conda" / re.sub(r"[^\w.-]+", "-", spec)


async def _fetch(spec: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=False)
