"""Writes files so that a failure or a crash never leaves a partial one."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from envhost_cli.errors import CommandError


@contextlib.contextmanager
def opened(path: Path | None) -> Iterator[BinaryIO]:
    """Open `path` for writing, or standard output if it is None.

    A regular file is written under another name and then renamed, so a failed command leaves an older file intact.
    """
    if path is None:
        yield sys.stdout.buffer
        return
    is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
    draft = path.with_name(f"{path.name}.part") if is_plain else path
    try:
        with draft.open("wb") as stream:
            yield stream
        if is_plain:
            draft.replace(path)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if is_plain:
            with contextlib.suppress(OSError):
                draft.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a small file, so that a reader sees either its old content or its new content."""
    draft = path.with_name(f"{path.name}.new")
    draft.write_bytes(content)
    draft.replace(path)
