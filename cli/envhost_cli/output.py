"""Where commands write: files that appear whole, and columns on a terminal."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from envhost_cli.errors import CommandError


@contextlib.contextmanager
def opened(path: Path | None) -> Iterator[BinaryIO]:
    """A file appears only when it is whole, so a failed command leaves an earlier one as it was."""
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


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    """One line for each row, never wrapped or cut, so that an id can be copied and the list searched."""
    shown = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
