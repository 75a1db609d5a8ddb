"""Writes a Docker Space's files."""

import json
import shutil
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template

import yaml

from envhost_cli.errors import CommandError
from envhost_cli.own_folder import copy_own_folder
from envhost_cli.space.contents import Contents, pins

PORT = 7860
CODE = "app"
_OWN_FOLDER = "environment"
_PRIVATE_NETWORKS = "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16"
"""A Space is reached only through the Hub's proxies, whose addresses are private and not fixed."""


def write(folder: Path, title: str, contents: Contents) -> None:
    """`folder` must be new or empty."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise CommandError(f"{folder} is not empty; remove it, or pass another --folder")
        (folder / CODE).mkdir(parents=True)
        for module in contents.modules:
            _copy_module(module, folder / CODE / module.name)
        if contents.own_folder:
            copy_own_folder(contents.own_folder, folder / CODE / _OWN_FOLDER, folder)
        texts = {
            "README.md": _readme(title, contents),
            "Dockerfile": _dockerfile(contents),
            "requirements.txt": _lines(sorted(set(map(str, contents.requirements)))),
            "constraints.txt": _lines(pins(contents.requirements)),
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
    # Visitors may share an address, so only a validator is worth sessions kept by address.
    settings = f"ENVHOST_ROOT_ENV={contents.root_env}" if contents.root_env else "ENVHOST_NAMELESS_SESSIONS=false"
    settings += f" ENVHOST_TRUSTED_PROXIES={_PRIVATE_NETWORKS}"
    return _fill("Dockerfile", settings=settings, command=json.dumps(command + [f"--env={each}" for each in targets]))


def _readme(title: str, contents: Contents) -> str:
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
    names = sorted({*contents.apps, *filter(None, [contents.root_env])})
    rows = [f"| {name} | `/envs/{name}`{', or nothing' if name == contents.root_env else ''} |" for name in names]
    return _fill(
        "README.md", front_matter=yaml.safe_dump(front_matter, sort_keys=False), title=title, rows="\n".join(rows)
    )


def _fill(name: str, **values: str) -> str:
    return Template((files("envhost_cli.space") / f"{name}.in").read_text("utf-8")).substitute(values)


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
