"""Copies a folder into the data folder, and computes a digest of its code.

Builds and servers see only the copy. Nothing is therefore written to the user's folder, and a server that starts later
runs the same code as the first.
"""

import hashlib
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from envhost.discovery import MANIFEST
from envhost_launcher.engine import EngineError

HOMES = "folders"
"""The subfolder of the data folder that contains the copies."""
MAX_FILES = 100_000
MAX_BYTES = 4 << 30
_LEFT_OUT = ("__pycache__", "node_modules")


def files_of(folder: Path, data_dir: Path) -> list[Path]:
    """Return the files to copy, relative to the folder. Symbolic links are followed."""
    files, size = [], 0
    for file in _walk(folder, {each.resolve() for each in (data_dir, data_dir / HOMES, folder / "runs")}):
        files.append(file.relative_to(folder))
        size += file.stat().st_size
        if len(files) > MAX_FILES or size > MAX_BYTES:
            limit = f"{MAX_FILES:,} files or {MAX_BYTES >> 30} GiB"
            raise EngineError(f"{folder} has over {limit}, which is too much to copy; keep its data outside it")
    return files


def _walk(folder: Path, skipped: set[Path]) -> Iterator[Path]:
    """Yield the files in a folder. Its ancestors are added to `skipped`, so that a link to one is not followed."""
    skipped = {*skipped, folder.resolve(), *folder.resolve().parents}
    for path in sorted(folder.iterdir()):
        if path.is_file():
            yield path
        elif path.is_dir() and not (path.name.startswith(".") or path.name in _LEFT_OUT):
            is_virtual_environment = os.access(path / "pyvenv.cfg", os.F_OK) or os.access(path / "conda-meta", os.F_OK)
            if not is_virtual_environment and path.resolve() not in skipped:
                yield from _walk(path, skipped)


def copy(folder: Path, files: list[Path], target: Path) -> None:
    """Replace `target`, including any files that earlier servers wrote there. Copies are always writable."""
    if target.exists():
        shutil.rmtree(target)
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / file, target / file).chmod((folder / file).stat().st_mode & 0o777 | 0o600)


def code_of(folder: Path, files: list[Path]) -> list[Path]:
    """Return the files that may affect the environment's behaviour, which excludes stray logs and exports.

    These are the manifest, and every top-level entry that contains Python code or whose name appears in that code.
    """
    entries = defaultdict(list)
    for file in files:
        entries[file.parts[0]].append(file)
    sources = [file for file in files if file.suffix == ".py"]
    text = b"\n".join((folder / file).read_bytes() for file in sources)
    counted = {MANIFEST, *(file.parts[0] for file in sources), *(name for name in entries if os.fsencode(name) in text)}
    return [file for name in sorted(counted) for file in entries[name]]


def affects_installation(file: Path) -> bool:
    return bool(re.fullmatch(r"pyproject\.toml|uv\.toml|.*(requirements|constraints).*\.txt", str(file)))


def digest(folder: Path, files: list[Path]) -> str:
    whole = hashlib.sha256()
    for file in files:
        with (folder / file).open("rb") as content:
            whole.update(os.fsencode(file) + b"\0" + hashlib.file_digest(content, "sha256").digest())
    return whole.hexdigest()
