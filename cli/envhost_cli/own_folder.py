"""Which files of an author's folder go into an image."""

import os
import shutil
from pathlib import Path


def is_left_out(path: Path) -> bool:
    """Hidden files and links may hold secrets. Caches, runs and virtual environments are of no use in an image."""
    is_leftover = path.name in ("__pycache__", "runs", "wheels") or os.access(path / "pyvenv.cfg", os.F_OK)
    return path.name.startswith(".") or path.is_symlink() or is_leftover


def copy_own_folder(source: Path, target: Path, project: Path) -> None:
    """`project` is the folder that holds `target`. It is left out too, in case it lies in `source`."""

    def ignore(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if is_left_out(path := Path(parent, name)) or path == project.resolve()]

    shutil.copytree(source, target, ignore=ignore)
