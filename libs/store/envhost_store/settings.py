"""Where the stores and the environments are. The gateway, the worker and the command line read the same variables."""

import hashlib
import os
import sys
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from envhost.config import Config, load_config

_LONGEST_SOCKET_FOLDER = 75


def socket_dir(data_dir: Path) -> Path:
    """Where `envhost up` keeps its Unix sockets: in the data folder, unless that path is too long for one."""
    inside = data_dir.resolve() / "run"
    if len(os.fsencode(inside)) <= _LONGEST_SOCKET_FOLDER and not set(str(inside)) & set(",?#% "):
        return inside
    name = f"envhost-{os.getuid()}-{hashlib.sha256(os.fsencode(inside)).hexdigest()[:16]}"
    temporary = Path(tempfile.gettempdir())
    return (temporary if len(str(temporary / name)) <= _LONGEST_SOCKET_FOLDER else Path("/tmp")) / name


class StoreSettings(BaseSettings):
    """Each field is read from the variable `ENVHOST_<FIELD>`."""

    model_config = SettingsConfigDict(env_prefix="ENVHOST_", env_ignore_empty=True)

    data_dir: Path = Path(".envhost")
    redis_url: str | None = None
    """A plain Redis. By default, the one that `envhost up` runs in the data folder."""
    journal_url: str | None = None
    """Where the journal is, if not at `redis_url`. `redis+cluster://HOST:PORT` names a Redis Cluster."""
    database_url: str | None = None
    """The archive. By default, SQLite in the data folder."""
    blobs_url: str | None = None
    """The blob store: a folder, or `s3://BUCKET/PREFIX`. By default, `blobs` in the data folder."""
    replicas: str = ""
    """The environments' servers, with commas between: `[NAME=]HOST:PORT` or `[NAME=]unix:PATH`."""
    folders: Path | None = None
    """Where the states of the OpenEnv folders are. `envhost up` sets it."""
    config: Path | None = None
    """The path of `envhost.toml`."""
    step_deadline_s: float = Field(default=30.0, gt=0)
    outage_patience_s: float = Field(default=8.0, gt=0)
    """How long a request waits for Redis or a replica to come back before it gets a 503."""
    judge_model: str = ""
    """The model that the `judge` grader asks. Gateways read it too, because it is part of that grader's version."""

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Read the settings, overridden by the flags that are not None. Exit with a message if any is invalid."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            problems = (f"ENVHOST_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
            sys.exit(f"envhost: {'; '.join(problems)}")

    @cached_property
    def toml(self) -> Config:
        """Raises `ConfigError` if the file cannot be used."""
        return load_config(self.config) if self.config else Config()

    def foreign_deadline_s(self, name: str) -> float:
        """The time that an OpenEnv server has for one message."""
        return (name in self.toml.envs and self.toml.envs[name].step_deadline_s) or self.step_deadline_s

    @property
    def redis(self) -> str:
        return self.redis_url or f"unix://{socket_dir(self.data_dir) / 'redis.sock'}"

    @property
    def journal(self) -> str:
        return self.journal_url or self.redis

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.data_dir.resolve() / 'archive.sqlite'}"

    @property
    def blobs(self) -> str:
        return self.blobs_url or str(self.data_dir.resolve() / "blobs")

    @property
    def replica_targets(self) -> list[str]:
        return [target for target in self.replicas.split(",") if target.strip()]
