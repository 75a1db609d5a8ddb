"""Packs a task's tests, solution and other files into layers. The same files always produce the same bytes."""

import base64
import gzip
import io
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from pathspec import GitIgnoreSpec

from envhost.harbor.verifier import script_command
from envhost_cli.harbor.errors import Skipped

MAX_SOLUTION_BYTES = 16 << 20
_IGNORE = ".harborignore"
_SCRIPTS = {"tests/test.sh", "solution/solve.sh"}
_COMMAND_CHARS = 96 << 10
_PACKED_SOLUTION = "/logs/agent/solution.base64"
_TIME = 1_700_000_000
"""The modification time of every file. Programs such as zip reject a time near 0."""
_OPAQUE = ".wh..wh..opq"
"""In OCI's format, this file hides everything that lower layers have in the same folder."""

Files = Mapping[str, Path | None]
"""Maps each path below `/` to its source file, or to None for a folder. A folder precedes its contents."""

LOGS: Files = dict.fromkeys(["logs", "logs/agent", "logs/artifacts", "logs/verifier"])


def files_in(task: Path, folders: Sequence[Path], target: str) -> Files:
    """Merge these folders under `target`, with later files overriding earlier ones. `target` itself is not listed."""
    return {f"{target}/{name}".lstrip("/"): file for each in folders for name, file in _walk(task, each, [])}


def _walk(
    task: Path, folder: Path, rules: list[tuple[Path, GitIgnoreSpec]], prefix: str = ""
) -> Iterator[tuple[str, Path | None]]:
    """Links are followed, as long as they stay in the task."""
    if (folder / _IGNORE).is_file():
        lines = (folder / _IGNORE).read_text("utf-8-sig", errors="replace").splitlines()
        try:
            rules = [*rules, (folder, GitIgnoreSpec.from_lines(lines))]
        except ValueError as error:
            raise Skipped(f"{(folder / _IGNORE).relative_to(task)}: {error}") from None
    for path in sorted(folder.iterdir()):
        end = "/" if path.is_dir() else ""
        verdicts = [spec.check_file(f"{path.relative_to(top)}{end}").include for top, spec in reversed(rules)]
        if path.name == _IGNORE or next((each for each in verdicts if each is not None), False):
            continue
        if not (path.is_file() or path.is_dir()) or path.name.startswith(".wh."):
            raise Skipped(f"{path.relative_to(task)} is not a file or folder that an image can hold")
        if not path.resolve().is_relative_to(task.resolve()):
            raise Skipped(f"{path.relative_to(task)} is a link that leads out of the task's folder")
        if path.is_symlink() and path.resolve() in (each.resolve() for each in path.parents):
            raise Skipped(f"{path.relative_to(task)} is a link to a folder that holds it")
        yield prefix + path.name, None if end else path
        if end:
            yield from _walk(task, path, rules, f"{prefix}{path.name}/")


def write_layer(out: IO[bytes], files: Files, emptied: str = "") -> None:
    """Write a layer in OCI's format. The folder `emptied` hides what the image has there."""
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, file in files.items():
            entry = tarfile.TarInfo(name)
            entry.mtime, entry.mode = _TIME, 0o755
            if file is None:
                entry.type = tarfile.DIRTYPE
                archive.addfile(entry)
                continue
            with io.BytesIO(_script(file)) if name in _SCRIPTS else file.open("rb") as content:
                entry.size, _ = content.seek(0, io.SEEK_END), content.seek(0)
                entry.mode = 0o755 if name in _SCRIPTS or file.stat().st_mode & 0o100 else 0o644
                archive.addfile(entry, content)
        if emptied:
            archive.addfile(tarfile.TarInfo(f"{emptied}/{_OPAQUE}"))


def _script(file: Path) -> bytes:
    """Read a script, removing the byte order mark and Windows line endings that would stop a shell."""
    text = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    return text.replace(b"\r\n", b"\n") if text.partition(b"\n")[0].endswith(b"\r") else text


def solution_commands(task: Path, folder: Path, variables: Mapping[str, str]) -> list[str] | None:
    """Return ordinary commands that unpack the solution in /solution and run it, or None if it is too large."""
    files = {"solution": None, **files_in(task, [folder], "solution")}
    if sum(file.stat().st_size for file in files.values() if file) > MAX_SOLUTION_BYTES:
        return None
    write_layer(packed := io.BytesIO(), files)
    text = base64.b64encode(gzip.compress(packed.getvalue(), mtime=0)).decode()
    pieces = [text[start : start + _COMMAND_CHARS] for start in range(0, len(text), _COMMAND_CHARS)]
    return [
        *(f"echo {piece} >>{_PACKED_SOLUTION}" for piece in pieces),
        f"base64 -d {_PACKED_SOLUTION} | tar -xzo -C / && rm {_PACKED_SOLUTION}",
        script_command("/solution/solve.sh", {"DEBIAN_FRONTEND": "noninteractive", **variables}),
    ]
