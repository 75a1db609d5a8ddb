"""`envhost doctor`."""

import enum
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from envhost_cli.errors import CommandError
from envhost_cli.local.machine_checks import check_python
from envhost_cli.terminal import counted, printable
from envhost_store.health.findings import Finding, Level


class Repair(enum.StrEnum):
    LOG = "log"
    ARCHIVE = "archive"


def doctor(
    data_dir: Annotated[Path | None, typer.Option(help="The data folder to check.", show_default=".envhost")] = None,
    repair: Annotated[
        Repair | None,
        typer.Option(
            help="Remove the damaged end of Redis's log, or replace a damaged archive with an empty one."
            " The old files are kept. Stop the service first."
        ),
    ] = None,
) -> None:
    """Check this machine, the stores and the data folder.

    The command suggests a remedy for each problem, and changes nothing unless you pass --repair.
    The exit status is 1 if it finds a problem.

    Examples:

        envhost doctor
        envhost doctor --repair log
    """
    if data_dir and not data_dir.is_dir():
        raise CommandError(f"there is no folder {data_dir}; leave out --data-dir to check only the rest")
    problems = 0
    for finding in _findings(data_dir, repair):
        print(f"{finding.level:<8} {printable(finding.message)}", flush=True)
        if finding.remedy:
            print(f"{'':<8} {printable(finding.remedy)}", flush=True)
        problems += finding.level not in (Level.OK, Level.NOTE)
    print(f"Found {counted(problems, 'problem')}." if problems else "Nothing is wrong.")
    raise typer.Exit(bool(problems))


def _findings(data_dir: Path | None, part: Repair | None) -> Iterator[Finding]:
    yield (python := check_python())
    if python.level is Level.ERROR:  # The other checks would import the missing modules.
        return
    from envhost_cli.local.checkup import check_everything
    from envhost_cli.local.resources import is_in_use
    from envhost_store.settings import StoreSettings

    settings = StoreSettings.load(data_dir=data_dir)
    is_running = is_in_use(settings.data_dir)
    state = "is in use by `envhost up`" if is_running else "is not in use" if settings.data_dir.exists() else "is new"
    yield Finding(Level.OK, f"The data folder, {settings.data_dir}, {state}.")
    if part:
        from envhost_cli.local.repairs import repair

        if is_running:
            raise CommandError("stop `envhost up` before a repair")
        yield Finding(Level.OK, repair(settings, part))
    yield from check_everything(settings, is_running=is_running)
