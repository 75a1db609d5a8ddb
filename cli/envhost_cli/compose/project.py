"""Decides what the override file must contain, and copies environments' folders to where Docker can build them."""

import os
import re
import shutil
import stat
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from envhost.addresses import is_loopback
from envhost.config import FILE_NAME, VARIABLE, EnvConfig
from envhost.datasets.sources import SUFFIXES
from envhost.discovery import MANIFEST, folder_app, installed, is_openenv_folder, is_package_of_its_app
from envhost_backends.replicas.discovery import NAME
from envhost_cli.compose.override import Override
from envhost_cli.configuration import ConfigFile, manifest_name
from envhost_cli.errors import CommandError
from envhost_cli.own_folder import copy_own_folder, is_left_out

COPIES = "deployed"
_PARQUET_GROWTH = 10
_ROWS_THAT_FIT_MB = 32
_SHELL = re.compile(rb"\b(ShellEnvironment|HarborEnvironment|ctx\.shell)\b")


def update(project: Path, folders: Sequence[Path], network: bool | None, removed: Sequence[str]) -> list[str]:
    """Add these folders and the sources in envhost.toml, update the earlier ones, and return notes for the operator.

    `network` applies only to `folders`. If it is None, each environment keeps its current setting.
    """
    override, notes = Override(project), list[str]()
    file = ConfigFile(fallback=override.config_path)
    for name in removed:
        if _service(name) not in override.added:
            raise CommandError(f"--remove {name}: this command has added only {', '.join(override.added) or 'none'}")
        if file.config.envs.get(name, EnvConfig()).source:
            raise CommandError(f"--remove {name}: first remove its `source` from {file.path}")
        override.remove(_service(name))
    earlier = override.added
    chosen = {each["name"]: project / each["folder"].replace("$$", "$") for each in earlier.values()}
    chosen |= dict(_sources(file, notes))
    asked = {_name_of(folder): folder for folder in folders}
    if not (chosen or asked or removed or file.path):
        raise CommandError("name an environment's folder, or write an envhost.toml here")
    for finding in file.check_own({*chosen, *asked, *override.built_in}):
        raise CommandError(str(finding))
    for name, folder in (chosen | asked).items():
        if (found := _name_of(folder)) != name:
            raise CommandError(f"the manifest in {folder} says {found!r}, not {name!r}; correct it, or --remove {name}")
        service, folder = _service(name), folder.resolve()
        has_network = network if name in asked and network is not None else earlier.get(service, {}).get("network")
        mark = {"name": name, "folder": _relative(folder, project), "network": bool(has_network)}
        is_copied = not _can_build_in_place(folder, project)
        build_folder = f"{COPIES}/{service}" if is_copied else str(folder.relative_to(project))
        override.add(service, mark | {"rows_mb": _rows_mb(folder)}, build_folder)
        override.grant(service, file.config.envs.get(name, EnvConfig()))
        notes.append(f"{name} is in {override.path.name}, {'with' if has_network else 'without'} a network.")
        if (own := folder / FILE_NAME).is_file() and not (file.path and own.samefile(file.path)):
            notes.append(f"{own} is not read. To use it, run this again with {VARIABLE}={own}.")
        if is_copied:
            _copy(folder, project / build_folder, project)
            notes.append(f"It is built from a copy in {build_folder}, so run this again after you edit {folder}.")
    for name in override.built_in:
        override.grant(name, file.config.envs.get(name, EnvConfig()))
    tables = {name: each.sandbox for name, each in file.config.envs.items() if "sandbox" in each.model_fields_set}
    shells = sorted({*tables, *(name for name, folder in (chosen | asked).items() if _mentions_shell(folder))})
    online = [name for name, each in tables.items() if each.network]
    override.use_sandbox(is_needed=bool(shells), network=bool(online))
    if shells:
        reach = f"Commands of {', '.join(online)} reach the outside." if online else "Commands have no network."
        notes.append(f"The sandbox service starts too, for {', '.join(shells)}. {reach}")
    if file.path:
        override.configure(_relative(file.path.resolve(), project), file.config.models)
        notes += _advice(file, file.path)
    override.save()
    for name in removed:
        shutil.rmtree(project / COPIES / _service(name), ignore_errors=True)
    return notes


def _sources(file: ConfigFile, notes: list[str]) -> Iterator[tuple[str, Path]]:
    for name, folder in file.openenv_folders().items():
        notes.append(f"{name} is left out. {_by_image(folder)}, which gets the other settings of envs.{name}.")
    for name, source in file.own_sources().items():
        if Path(source).is_absolute():
            yield name, Path(source)
        elif source not in installed():
            notes.append(f"{name} is left out, because an image is built from a folder, and its source is {source}.")


def _by_image(folder: Path) -> str:
    return (
        f"Only `envhost up` runs an OpenEnv server's folder, such as {folder}. For Compose, build its image with "
        "`openenv build`, start the `launcher` profile, and run `envhost envs add NAME --image IMAGE`"
    )


def _name_of(folder: Path) -> str:
    if is_openenv_folder(folder):
        raise CommandError(_by_image(folder))
    name = manifest_name(folder) if folder.is_dir() and folder_app(folder) else None
    if not (name and NAME.fullmatch(name)):
        needs = "its `name`, `runtime: envhost` and `app: MODULE:CLASS`"
        raise CommandError(f"{folder} is not an environment's folder, with an {MANIFEST} that says {needs}")
    return name


def _service(name: str) -> str:
    """Return a service name that is also valid as a host name and in an image name."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")


def _relative(path: Path, project: Path) -> str:
    return f"./{path.relative_to(project)}" if path.is_relative_to(project) else str(path)


def _can_build_in_place(folder: Path, project: Path) -> bool:
    """Whether the image can be built without a copy of the folder.

    A build sees only the files of the checkout that `.dockerignore` does not list. It also renames the folder, which
    would break a folder that is itself the environment's package.
    """
    if project not in folder.parents or is_package_of_its_app(folder):
        return False
    parts, ignored = folder.relative_to(project).parts, project / ".dockerignore"
    is_ignored = ignored.is_file() and parts[0] in ignored.read_text("utf-8").split()
    return not is_ignored and all(re.fullmatch(r"\w[\w.-]*", part, re.ASCII) for part in parts)


def _copy(folder: Path, target: Path, project: Path) -> None:
    if folder.is_relative_to(target):
        raise CommandError(f"{target} is where the copy of this environment goes; move {folder} elsewhere")
    shutil.rmtree(target, ignore_errors=True)
    inner = target / folder.name if is_package_of_its_app(folder) else target
    copy_own_folder(folder, inner, target.parent if folder == project else project)
    if inner != target and (inner / "requirements.txt").is_file():
        shutil.copy(inner / "requirements.txt", target)


def _files(folder: Path, suffixes: Container[str]) -> Iterator[Path]:
    """Yield the files that go into the image and have one of these suffixes."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not is_left_out(Path(parent, name))]
        for file in (Path(parent, name) for name in names):
            if file.suffix.lower() in suffixes and not is_left_out(file):
                yield file


def _mentions_shell(folder: Path) -> bool:
    """The code is searched and not imported, because its requirements may be installed only in its image."""
    return any(_SHELL.search(file.read_bytes()) for file in _files(folder, {".py"}))


def _rows_mb(folder: Path) -> int:
    """Estimate the space that a replica needs in /tmp for a data set's rows. Return 0 if the default is enough."""
    size = 0
    for file in _files(folder, SUFFIXES):
        size += file.stat().st_size * (_PARQUET_GROWTH if file.suffix.lower() == ".parquet" else 3)
    return size >> 20 if size >> 20 > _ROWS_THAT_FIT_MB else 0


def _advice(file: ConfigFile, path: Path) -> Iterator[str]:
    yield f"The gateway and the worker get {path}."
    if not path.stat().st_mode & stat.S_IROTH:
        yield f"They run as another user, so run `chmod o+r {path}`. It holds no secret."
    for role, model in file.config.models.items():
        if is_loopback(urlsplit(model.url).hostname or ""):
            yield (
                f"In a container, the URL of the model {role!r} leads to the container itself. Write "
                "host.docker.internal for this machine, and have the model's server listen on Docker's bridge."
            )
    variables = [each.api_key_env for each in file.config.models.values()]
    variables += [secret for each in file.config.envs.values() for secret in each.secrets]
    if names := ", ".join(dict.fromkeys(filter(None, variables))):
        yield f"Compose reads these from your shell or from .env: {names}."
