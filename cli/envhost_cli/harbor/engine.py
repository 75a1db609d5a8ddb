"""Builds images with the `docker` command, and stores their layers in the blob store. It never changes a tag."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from msgspec import Struct
from msgspec.structs import replace

from envhost_cli.errors import CommandError
from envhost_cli.harbor.errors import Skipped
from envhost_cli.harbor.tasks import ImageSource
from envhost_store.blobs import BlobStore

_BASE = re.compile(rb"(?im)(^(?:\xef\xbb\xbf)?[ \t]*FROM[ \t]+(?:--\S+[ \t]+)*|--from=)(\S+)")
_ENTRYPOINT = re.compile(rb"(?im)^[ \t]*ENTRYPOINT\b")
_ESCAPES = re.compile(r"\x1b\[[0-9;]*m")
_LOG_LINES = 6


class Image(Struct, frozen=True):
    layers: tuple[str, ...]
    """The layers' digests in the blob store. Before `Engine.store`, these are Docker's own ids."""
    directory: str = "/"
    variables: dict[str, str] = {}
    user: str = ""
    entrypoint: tuple[str, ...] = ()
    id: str = ""
    size: int = 0


@dataclass(frozen=True)
class Build:
    """The build of one image, with its base images replaced according to `bases`. The user's files are not changed."""

    source: ImageSource
    bases: Mapping[str, str]

    @cached_property
    def _original(self) -> bytes:
        source, workdir = self.source, self.source.settings.workdir
        text = f"FROM {source.prebuilt}".encode() if source.prebuilt else (source.context / "Dockerfile").read_bytes()
        lines = ["", ""] if workdir or source.adds_context else []
        lines += [f"WORKDIR {json.dumps(workdir, ensure_ascii=False)}".replace("$", r"\$")] if workdir else []
        return text + "\n".join([*lines, *(["COPY . ./"] if source.adds_context else [])]).encode()

    @property
    def named_bases(self) -> set[str]:
        return {plain_name(os.fsdecode(name)) for _, name in _BASE.findall(self._original)}

    @property
    def dockerfile(self) -> bytes:
        def substitute(found: re.Match[bytes]) -> bytes:
            name = os.fsdecode(found[2])
            return found[1] + os.fsencode(self.bases.get(plain_name(name), name))

        return _BASE.sub(substitute, self._original)

    @property
    def context(self) -> Path | None:
        return self.source.context if self.source.adds_context or not self.source.prebuilt else None

    @property
    def sets_entrypoint(self) -> bool:
        """Whether the task's Dockerfile sets an ENTRYPOINT. A task with a prebuilt image may also have a Dockerfile."""
        dockerfile = self.source.context / "Dockerfile"
        return dockerfile.is_file() and bool(_ENTRYPOINT.search(dockerfile.read_bytes()))

    @cached_property
    def key(self) -> str:
        """A digest of the build's inputs. It does not change when a tag is moved or a download changes."""
        digest = hashlib.sha256(self.dockerfile)
        for path in sorted(self.context.rglob("*")) if self.context else ():
            content = ascii(path.readlink()) if path.is_symlink() else ""
            if not content and path.is_file():
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            digest.update(ascii((path.relative_to(self.source.context).parts, path.lstat().st_mode, content)).encode())
        return digest.hexdigest()


def plain_name(image: str) -> str:
    """Normalise an image's name, since `debian` and `docker.io/library/debian:latest` are the same image."""
    return image.removeprefix("docker.io/").removeprefix("library/").removesuffix(":latest")


class Engine:
    """Runs Docker. A problem with one image raises `Skipped`, and a problem with Docker raises `CommandError`."""

    def __init__(self, network: str | None = None) -> None:
        self._flags = [f"--network={network}"] if network else []

    def build(self, build: Build) -> Image:
        timeout_s = build.source.settings.build_timeout_sec
        with tempfile.TemporaryDirectory(prefix="envhost-build-") as scratch:
            dockerfile, id_file, log = (Path(scratch, name) for name in ("Dockerfile", "id", "log"))
            dockerfile.write_bytes(build.dockerfile)
            with contextlib.suppress(FileNotFoundError):
                shutil.copy(build.source.context / "Dockerfile.dockerignore", scratch)
            flags = [*self._flags, "--force-rm", f"--file={dockerfile}", f"--iidfile={id_file}"]
            try:
                with log.open("wb") as out:
                    done = _docker("build", *flags, str(build.context or scratch), out=out, errors=out, limit=timeout_s)
            except subprocess.TimeoutExpired:
                raise Skipped(f"its image was not built within its build_timeout_sec of {timeout_s:g}") from None
            if done.returncode:
                _output("version")
                lines = [
                    each for each in _ESCAPES.sub("", log.read_text(errors="replace")).splitlines() if each.strip()
                ]
                raise Skipped(
                    "\n    ".join(["its image failed to build:", *(each[:300] for each in lines[-_LOG_LINES:])])
                )
            [found] = json.loads(_output("image", "inspect", id_file.read_text().strip()))
        config = found["Config"]
        return Image(
            layers=tuple(found["RootFS"].get("Layers") or ()),
            directory=config.get("WorkingDir") or "/",
            variables=dict(each.partition("=")[::2] for each in config.get("Env") or ()),
            user=config.get("User") or "",
            entrypoint=tuple(filter(None, config.get("Entrypoint") or ())),
            id=found["Id"],
            size=found.get("Size") or 0,
        )

    def store(self, images: Mapping[str, Image], blobs: BlobStore, scratch: Path) -> dict[str, Image]:
        """Save the images' layers in the blob store. Docker exports a layer that several images share only once."""
        digests: dict[str, str] = {}
        with tempfile.TemporaryFile(dir=scratch) as saved:
            _output("save", *{each.id for each in images.values()}, out=saved)
            saved.seek(0)
            with tarfile.open(fileobj=saved) as archive:
                for entry in json.load(_member(archive, "manifest.json")):
                    names = json.load(_member(archive, entry["Config"]))["rootfs"].get("diff_ids") or ()
                    for name, member in zip(names, entry["Layers"] or (), strict=True):
                        digests[name] = digests.get(name) or blobs.put_file(_member(archive, member))
        return {key: replace(each, layers=tuple(map(digests.__getitem__, each.layers))) for key, each in images.items()}


def _member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    if (file := archive.extractfile(name)) is None:
        raise CommandError(f"`docker save` wrote no file {name}")
    return file


def _docker(*arguments: str, out: Any, errors: Any, limit: float | None = None) -> "subprocess.CompletedProcess[bytes]":
    try:
        return subprocess.run(
            ["docker", *arguments], stdin=subprocess.DEVNULL, stdout=out, stderr=errors, timeout=limit
        )
    except FileNotFoundError:
        raise CommandError(
            "importing a task needs Docker, and there is no command `docker`; playing needs none"
        ) from None


def _output(*arguments: str, out: Any = subprocess.PIPE) -> bytes:
    done = _docker(*arguments, out=out, errors=subprocess.PIPE)
    if done.returncode:
        raise CommandError(f"`docker {arguments[0]}` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
