"""`envhost deploy`."""

import re
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from envhost_cli.errors import CommandError, say

_PART = r"\w([\w.-]{0,94}\w)?"

app = typer.Typer(no_args_is_help=True, help="Deploy with Docker Compose, or as a Hugging Face Space.")


@app.command()
def compose(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="[FOLDER]...", help="The folders of the environments to add.")
    ] = None,
    network: Annotated[
        bool | None,
        typer.Option(help="Whether those environments may open outside connections.", show_default="no, for a new one"),
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Remove this environment. Repeatable.")
    ] = None,
    checkout: Annotated[Path, typer.Option(help="The folder that contains envhost's docker-compose.yml.")] = Path(),
) -> None:
    """Add your environments to the Docker Compose project.

    The command updates docker-compose.override.yml.
    It also adds the current folder's envhost.toml, and the environments that the file gives a source.

    Example:

        envhost deploy compose ./tally --checkout ../envhost
    """
    from envhost_cli.compose.project import update

    if network is not None and not folders:
        raise CommandError("name the folder of the environment whose network this is")
    try:
        notes = update(checkout.resolve(), folders or [], network, remove or [])
    except OSError as error:
        raise CommandError(f"cannot update the Compose project: {error}") from error
    place = "" if checkout == Path() else f", in {checkout}"
    print(*notes, f"Next{place}:\n\n  docker compose up --build --wait --remove-orphans", sep="\n")


@app.command()
def hf(
    space: Annotated[str, typer.Argument(metavar="OWNER/NAME", help="The Space to create or update.")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone see the Space and its code.")] = False,
    env: Annotated[
        str | None,
        typer.Option(
            help="The environment to serve at the Space's root, where OpenEnv's loaders connect: a name or a folder.",
            show_default="the first built-in one, alphabetically",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write the Space's files, but upload nothing.")] = False,
    folder: Annotated[
        Path | None, typer.Option(help="Where to write the Space's files.", show_default="a new temporary folder")
    ] = None,
) -> None:
    """Publish the service as a Hugging Face Space.

    Visitors can play in the Space without a key, and OpenEnv's loaders can load it by name.

    Examples:

        envhost deploy hf OWNER/NAME --dry-run
        envhost deploy hf OWNER/NAME --env ./tally --public
    """
    from envhost_cli.space.contents import gather
    from envhost_cli.space.folder import write

    if not re.fullmatch(f"{_PART}/{_PART}", space, re.ASCII) or "--" in space or ".." in space:
        raise CommandError(f"{space!r} cannot be a Space: write OWNER/NAME, with letters, digits, _ and single - or .")
    contents = gather(env)
    if not env:
        say(f"the Space serves {contents.root_env} at its root; --env chooses another environment")
    if dry_run:
        folder = folder or Path(tempfile.mkdtemp(prefix="envhost-space-"))
        write(folder, space, contents)
        print(folder)
        print("Nothing was uploaded. `docker build` that folder to try it.", file=sys.stderr)
        return
    from envhost_cli.space.hub import publish

    with tempfile.TemporaryDirectory(prefix="envhost-space-") as scratch:
        folder = folder or Path(scratch)
        write(folder, space, contents)
        print(publish(space, folder, public))
