"""Reads `envhost.toml` for the commands that start environments: resolves its sources, and checks its settings."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from envhost.config import Completion, ConfigError, find_config, load_config
from envhost.discovery import MANIFEST, folder_app, installed, is_openenv_folder, optional, read_manifest
from envhost_store.health.findings import Finding, Level

_APP = re.compile(r"\w+(\.\w+)*:\w+")
_OF_THE_STORES = re.compile(r"ENVHOST_(REDIS|JOURNAL|DATABASE)_URL|(PG|ENVHOST_POSTGRES_)PASSWORD")


class ConfigFile:
    """The file that `ENVHOST_CONFIG` names, or else the one in the current folder, or else `fallback`.

    The constructor raises `ConfigError` if the file is invalid.
    """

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

    def openenv_folders(self) -> dict[str, Path]:
        """Return the sources that are folders of OpenEnv servers, by name."""
        folders = {name: self.folder / each.source for name, each in self.config.envs.items() if each.source}
        return {name: folder.resolve() for name, folder in folders.items() if is_openenv_folder(folder)}

    def own_sources(self) -> dict[str, str]:
        """Return the sources that are written on envhost, by name, as targets for `envhost.server` run in `folder`."""
        foreign = self.openenv_folders()
        return {
            name: self.source(name) for name, each in self.config.envs.items() if each.source and name not in foreign
        }

    def source(self, name: str) -> str:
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
            raise ConfigError(f"{self.path}: envs.{name}.source: {cause}, or OpenEnv's `runtime: fastapi`")
        raise ConfigError(
            f"{self.path}: envs.{name}.source: {source!r} is not a folder in {self.folder}, or MODULE:CLASS"
        )

    def check_variables(self, served: Collection[str | None]) -> Iterator[Finding]:
        """Report each model key, and each secret of a served environment, whose variable is not set."""
        for name, env in self.config.envs.items():
            for secret in env.secrets if name in served else ():
                if not os.environ.get(secret):
                    message = f"{self.path} grants {secret} to {name}, and that variable is not set."
                    yield Finding(Level.ERROR, message, f"Set it, or remove it from envs.{name}.secrets.")
        for role, model in self.config.models.items():
            if model.api_key_env and not os.environ.get(model.api_key_env):
                message = f"The key of the model {role!r} is in {model.api_key_env}, and that variable is not set."
                yield Finding(Level.WARNING, message, "Steps that call it will fail until it is.")

    def check_own(self, names: Collection[str | None]) -> Iterator[Finding]:
        """Report the keys that are set for one of these envhost environments, but apply only to OpenEnv servers."""
        for name, env in self.config.envs.items():
            if name in names and (keys := sorted(env.model_fields_set & Completion.model_fields.keys())):
                message = f"{self.path} sets {', '.join(keys)} for {name}, and only an OpenEnv server takes such keys."
                yield Finding(Level.ERROR, message, f"Remove them: {name} is written on envhost, so its code decides.")

    def check_foreign(self, folders: Collection[str], added: Collection[str]) -> Iterator[Finding]:
        """Report the keys that have no effect on these OpenEnv folders, or on servers added with `envs add`."""
        for name, env in self.config.envs.items():
            unused = {"sandbox"} if name in folders else {"sandbox", "processes", "secrets"} if name in added else set()
            if keys := sorted(env.model_fields_set & unused):
                message = f"{self.path} sets {', '.join(keys)} for {name}, which has no effect on that OpenEnv server."
                yield Finding(Level.WARNING, message, "Remove it.")


def manifest_name(folder: Path) -> str | None:
    """Return the name in the manifest of an environment's folder, or of the single package inside it."""
    manifests = [folder / MANIFEST, *folder.glob(f"*/{MANIFEST}")] if folder.is_dir() else []
    return next((str(name) for each in manifests if (name := read_manifest(each).get("name"))), None)
