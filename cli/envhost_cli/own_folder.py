"""Decides which files of an author's folder are copied into an image."""

import os
import shutil
from pathlib import Path


def is_left_out(path: Path) -> bool:
    """Hidden files and links may contain secrets. Caches, runs and virtual environments are useless in an image."""
    is_leftover = path.name in ("__pycache__", "runs", "wheels") or os.access(path / "pyvenv.cfg", os.F_OK)
    return path.name.startswith(".") or path.is_symlink() or is_leftover


def copy_own_folder(source: Path, target: Path, project: Path) -> None:
    """Copy `source` to `target`. `project` contains `target`, and is skipped in case it is inside `source`."""

    def ignore(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if is_left_out(path := Path(parent, name)) or path == project.resolve()]

    shutil.copytree(source, target, ignore=ignore)
