"""Writes Harbor tasks, and imports them with no Docker engine."""

import functools
import io
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from msgspec.structs import replace

from envhost_cli.harbor.engine import Engine, Image
from envhost_cli.harbor.errors import Skipped
from envhost_cli.harbor.folder import Folder
from envhost_cli.harbor.importing import Importer
from envhost_cli.harbor.tasks import find_tasks
from envhost_store.blobs import open_blobs

OURS = Path(__file__).with_name("tasks")
PAY = "#!/bin/bash\n[[ -e done ]] && echo 1 >/logs/verifier/reward.txt || echo 0 >/logs/verifier/reward.txt\n"
_PROGRAMS = "bash sh base64 cat chmod cp gzip ln ls mkdir rm sleep tar"


def write_task(folder, config="", **files):
    """A task that pays for the file `done`. In a keyword, `__` stands for `/` and `_` for a dot. None omits a file."""
    usual = {"task.toml": config, "instruction.md": "Make the file done.\n", "tests/test.sh": PAY}
    usual |= {"environment/Dockerfile": "FROM python:3.12-slim\nWORKDIR /app\n"}
    given = {name.replace("__", "/").replace("_", "."): content for name, content in files.items()}
    for name, content in (usual | given).items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@functools.cache
def programs_layer():
    """A layer with a few of this machine's programs, and the libraries that they load."""
    paths = {f"bin/{name}": shutil.which(name) for name in _PROGRAMS.split()}
    loaded = subprocess.run(["ldd", *paths.values()], capture_output=True, text=True).stdout
    return _layer(paths | {path[1:]: path for path in re.findall(r"(/\S+) \(0x", loaded)})


def _layer(paths):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", dereference=True) as archive:
        for name, path in paths.items():
            archive.add(path, name)
    return packed.getvalue()


class WithoutDocker(Engine):
    """Every image is those programs, and its context in /app, or in /tests if that is the context's name.

    `built` has the Dockerfiles that it was given. One with `RUN false` fails, and one with `RUN interrupt` is Ctrl-C.
    """

    def __init__(self):
        self.built, self._layers = [], {}

    def build(self, build):
        self.built.append(text := build.dockerfile.decode())
        if "RUN false" in text:
            raise Skipped("its image failed to build")
        if "RUN interrupt" in text:
            raise KeyboardInterrupt
        context = build.source.context
        self._layers[build.key] = _layer({"tests" if context.name == "tests" else "app": context})
        user, entrypoint = (re.findall(rf"^{word} (.*)", text, re.MULTILINE) for word in ("USER", "ENTRYPOINT"))
        return Image((), "/app", {"PATH": "/bin", "OF_IMAGE": "yes"}, "".join(user), tuple(entrypoint))

    def store(self, images, blobs, scratch):
        base = blobs.put(programs_layer())
        return {key: replace(each, layers=(base, blobs.put(self._layers[key]))) for key, each in images.items()}


def import_tasks(source, data_dir, name="ours", engine=None, bases=None):
    """The report of an import into that data folder."""
    folder = Folder(data_dir, name)
    folder.path.mkdir(parents=True, exist_ok=True)
    importer = Importer(folder, open_blobs(str(data_dir / "blobs")), engine or WithoutDocker(), bases or {})
    report = importer.run(find_tasks(source))
    importer.release()
    return report
