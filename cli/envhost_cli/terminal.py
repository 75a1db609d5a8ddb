"""Formats output for people. Text from users, models and servers is never interpreted as markup or escape codes."""

import contextlib
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

import typer
from rich.cells import cell_len

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FIGURE = re.compile(r"[-+]?[\d,.]*%?|none|any")
_GAP = "  "


def printable(text: str) -> str:
    """Replace the control characters that a terminal would act on. Newlines and tabs are kept."""
    return _CONTROL_CHARACTER.sub("?", text)


def counted(number: int, noun: str) -> str:
    """Return a phrase such as `1 session` or `1,200 sessions`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened_list(names: Sequence[str], most: int) -> str:
    """Return a phrase such as `a, b and 7 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def print_status(text: str) -> None:
    """Print a message of a running service, if possible. A closed pipe or a full disk must not stop the service.

    This bypasses the buffer of `sys.stdout`, which would keep the text after a failure and fail again at exit.
    """
    if sys.stdout:  # It is None if the command was started with its standard output closed.
        with contextlib.suppress(OSError):
            os.write(sys.stdout.fileno(), f"{text}\n".encode(sys.stdout.encoding, "replace"))


def print_table(titles: Sequence[str], rows: Sequence[Sequence[str]], key_columns: int = 1) -> None:
    """Print aligned columns. A cell is never wrapped or cut, so that an id can be copied.

    In a pipe, each row is one line. On a terminal, the columns that do not fit continue in a further table, which
    repeats the first `key_columns` columns.
    """
    columns = [_aligned(column) for column in zip(titles, *rows, strict=True)]
    if not sys.stdout.isatty():
        print(*_lines(columns), sep="\n")
        return
    for number, part in enumerate(_fitted(columns[:key_columns], columns[key_columns:])):
        heading, *body = _lines(part)
        rule = _GAP.join("─" * cell_len(column[0]) for column in part)[: _width()]
        typer.secho(f"\n{heading}" if number else heading, bold=True)
        typer.secho(rule if sys.stdout.encoding.lower().startswith("utf") else rule.replace("─", "-"), dim=True)
        for line in body:
            print(line)


def print_report(markdown: str) -> None:
    """Print text from `envhost_agents.evaluation.markdown`: laid out on a terminal, and as Markdown in a pipe.

    A general Markdown renderer would truncate the cells of wide tables, and would interpret the names of models.
    """
    markdown = printable(markdown)
    if not sys.stdout.isatty():
        print(markdown)
        return
    for block in markdown.split("\n\n"):
        print()
        lines = block.split("\n")
        if len(lines) > 1 and lines[1].startswith("| -"):
            titles, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
            print_table(titles, rows)
        elif block.startswith("## "):
            typer.secho(block.removeprefix("## "), bold=True, underline=True)
        elif block.startswith("**"):
            typer.secho(_wrapped(block.replace("**", "", 2)), bold=True, fg="yellow")
        else:
            print(*map(_wrapped, lines), sep="\n")


def _width() -> int:
    return shutil.get_terminal_size().columns


def _wrapped(line: str) -> str:
    indent = "  " if line.startswith("- ") else ""
    return textwrap.fill(line, _width(), subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _aligned(column: Sequence[str]) -> list[str]:
    """Pad a title and its cells to the same width. A column of figures is aligned on the right."""
    cells = [cell if cell.isprintable() else repr(cell) for cell in column]
    width = max(map(cell_len, cells))
    is_figures = any(cells[1:]) and all(map(_FIGURE.fullmatch, cells[1:]))
    paddings = (" " * (width - cell_len(cell)) for cell in cells)
    return [padding + cell if is_figures else cell + padding for cell, padding in zip(cells, paddings, strict=True)]


def _lines(columns: Sequence[Sequence[str]]) -> list[str]:
    return [_GAP.join(row).rstrip() for row in zip(*columns, strict=True)]


def _fitted(keys: list[list[str]], others: list[list[str]]) -> Iterator[list[list[str]]]:
    """Divide the columns into tables that fit the terminal. Each has the keys and at least one other column."""
    part: list[list[str]] = []
    for column in others:
        if part and cell_len(_GAP.join(each[0] for each in (*keys, *part, column))) > _width():
            yield keys + part
            part = []
        part.append(column)
    yield keys + part
