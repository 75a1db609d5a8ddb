"""Finds an environment by its name, its folder or `MODULE:CLASS`, and reads its `openenv.yaml`."""

import importlib
import inspect
import os
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ForwardRef

import yaml
from pydantic import PydanticUserError, RootModel

from envhost.actions import Actions, is_model, name_of
from envhost.environment import AnyEnvironment, AsyncEnvironment, Environment
from envhost.generics import TYPE_NAMES, variables_in
from envhost.tools.environment import ToolEnvironment

MANIFEST = "openenv.yaml"


class LoadError(Exception):
    """An environment cannot be found or imported."""


def installed() -> dict[str, str]:
    """Return the `MODULE:CLASS` of every installed environment, by name, without importing any of them."""
    return {entry.name: entry.value for entry in entry_points(group="envhost.environments")}


def optional() -> dict[str, str]:
    """Like `installed`, but for environments that are served only on request. These may need an optional dependency."""
    return {entry.name: entry.value for entry in entry_points(group="envhost.optional_environments")}


def load_environment(target: str) -> AnyEnvironment:
    """Import an environment and create an instance of it.

    Args:
        target: One of the following:

            - The name of an installed environment.
            - A folder whose `openenv.yaml` has `runtime: envhost` and `app: MODULE:CLASS`.
            - `MODULE:CLASS`. The module is looked for in the current folder first.
            - `SOURCE as NAME`, which loads an optional environment, such as `reasoning-gym`, under another name.

    Returns:
        A new instance of the environment's class.

    Raises:
        LoadError: If the environment cannot be found or imported, or if its class is incomplete or invalid.

    Example:
        ```python
        env = load_environment("./tally")
        ```
    """
    known = optional() | installed()
    if target in known:
        return _make(known[target])
    source, _, name = target.partition(" as ")
    if source in optional():
        kind = type(_make(known[source]))
        renamed: AnyEnvironment = type(kind.__name__, (kind,), {"name": name, "__module__": kind.__module__})()
        return renamed
    if Path(target).is_dir():
        folder = Path(target).resolve()
        if is_openenv_folder(folder):
            raise LoadError(
                f"{folder} is an OpenEnv server's folder, which only `envhost up --env FOLDER` can run. "
                "`envhost envs list` then says what it found, and `envhost eval NAME` plays it"
            )
        if (app := folder_app(folder)) is None:
            raise LoadError(
                f"{folder} or exactly one package in it must have an {MANIFEST} "
                "that says `runtime: envhost` and `app: MODULE:CLASS`"
            )
        sys.path[:0] = [str(folder), str(folder.parent)] if is_package_of_its_app(folder) else [str(folder)]
        return _make(app)
    if ":" in target:
        sys.path.insert(0, str(Path.cwd()))
        return _make(target)
    names = ", ".join(sorted(installed())) or "none"
    raise LoadError(f"{target!r} is not a folder, MODULE:CLASS or an installed environment (installed: {names})")


def folder_app(folder: Path) -> str | None:
    """Return the `MODULE:CLASS` of the envhost environment in a folder, or None if it has none.

    The manifest is either in the folder itself or in exactly one package inside it.
    """
    if not (folder / MANIFEST).is_file():
        packages = [each.parent for each in folder.glob(f"*/{MANIFEST}") if is_package_of_its_app(each.parent)]
        return folder_app(packages[0]) if len(packages) == 1 else None
    manifest = read_manifest(folder / MANIFEST)
    return str(manifest["app"]) if manifest.get("runtime") == "envhost" and "app" in manifest else None


def is_openenv_folder(folder: Path) -> bool:
    """Return whether a folder contains an OpenEnv server. Older OpenEnv manifests have no `runtime` and no `app`."""
    if not os.access(folder / MANIFEST, os.R_OK):
        return False
    runtime = read_manifest(folder / MANIFEST).get("runtime")
    return runtime == "fastapi" or (runtime != "envhost" and (folder / "server" / "app.py").is_file())


def module_folder(env: AnyEnvironment) -> Path:
    """Return the folder that contains the environment's module, which is where its manifest is expected."""
    return Path(inspect.getfile(type(env))).parent


def manifest_of(env: AnyEnvironment) -> dict[str, Any]:
    """Return the contents of the environment's `openenv.yaml`, or an empty dict if it has none."""
    return read_manifest(module_folder(env) / MANIFEST)


def resolve(path: str) -> Any:
    """Import `module:attribute`."""
    module, _, attribute = path.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise LoadError(f"cannot import {path}: {type(error).__name__}: {error}") from error


def is_package_of_its_app(folder: Path) -> bool:
    """Return whether the folder is itself the package in its manifest's `app`, and so is imported by its name."""
    app = str(read_manifest(folder / MANIFEST).get("app")) if (folder / "__init__.py").is_file() else ""
    return app.startswith((f"{folder.name}:", f"{folder.name}."))


def read_manifest(path: Path) -> dict[str, Any]:
    """Parse an `openenv.yaml`. Returns an empty dict if the file does not exist."""
    if not path.is_file():
        return {}
    try:
        manifest = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise LoadError(f"{path} is not YAML: {error}") from error
    if not isinstance(manifest, dict):
        raise LoadError(f"{path} must contain a mapping")
    return manifest


def _make(path: str) -> AnyEnvironment:
    kind = resolve(path)
    if not (isinstance(kind, type) and issubclass(kind, Environment | AsyncEnvironment)):
        raise LoadError(f"{path} is not a subclass of envhost.Environment")
    _check_types(path, kind)
    _check_waiting(path, kind)
    missing = [name for name in ("name", "version", "tasks") if not getattr(kind, name, None)]
    missing += sorted(kind.__abstractmethods__)
    if missing:
        raise LoadError(f"{path} lacks {', '.join(missing)}")
    if wrong := [name for name in ("name", "version") if not isinstance(getattr(kind, name), str)]:
        raise LoadError(f'{path}\'s {wrong[0]} must be text; write {wrong[0]} = "{getattr(kind, wrong[0])}"')
    if type(kind.steps_per_process) is not int or not 1 <= kind.steps_per_process <= 1024:
        raise LoadError(f"{path}'s steps_per_process must be a whole number from 1 to 1,024")
    env = kind()
    try:
        actions = Actions(env)
        actions.require_distinct()
        actions.tools()
    except (TypeError, PydanticUserError) as error:
        raise LoadError(f"{path}: {error}") from error
    return env


def _check_types(path: str, kind: type) -> None:
    for name in TYPE_NAMES:
        found, what = getattr(kind, name, None), name.removesuffix("_type")
        if found is None or isinstance(found, ForwardRef) or (variables_in(found) and not is_model(found)):
            usage = "Environment[Scenario, State, Action, Observation]"
            if issubclass(kind, ToolEnvironment):
                usage = "ToolEnvironment[Scenario, State]"
            raise LoadError(f"{path} must specify its types, unquoted, as in {usage}; its {what} is still {found!r}")
        if what != "action" and not is_model(found):
            raise LoadError(f"{path}: the {what} must be one subclass of envhost.Model, not {name_of(found)}")
        if what == "observation" and issubclass(found, RootModel):
            raise LoadError(f"{path}: the observation must be a model with fields, not {name_of(found)}")


def _check_waiting(path: str, kind: type) -> None:
    for name in ("scenario", "reset", "step"):
        method = getattr(kind, name)
        is_async = inspect.iscoroutinefunction(method)
        if is_async and name == "scenario":
            raise LoadError(f"{path}'s scenario cannot be async; do async work in an envhost.AsyncEnvironment's reset")
        if is_async and issubclass(kind, Environment):
            raise LoadError(
                f"{path} has `async def {name}`; subclass envhost.AsyncEnvironment, and add a `ctx` parameter"
            )
        is_decorated = hasattr(method, "__wrapped__")  # A synchronous wrapper may still return a coroutine.
        if not (is_async or is_decorated) and name != "scenario" and issubclass(kind, AsyncEnvironment):
            raise LoadError(f"{path} is an AsyncEnvironment, so its {name} must be `async def`")
