"""`envhost.toml` as the commands that start environments use it: where its sources are, and what it may grant."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from envhost.config import ConfigError, find_config, load_config
from envhost.discovery import MANIFEST, folder_app, installed, optional, read_manifest
from envhost_store.findings import Finding, Level

_APP = re.compile(r"\w+(\.\w+)*:\w+")
_OF_THE_STORES = re.compile(r"ENVHOST_(REDIS|JOURNAL|DATABASE)_URL|(PG|ENVHOST_POSTGRES_)PASSWORD")


class ConfigFile:
    """The file that `ENVHOST_CONFIG` names, the one in this folder, or else `fallback`. Raises `ConfigError`."""

    def __init__(self, fallback: Path | None = None) -> None:
        self.path = find_config() or fallback
        self.config = load_config(self.path)
        self.folder = self.path.absolute().parent if self.path else Path.cwd()
        keys = {each.api_key_env for each in self.config.models.values()}
        for name, env in self.config.envs.items():
            for secret in env.secrets:
                if secret in keys or _OF_THE_STORES.fullmatch(secret):
                    whose = "a model's key, which ctx.llm uses for it" if secret in keys else "for the stores"
                    raise ConfigError(f"{self.path}: envs.{name}.secrets: no environment gets {secret}; it is {whose}")

    def source(self, name: str) -> str:
        """The source of that environment, as `envhost.server` takes it when it runs in `folder`."""
        source = self.config.envs[name].source or ""
        folder = self.folder / source
        if folder.is_dir() and folder_app(folder):
            return str(folder.resolve())
        if _APP.fullmatch(source) or source in installed():
            return source
        if source in optional():
            return source if source == name else f"{source} as {name}"
        if folder.is_dir():
            cause = f"{folder} has no {MANIFEST} that says `runtime: envhost` and `app: MODULE:CLASS`"
            raise ConfigError(f"{self.path}: envs.{name}.source: {cause}; `envhost envs add` hosts other servers")
        raise ConfigError(
            f"{self.path}: envs.{name}.source: {source!r} is not a folder in {self.folder}, or MODULE:CLASS"
        )

    def check_variables(self, served: Collection[str | None]) -> Iterator[Finding]:
        """The variables that are unset, of the models' keys and the secrets of those environments."""
        for name, env in self.config.envs.items():
            for secret in env.secrets if name in served else ():
                if not os.environ.get(secret):
                    message = f"{self.path} grants {secret} to {name}, and that variable is not set."
                    yield Finding(Level.ERROR, message, f"Set it, or remove it from envs.{name}.secrets.")
        for role, model in self.config.models.items():
            if model.api_key_env and not os.environ.get(model.api_key_env):
                message = f"The key of the model {role!r} is in {model.api_key_env}, and that variable is not set."
                yield Finding(Level.WARNING, message, "Steps that call it will fail until it is.")


def manifest_name(folder: Path) -> str | None:
    """The name in the manifest of an environment's folder, or of the one package in it."""
    manifests = [folder / MANIFEST, *folder.glob(f"*/{MANIFEST}")] if folder.is_dir() else []
    return next((str(name) for each in manifests if (name := read_manifest(each).get("name"))), None)
