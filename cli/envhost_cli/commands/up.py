"""`envhost up`."""

from pathlib import Path
from typing import Annotated

import typer

from envhost_cli.options import completion_from

_ENVS = "Environments"
_NETWORK = "Network and access"


def up(
    env: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ENV",
            help="Also serve this environment: an installed name, MODULE:CLASS, or the folder of an envhost or OpenEnv"
            " environment. Repeatable.",
            rich_help_panel=_ENVS,
        ),
    ] = None,
    only: Annotated[
        bool, typer.Option("--only", help="Serve only the environments given with --env.", rich_help_panel=_ENVS)
    ] = False,
    reload: Annotated[
        bool,
        typer.Option(
            "--reload", help="Restart an environment when its code, data or manifest changes.", rich_help_panel=_ENVS
        ),
    ] = False,
    processes: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="How many steps each environment may compute at once.",
            show_default="the number of cores",
            rich_help_panel=_ENVS,
        ),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            help="The address to listen on. An address other than loopback needs --access keys or public.",
            show_default="127.0.0.1",
            rich_help_panel=_NETWORK,
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(help="The port to listen on. 0 picks a free one.", show_default="8000", rich_help_panel=_NETWORK),
    ] = None,
    access: Annotated[
        str | None,
        typer.Option(
            help="Who may call the service: local (anyone on this machine), keys (holders of API keys) or public"
            " (anyone, within quotas).",
            show_default="local",
            autocompletion=completion_from(lambda: ("local", "keys", "public")),
            rich_help_panel=_NETWORK,
        ),
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="The folder that stores sessions and episodes.", show_default=".envhost")
    ] = None,
) -> None:
    """Run the service and its dashboard on this machine.

    The service runs until you press Ctrl-C.

    It serves the installed environments, and those in the current folder.

    It reads envhost.toml from the current folder, if that file exists.

    Examples:

        envhost up
        envhost up --only --env ./tally --reload
        envhost up --host 0.0.0.0 --access keys
    """
    from envhost_cli.local.service import run

    run(env or [], only, processes, reload, host=host, port=port, data_dir=data_dir, access=access)
