"""`envhost deploy`."""

import re
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from envhost_cli.errors import CommandError

_PART = r"\w([\w.-]{0,94}\w)?"

app = typer.Typer(no_args_is_help=True, help="Add your environments to Compose, or publish a demo.")


@app.command()
def compose(
    folders: Annotated[list[Path] | None, typer.Argument(metavar="[FOLDER]...", help="Environments to add.")] = None,
    network: Annotated[
        bool | None, typer.Option(help="Whether those environments may reach the outside.", show_default="no, at first")
    ] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Take this one out. Repeatable.")] = None,
    checkout: Annotated[Path, typer.Option(help="The folder that has envhost's docker-compose.yml.")] = Path(),
) -> None:
    """Add environments, and this folder's envhost.toml with its sources, to docker-compose.override.yml."""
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
        str | None, typer.Option(help="Also serve this environment's OpenEnv routes at the root: a name or a folder.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write the folder, and upload nothing.")] = False,
    folder: Annotated[
        Path | None, typer.Option(help="Where to write the Space's files.", show_default="a new temporary folder")
    ] = None,
) -> None:
    """Publish the service as a Docker Space on Hugging Face, where visitors may play."""
    from envhost_cli.space.contents import gather
    from envhost_cli.space.folder import write

    if not re.fullmatch(f"{_PART}/{_PART}", space, re.ASCII) or "--" in space or ".." in space:
        raise CommandError(f"{space!r} cannot be a Space: write OWNER/NAME, with letters, digits, _ and single - or .")
    contents, title = gather(env), space.partition("/")[2]
    if dry_run:
        folder = folder or Path(tempfile.mkdtemp(prefix="envhost-space-"))
        write(folder, title, contents)
        print(folder)
        print("Nothing was uploaded. `docker build` that folder to try it.", file=sys.stderr)
        return
    from envhost_cli.space.hub import publish

    with tempfile.TemporaryDirectory(prefix="envhost-space-") as scratch:
        folder = folder or Path(scratch)
        write(folder, title, contents)
        print(publish(space, folder, public))
