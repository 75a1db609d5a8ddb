"""Lists the processes that make up the service, with their commands and environment variables."""

import os
import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from envhost.discovery import folder_app, installed
from envhost_cli.local.redis_server import last_words, redis_command
from envhost_cli.local.supervisor import Part
from envhost_gateway.settings import Settings
from envhost_store.settings import socket_dir

_SECRET = re.compile(r"^ENVHOST_.*URL$|KEY$|TOKEN|SECRET|PASSWORD|CREDENTIAL|^PG")
_PYTHON = (sys.executable, "-P", "-m")


def environments(asked: Sequence[str], only: bool) -> list[str]:
    """What was asked for and, unless `only`, the installed environments and those in or just below this folder."""
    targets = [str(Path(each).resolve()) if each not in installed() and Path(each).is_dir() else each for each in asked]
    if not only:
        here = Path.cwd()
        folders = [each for each in (here, *sorted(here.iterdir())) if os.access(each / "openenv.yaml", os.R_OK)]
        targets += [str(each) for each in folders if folder_app(each) not in (None, *installed().values(), *asked)]
        targets += [name for name, app in installed().items() if app not in asked]
    return list(dict.fromkeys(targets))


def own_host(settings: Settings) -> str:
    """Where this machine reaches the gateway."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)


def own_url(settings: Settings) -> str:
    host = own_host(settings)
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"


def plan(settings: Settings, targets: Sequence[str], listener: int, lock: int, redis: str | None) -> list[Part]:
    """`redis` is the Redis program to run, or None if the settings name a Redis elsewhere."""
    data_dir, sockets = settings.data_dir.resolve(), socket_dir(settings.data_dir)
    parts, replicas = [], settings.replica_targets
    if redis:
        command = redis_command(redis, data_dir / "redis", sockets / "redis.sock")
        why = partial(last_words, data_dir / "redis")
        parts.append(Part("redis", command, os.environ, tier=2, descriptors=[lock], last_words=why))
    unprivileged = {name: value for name, value in os.environ.items() if not _SECRET.search(name)}
    for number, target in enumerate(targets):
        address = f"unix:{sockets / f'env-{number}.sock'}"
        replicas.append(f"{target}={address}" if target in installed() else address)
        command = [*_PYTHON, "envhost.server", target, "--listen", address]
        parts.append(Part(f"the environment {target}", command, unprivileged, tier=1))
    variables = os.environ | {"ENVHOST_DATA_DIR": str(data_dir), "ENVHOST_REPLICAS": ",".join(replicas)}
    variables |= {"ENVHOST_HOST": settings.host, "ENVHOST_PORT": str(settings.port), "ENVHOST_ACCESS": settings.access}
    flag = sockets / "launcher-needed"
    flag.unlink(missing_ok=True)
    variables |= {"ENVHOST_URL": own_url(settings), "ENVHOST_LAUNCHER_FLAG": str(flag)}
    parts.append(Part("the launcher", [*_PYTHON, "envhost_launcher"], variables, tier=1, descriptors=[lock], flag=flag))
    gateway = [*_PYTHON, "envhost_gateway", "--fd", str(listener)]
    parts.append(Part("the gateway", gateway, variables, descriptors=[listener, lock]))
    parts.append(Part("the worker", [*_PYTHON, "envhost_worker"], variables, descriptors=[lock]))
    return parts
