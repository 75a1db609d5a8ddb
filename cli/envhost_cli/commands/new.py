"""`envhost new`: writes a small, working environment from the files in `envhost_cli/template`.

Each kind has a folder there. Its files are written along with those in `common`, and replace any of the same name.
"""

import re
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from envhost.discovery import installed
from envhost_cli.errors import CommandError

NAME = re.compile(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*")
LONGEST_NAME = 48
TEMPLATES = files("envhost_cli") / "template"
KINDS = sorted(folder.name for folder in TEMPLATES.iterdir() if folder.is_dir() and folder.name != "common")


def new(
    name: Annotated[str, typer.Argument(help="The environment's name, such as tally.")],
    kind: Annotated[str, typer.Option(help=f"The kind of environment: {', '.join(KINDS)}.")] = "game",
) -> None:
    """Write a working environment into ./NAME, with its test, README, openenv.yaml and Dockerfile."""
    if not NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        raise CommandError(
            f"{name!r} cannot be a name: it goes into URLs, a module and an image, so use up to {LONGEST_NAME}"
            " lower-case letters and digits, a letter first, with - or _ between words"
        )
    if kind not in KINDS:
        raise CommandError(f"--kind: there is no kind {kind!r}; choose one of {', '.join(KINDS)}")
    if name in installed():
        raise CommandError(f"an environment called {name} is installed; choose another name")
    # The suffixes keep a name such as `random` or `action` from hiding a module or a class.
    module = f"{name.replace('-', '_')}_env"
    class_name = "".join(word.capitalize() for word in module.split("_"))
    folder = Path(name)
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise CommandError(f"./{name} is already there; remove it, or choose another name")
        folder.mkdir(exist_ok=True)
        for source in (*(TEMPLATES / "common").iterdir(), *(TEMPLATES / kind).iterdir()):
            text = Template(source.read_text("utf-8")).substitute(name=name, module=module, class_name=class_name)
            (folder / source.name.removesuffix(".in").replace("MODULE", module)).write_text(text, "utf-8")
    except OSError as error:
        raise CommandError(f"cannot write ./{name}: {error}") from error
    print(f"Wrote ./{name}. The environment is in {name}/{module}.py. Next:\n\n  envhost check {name}\n  envhost up")
