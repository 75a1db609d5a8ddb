"""Writes a Docker Space's files: the service, its Dockerfile, and a client that OpenEnv can install."""

import json
import re
import shutil
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template

import yaml

from envhost_cli import __version__
from envhost_cli.errors import CommandError
from envhost_cli.own_folder import copy_own_folder
from envhost_cli.space.contents import Contents, pins

PORT = 8000
"""OpenEnv's `EnvClient.from_env` expects an image to listen on this port."""
CODE = "app"
CLIENT = "client"
_OWN_FOLDER = "environment"
_PRIVATE_NETWORKS = "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16"
"""A Space is reached only through the Hub's proxies, whose addresses are private and not fixed."""


def write(folder: Path, space: str, contents: Contents) -> None:
    """Write the files of the Space `OWNER/NAME` into `folder`, which must be new or empty."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise CommandError(f"{folder} is not empty; remove it, or pass another --folder")
        (folder / CODE).mkdir(parents=True)
        (folder / CLIENT).mkdir()
        for module in contents.modules:
            _copy_module(module, folder / CODE / module.name)
        if contents.own_folder:
            copy_own_folder(contents.own_folder, folder / CODE / _OWN_FOLDER, folder)
        texts = {
            "README.md": _readme(space, contents),
            "Dockerfile": _dockerfile(contents),
            "requirements.txt": _lines(sorted(set(map(str, contents.requirements)))),
            "constraints.txt": _lines(pins(contents.requirements)),
            **_client_package(space, contents),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, "utf-8")
        own = folder / CODE / _OWN_FOLDER / "requirements.txt"
        (folder / "requirements-environment.txt").write_bytes(own.read_bytes() if own.is_file() else b"")
    except OSError as error:
        raise CommandError(f"cannot write {folder}: {error}") from error


def _copy_module(module: Path, target: Path) -> None:
    if module.is_dir():
        shutil.copytree(module, target, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    else:
        shutil.copy(module, target)


def _dockerfile(contents: Contents) -> str:
    targets = [*contents.apps.values(), *([_OWN_FOLDER] if contents.own_folder else [])]
    command = ["python", "-m", "envhost_cli", "up", "--host=0.0.0.0", f"--port={PORT}", "--access=public", "--only"]
    command += [f"--env={each}" for each in targets]
    settings = f"ENVHOST_ROOT_ENV={contents.root_env} ENVHOST_TRUSTED_PROXIES={_PRIVATE_NETWORKS}"
    if not contents.is_root_chosen:
        # Visitors can share an address. Only a validator needs sessions that are found by address.
        settings += " ENVHOST_NAMELESS_SESSIONS=false"
    return _fill("Dockerfile", settings=settings, port=str(PORT), command=json.dumps(command))


def _client_package(space: str, contents: Contents) -> dict[str, str]:
    """Return the files that make the Space installable with pip, by path.

    OpenEnv's `AutoEnv` derives the names of the distribution, the module and the classes from the Space's name, so the
    rules here must match OpenEnv's.
    """
    name = space.partition("/")[2].replace("-", "_").removesuffix("_env") + "_env"
    module = re.sub(r"\W", "_", f"space_{name}" if name[0].isdigit() else name)
    prefix = "".join(word.capitalize() for word in name.replace("_env", "").split("_"))
    manifest = {"spec_version": 1, "name": name, "description": f"{contents.root_env}, served by the Space {space}"}
    return {
        "pyproject.toml": _fill("pyproject.toml", module=module, version=__version__, folder=CLIENT),
        f"{CLIENT}/__init__.py": "from .client import *\n",
        f"{CLIENT}/client.py": _fill("client.py", space=space, prefix=prefix),
        f"{CLIENT}/openenv.yaml": yaml.safe_dump(manifest, sort_keys=False),
    }


def _readme(space: str, contents: Contents) -> str:
    title = space.partition("/")[2]
    front_matter = {
        "title": title,
        "short_description": "RL environments for LLM agents, on OpenEnv's protocol",
        "colorFrom": "blue",
        "colorTo": "green",
        "sdk": "docker",
        "app_port": PORT,
        "pinned": False,
        "tags": ["openenv", "reinforcement-learning"],
    }
    rows = [
        f"| {name} | `/envs/{name}`{', or none' if name == contents.root_env else ''} |"
        for name in sorted({*contents.apps, contents.root_env})
    ]
    values = {"title": title, "space": space, "root_env": contents.root_env, "rows": "\n".join(rows)}
    return _fill("README.md", front_matter=yaml.safe_dump(front_matter, sort_keys=False), **values)


def _fill(name: str, **values: str) -> str:
    return Template((files("envhost_cli.space") / f"{name}.in").read_text("utf-8")).substitute(values)


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
