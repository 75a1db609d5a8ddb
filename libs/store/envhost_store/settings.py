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
    """The data folder, where `envhost up` keeps Redis's log, the SQLite archive and the blob store."""
    redis_url: str | None = None
    """The URL of Redis 7 or later, or of Valkey. The default is the Redis that `envhost up` starts. Your own server
    must run with `appendonly yes`, `appendfsync always` and `maxmemory-policy noeviction`, or acknowledged steps can be
    lost."""
    journal_url: str | None = None
    """The URL of a separate Redis for the journal, which holds the live episodes. Write a Redis Cluster as
    `redis+cluster://HOST:PORT`. By default, the journal is at `ENVHOST_REDIS_URL`."""
    database_url: str | None = None
    """The URL of the archive, which holds the ended episodes: `sqlite:///PATH`, or
    `postgresql://USER:PASSWORD@HOST/NAME` with the `postgres` extra. SQLite serves one machine only. The default is
    `archive.sqlite` in the data folder."""
    blobs_url: str | None = None
    """The blob store, which holds the files of shell episodes: the path of a folder, or `s3://BUCKET/PREFIX` with the
    `s3` extra. A folder is private to one user, so every service that uses it must run as that user. The default is
    `blobs` in the data folder."""
    replicas: str = ""
    """The addresses of the replicas, separated by commas. Each is `[NAME=]HOST:PORT` or `[NAME=]unix:PATH`. Every
    address that `HOST` resolves to is a replica. With `NAME=`, a replica that reports another name is refused.
    `file:/PATH` reads the addresses from a file, one per line, and that file may change. The default is the replicas
    that `envhost up` starts."""
    folders: Path | None = None
    """The folder in which the launchers of OpenEnv folders report their progress."""
    config: Path | None = None
    """The path of `envhost.toml`. `envhost up`, `envhost check` and `play` otherwise look for that file in the current
    folder."""
    step_deadline_s: float = Field(default=30.0, gt=0)
    """The time limit of a step or a reset, in seconds, for an environment that sets no `step_deadline_s` of its own. It
    also limits each message to an OpenEnv server. Importing and constructing an environment may take three times as
    long."""
    outage_patience_s: float = Field(default=8.0, gt=0)
    """How many seconds a request waits for Redis or a replica to come back before it gets a 503."""
    judge_model: str = ""
    """The name of the judge's model. Set it on gateways as well as workers, because the model is part of the `judge`
    grader's version. A gateway without it refuses scans."""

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
