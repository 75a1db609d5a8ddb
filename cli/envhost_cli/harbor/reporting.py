"""Shows an import's progress, and then reports the tasks that were skipped or may not work."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from envhost.config import FILE_NAME, SandboxConfig
from envhost_cli.harbor.importing import Report
from envhost_cli.terminal import shortened_list

_NAMED = 3


def track(folders: Sequence[Path], work: str) -> Iterator[Path]:
    """Show a progress bar for one pass over the tasks. Without a terminal, print a line for each task."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (
        work,
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        row = bar.add_task("", total=len(folders))
        for number, folder in enumerate(folders, 1):
            bar.update(row, description=_shown(folder.name))
            if not console.is_terminal:
                console.print(f"{work} {number}/{len(folders)}: {_shown(folder.name)}")
            yield folder
            bar.update(row, advance=1, description="")


def describe(report: Report, name: str, sandbox: SandboxConfig) -> Iterator[str]:
    for task, reason in sorted(report.skipped.items()):
        yield f"Skipped {_shown(task)}: {reason}"
    for base in report.unused_bases:
        yield f"--base {base} had no effect, because no task names that image."
    table = f"[envs.{name}.sandbox] in {FILE_NAME}"
    offline = sorted(set(report.imported) - set(report.want_network))
    notes = {
        "No longer hosted": report.removed,
        "Without a solution/solve.sh of up to 16 MiB, so with no oracle": report.without_solution,
        "Running without the ENTRYPOINT of their base image": report.entrypoint_ignored,
        f"Asking for the network, and running offline until you set `network = true` under {table}": (
            [] if sandbox.network else report.want_network
        ),
        "With a test.sh that seems to download something, so that offline even a right answer may score 0": (
            [] if sandbox.network else report.tests_download
        ),
        f"Asking for no network, and getting it because of {table}": offline if sandbox.network else [],
    }
    yield from (f"{note}: {shortened_list(tasks, _NAMED)}." for note, tasks in notes.items() if tasks)
    if report.wanted_memory_mb > sandbox.memory_mb:
        yield (
            f"A task asks for {report.wanted_memory_mb:,.0f} MB of memory, and gets {sandbox.memory_mb:,} "
            f"until you set `memory_mb` under {table}."
        )


def _shown(name: str) -> str:
    return name if name.isprintable() else ascii(name)
