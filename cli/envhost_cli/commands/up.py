"""`envhost up`."""

from pathlib import Path
from typing import Annotated

import typer


def up(
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="The port; 0 picks a free one.", show_default="8000")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where episodes are kept.", show_default=".envhost")] = None,
    env: Annotated[
        list[str] | None,
        typer.Option(
            help="Also serve this environment: a name, MODULE:CLASS, or a folder, ours or OpenEnv's. Repeatable."
        ),
    ] = None,
    only: Annotated[bool, typer.Option("--only", help="Serve only what --env names.")] = False,
    access: Annotated[str | None, typer.Option(help="local, keys or public.", show_default="local")] = None,
    processes: Annotated[
        int | None,
        typer.Option(min=1, help="How many of an environment's steps may compute at once.", show_default="the cores"),
    ] = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart an environment when its code, data or manifest is saved.")
    ] = False,
) -> None:
    """Run the whole service on this machine, until Ctrl-C. It reads envhost.toml from this folder, if there is one."""
    from envhost_cli.local.service import run

    run(env or [], only, processes, reload, host=host, port=port, data_dir=data_dir, access=access)
