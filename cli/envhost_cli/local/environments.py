"""Decides which environments `envhost up` serves, and which variables each of them gets."""

import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from envhost import redaction
from envhost.config import VARIABLE, Config, ConfigError, EnvConfig
from envhost.discovery import MANIFEST, folder_app, installed, optional
from envhost_cli.configuration import ConfigFile, manifest_name
from envhost_store.health.findings import Finding, Level

_LOOKS_SECRET = re.compile(r"^ENVHOST_.*URL$|KEY$|TOKEN|SECRET|PASSWORD|CREDENTIAL|^PG")
_PRINT_NAME = """
import os, sys
from envhost.discovery import load_environment
answer = os.dup(1)
os.dup2(2, 1)
os.write(answer, load_environment(sys.argv[1]).name.encode())
os._exit(0)
"""
_IMPORT_S = 300


@dataclass
class Served:
    """An environment to serve. `target` is the argument of `envhost.server`, and `folder` its working directory."""

    target: str
    folder: Path
    name: str | None = None
    """Always known for an installed environment or a `source`. For others, it is looked up only when it is needed."""
    variables: dict[str, str] = field(default_factory=dict)


def environments(asked: Sequence[str], only: bool, file: ConfigFile, foreign: Collection[str] = ()) -> list[Served]:
    """List the environments to serve, apart from OpenEnv folders.

    The list starts with `asked`. Unless `only` is set, it continues with the sources in envhost.toml, the environments
    in the current folder, and the installed ones. `foreign` contains the names of the OpenEnv folders, which replace
    installed environments of the same name.
    """
    here, known, config = Path.cwd(), installed(), file.config
    sources = file.own_sources()
    chosen = [Served(sources[each], file.folder, each) for each in asked if each in sources]
    chosen += [Served(_resolved(each), here) for each in asked if each not in sources]
    if not only:
        chosen += [Served(target, file.folder, name) for name, target in sources.items()]
        named = {each.target for each in chosen}
        folders = [each for each in (here, *sorted(here.iterdir())) if os.access(each / MANIFEST, os.R_OK)]
        chosen += [
            Served(str(each), here) for each in folders if folder_app(each) not in {None, *known.values(), *named}
        ]
        taken = {*sources, *foreign}
        chosen += [Served(name, here) for name, app in known.items() if app not in named and name not in taken]
    served: dict[str, Served] = {}
    for each in chosen:
        first = served.setdefault(each.target, each)
        first.name = first.name or each.name or (each.target if each.target in known else None)
    if config.envs or foreign:
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda each: _learn_name(each, file), served.values()))
    for each in served.values():
        each.variables = variables_for(config, each.name)
    return list(served.values())


def check_unserved(names: Collection[str | None], file: ConfigFile) -> Iterator[Finding]:
    """Warn about each `[envs.NAME]` table that matches none of these names."""
    for name in file.config.envs.keys() - set(names):
        message = f"{file.path} has settings for {name!r}, and no environment of that name is served."
        yield Finding(
            Level.WARNING, message, "Correct the name, give it a `source`, or add it with `envhost envs add`."
        )


def _resolved(target: str) -> str:
    return str(Path(target).resolve()) if target not in installed() | optional() and Path(target).is_dir() else target


def _public_variables(config: Config) -> dict[str, str]:
    private = {VARIABLE, *(each.api_key_env for each in config.models.values()), *_all_secrets(config)}
    if os.environ.get("ENVHOST_BLOBS_URL", "").startswith("s3://"):
        private.update(name for name in os.environ if name.startswith("AWS_"))
    return {name: value for name, value in os.environ.items() if name not in private and not _LOOKS_SECRET.search(name)}


def _all_secrets(config: Config) -> set[str]:
    return {name for each in config.envs.values() for name in each.secrets}


def variables_for(config: Config, name: str | None) -> dict[str, str]:
    own = config.envs.get(name or "", EnvConfig())
    variables = _public_variables(config) | {secret: os.environ.get(secret, "") for secret in own.secrets}
    if own.secrets:
        variables[redaction.VARIABLE] = ",".join(own.secrets)
    if own.processes:
        variables["ENVHOST_PROCESSES"] = str(own.processes)
    return variables


def _learn_name(served: Served, file: ConfigFile) -> None:
    """Find an environment's name by importing its class in another process.

    The module may read a secret when it is imported, so each secret is set to a placeholder.
    """
    if served.target in installed() and served.name == served.target:
        return
    found = _name_of(served, _public_variables(file.config) | dict.fromkeys(_all_secrets(file.config), "unknown"))
    if found and served.name not in (None, found):
        raise ConfigError(
            f"{file.path}: the source of envs.{served.name} calls itself {found!r}; give both the same name"
        )
    served.name = found or served.name or manifest_name(Path(served.target))


def _name_of(served: Served, variables: Mapping[str, str]) -> str | None:
    """Return the class's name, or None if the import fails. The environment's server will report that error."""
    command = [sys.executable, "-B", "-P", "-c", _PRINT_NAME, served.target]
    quiet = subprocess.DEVNULL
    try:
        name = subprocess.check_output(
            command, cwd=served.folder, env=variables, stdin=quiet, stderr=quiet, timeout=_IMPORT_S
        )
    except subprocess.SubprocessError:
        return None
    return name.decode()
