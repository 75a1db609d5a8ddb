"""The folder of an imported environment: `harbor/NAME` in a data folder. It is an ordinary environment's folder."""

import contextlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from envhost.discovery import MANIFEST
from envhost.harbor.rows import ROWS, SOLUTIONS, HarborTask
from envhost_backends.replicas.discovery import NAME
from envhost_cli.errors import CommandError
from envhost_cli.harbor.engine import Image
from envhost_cli.local.imported import PARENT

_IMAGES = ".images.json"
_MANIFEST = """spec_version: 1
name: {name}
runtime: envhost
app: harbor_tasks:Tasks
validation:
  reward:
    range: [0, 1]
"""
_MODULE = '''"""Written by `envhost envs add --harbor`. The tasks' files are in the blob store."""

from pathlib import Path

from envhost.harbor import HarborEnvironment, read_tasks


class Tasks(HarborEnvironment):
    name = {name}
    folder = Path(__file__).parent
    tasks = read_tasks(folder)
'''


class Folder:
    def __init__(self, data_dir: Path, name: str) -> None:
        if not NAME.fullmatch(name):
            raise CommandError(f"{name!r} cannot be a name: write up to 64 letters, digits and _.-, as in my-tasks")
        self.name = name
        self.path = data_dir.absolute() / PARENT / name
        self.pin_name = f"{PARENT}/{name}"

    @staticmethod
    def exists(data_dir: Path, name: str) -> bool:
        """Whether an import under this name has stored anything."""
        return bool(NAME.fullmatch(name)) and any(
            (data_dir / PARENT / name / each).exists() for each in (ROWS, _IMAGES)
        )

    def images(self) -> dict[str, Image]:
        """Return the images that were built and stored, by `Build.key`. If the list is lost, they are rebuilt."""
        try:
            return msgspec.json.decode((self.path / _IMAGES).read_bytes(), type=dict[str, Image])
        except (OSError, ValueError):
            return {}

    def write_images(self, images: Mapping[str, Image]) -> None:
        _write(self.path / _IMAGES, msgspec.json.encode(images))

    def tasks(self) -> list[HarborTask]:
        try:
            return [HarborTask.model_validate_json(line) for line in (self.path / ROWS).read_bytes().splitlines()]
        except (OSError, ValueError):
            return []

    def write_tasks(self, tasks: Sequence[HarborTask], solutions: Mapping[str, object]) -> None:
        """Write the folder. The rows are written last, because `envhost up` starts a server when they change."""
        _write(self.path / MANIFEST, _MANIFEST.format(name=json.dumps(self.name)).encode())
        _write(self.path / "harbor_tasks.py", _MODULE.format(name=json.dumps(self.name)).encode())
        (self.path / SOLUTIONS).mkdir(exist_ok=True)
        for name, commands in solutions.items():
            _write(self.path / SOLUTIONS / f"{name}.json", json.dumps(commands).encode())
        for file in (self.path / SOLUTIONS).iterdir():
            if file.stem not in solutions:
                file.unlink()
        _write(self.path / ROWS, "".join(f"{each.model_dump_json(exclude_defaults=True)}\n" for each in tasks).encode())

    def withdraw(self) -> bool:
        """Delete the rows, so that the environment is no longer served. Return False if there were none."""
        was_served = (self.path / ROWS).exists()
        (self.path / ROWS).unlink(missing_ok=True)
        return was_served

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.path)


def _write(path: Path, content: bytes) -> None:
    """Replace a file atomically. A file that already has this content is not touched."""
    if path.is_file() and path.read_bytes() == content:
        return
    with (draft := path.with_name(".draft")).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
