"""Selects a Space's code and requirements. envhost is not on PyPI, so the Space gets a copy of the installed code."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envhost.discovery import is_openenv_folder, load_environment
from envhost_cli.errors import CommandError

_PARTS = ("store", "backends", "agents", "gateway", "worker", "sandbox", "cli")
_PLATFORM = ("envhost", *(f"envhost_{part}" for part in _PARTS))
_NOT_FOR_SERVING = {"envhost", "docker", "gymnasium", "huggingface-hub", "py-rattler", "uv"}


@dataclass
class Contents:
    modules: list[Path]
    """The packages and single-file modules to copy into the Space."""
    apps: dict[str, str]
    """The `MODULE:CLASS` of each installed environment that is served, by name."""
    requirements: list[Requirement]
    root_env: str
    """The environment whose OpenEnv routes are also served at the root, where OpenEnv's loaders connect."""
    is_root_chosen: bool
    """Whether the user chose `root_env`."""
    own_folder: Path | None = None
    """The folder of `root_env`, if that is not installed."""


def gather(env: str | None) -> Contents:
    """Select the built-in environments and `env`, and none of the user's other code.

    `env` is served at the root. The default is the first built-in environment in alphabetical order.
    """
    known = {entry.name: entry for entry in metadata.entry_points(group="envhost.environments") if entry.dist}
    served = [entry for entry in known.values() if entry.name == env or (entry.dist and entry.dist.name == "envhost")]
    names = dict.fromkeys([*_PLATFORM, *(entry.module.partition(".")[0] for entry in served)])
    distributions = {"envhost", *(entry.dist.name for entry in served if entry.dist)}
    required = [each for name in sorted(distributions) for each in _requirements_of(name)]
    contents = Contents(
        modules=[_location(name) for name in names],
        apps={entry.name: entry.value for entry in served},
        requirements=[each for each in required if canonicalize_name(each.name) not in _NOT_FOR_SERVING],
        root_env=env or min(entry.name for entry in served),
        is_root_chosen=bool(env),
    )
    if env and env not in known:
        if not Path(env).is_dir():
            raise CommandError(f"--env {env} is neither a folder nor installed (installed: {', '.join(sorted(known))})")
        if is_openenv_folder(Path(env)):
            remedy = "`openenv push` makes a Space of it, and `envhost envs add NAME --url URL` hosts that"
            raise CommandError(f"{env} is an OpenEnv server's folder; {remedy}")
        contents.own_folder, contents.root_env = Path(env).resolve(), load_environment(env).name
        contents.apps.pop(contents.root_env, None)
    return contents


def pins(requirements: Iterable[Requirement]) -> list[str]:
    """Pin these requirements, and their dependencies, to the versions that are installed here."""
    versions: dict[str, str] = {}
    waiting, seen = list(requirements), set[Requirement]()
    while waiting:
        if (requirement := waiting.pop()) in seen:
            continue
        seen.add(requirement)
        try:
            versions[canonicalize_name(requirement.name)] = metadata.version(requirement.name).partition("+")[0]
        except metadata.PackageNotFoundError:
            continue
        waiting += _requirements_of(requirement.name, requirement.extras)
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


def _requirements_of(distribution: str, extras: Iterable[str] = ()) -> Iterator[Requirement]:
    for requirement in map(Requirement, metadata.requires(distribution) or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": each}) for each in ("", *extras)):
            yield requirement


def _location(module: str) -> Path:
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise CommandError(f"cannot find the files of {module}; pass --env its folder")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
