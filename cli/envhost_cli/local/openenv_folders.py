"""Decides which OpenEnv folders `envhost up` serves, and describes a launcher for each.

Installing a folder runs its code, so only the folders that the user names are served.
"""

import os
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from envhost import config
from envhost.discovery import MANIFEST, folder_app, installed, is_openenv_folder, optional
from envhost_backends.proxy.folders import FolderState, write_state
from envhost_backends.replicas.discovery import NAME
from envhost_cli.configuration import ConfigFile, manifest_name
from envhost_cli.errors import CommandError
from envhost_cli.local.environments import variables_for
from envhost_cli.local.parts import folder_states
from envhost_cli.local.supervisor import Part
from envhost_cli.terminal import shortened_list
from envhost_store.health.findings import Finding, Level
from envhost_store.settings import StoreSettings

_MAX_HINTED = 3


def named_folders(asked: Sequence[str], only: bool, file: ConfigFile) -> tuple[dict[str, Path], list[str]]:
    """Return the OpenEnv folders by name, and the remaining `--env` values."""
    sources = file.openenv_folders()
    folders, rest = {} if only else dict(sources), []
    for target in asked:
        if target in sources:
            folders[target] = sources[target]
        elif target in installed() | optional() or file.config.envs.get(target, config.EnvConfig()).source:
            rest.append(target)
        elif is_openenv_folder(folder := Path(target).resolve()):
            names = [name for name, source in sources.items() if source == folder]
            for name in names or [manifest_name(folder) or folder.name]:
                if (other := sources.get(name) or folders.get(name, folder)) != folder:
                    raise CommandError(f"{other} and {folder} are both called {name!r}; {_rename(folder)}")
                folders[name] = folder
        else:
            _refuse_wrong_path(target)
            rest.append(target)
    for name, folder in folders.items():
        if not NAME.fullmatch(name):
            raise CommandError(f"{name[:100]!r} is not 1 to 64 letters, digits and any of _ . -; {_rename(folder)}")
    return folders, rest


def _refuse_wrong_path(target: str) -> None:
    """Reject a path that does not exist, or that is one level above or below an OpenEnv folder."""
    path = Path(target)
    if not path.exists() and (":" in target or target.partition(" as ")[0] in optional()):
        return
    if path.is_dir() and folder_app(path.resolve()):
        return
    if path.exists():
        near = [path.resolve().parent, *sorted(each.parent for each in path.glob(f"*/{MANIFEST}"))]
        if meant := next(filter(is_openenv_folder, near), None):
            raise CommandError(f"--env {target}: name the folder that has the {MANIFEST}, such as {meant}")
    if not path.is_dir():
        known = ", ".join(sorted(installed() | optional()))
        raise CommandError(
            f"--env: {target!r} is not a folder, MODULE:CLASS or an installed environment (installed: {known})"
        )


def check_names(folders: dict[str, Path], taken: Collection[str | None]) -> Iterator[Finding]:
    """Report each folder whose name is in `taken`, the names of the environments written on envhost."""
    for name in folders.keys() & set(taken):
        message = f"{folders[name]} and another environment are both called {name!r}."
        yield Finding(Level.ERROR, message, f"To serve both, {_rename(folders[name])}.")


def hint(served: Collection[Path]) -> str:
    """Return a note about the OpenEnv folders in the current folder that are not served, or an empty string."""
    here = Path.cwd()
    found = [each for each in (here, *sorted(here.iterdir())) if os.access(each / MANIFEST, os.R_OK)]
    names = [os.path.relpath(each) for each in found if each.resolve() not in served and is_openenv_folder(each)]
    listed = shortened_list(names, _MAX_HINTED)
    return f"envhost installs an OpenEnv folder only if --env names it, so it leaves out: {listed}" if names else ""


def announce(settings: StoreSettings, names: Collection[str]) -> None:
    """Tell the gateway which folders to expect, before any part starts."""
    shutil.rmtree(folder_states(settings), ignore_errors=True)
    folder_states(settings).mkdir()
    for name in names:
        write_state(folder_states(settings), name, FolderState())


def folder_part(settings: StoreSettings, name: str, folder: Path, toml: config.Config, lock: int, reload: bool) -> Part:
    """Describe a folder's launcher. It gets the environment's variables, and a few that it keeps to itself."""
    own = {"JOURNAL_URL": settings.journal, "DATA_DIR": settings.data_dir.resolve(), "FOLDERS": folder_states(settings)}
    variables = variables_for(toml, name) | {f"ENVHOST_{key}": str(value) for key, value in own.items()}
    if path := os.environ.get(config.VARIABLE):
        variables[config.VARIABLE] = path
    command = [sys.executable, "-P", "-m", "envhost_launcher.folders", name, str(folder), *["--reload"] * reload]
    return Part(f"the launcher of {name}", command, variables, tier=1, descriptors=[lock])


def _rename(folder: Path) -> str:
    return f'give it a name in envhost.toml, with [envs.NAME] and source = "{folder}"'
