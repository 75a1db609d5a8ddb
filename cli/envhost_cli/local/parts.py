"""Lists the processes that make up the service, with their commands and environment variables."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from envhost.discovery import installed
from envhost_cli.local.environments import Served
from envhost_cli.local.redis_server import exit_reason, redis_command
from envhost_cli.local.supervisor import Part
from envhost_store.settings import StoreSettings, socket_dir

if TYPE_CHECKING:  # The CLI's container image does not include the gateway.
    from envhost_gateway.settings import Settings

_PYTHON = (sys.executable, "-P", "-m")


def own_host(settings: "Settings") -> str:
    """Return the address at which this machine can reach the gateway."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)


def own_url(settings: "Settings") -> str:
    host = own_host(settings)
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"


def environment_part(settings: StoreSettings, number: int | str, served: Served) -> Part:
    """Describe an environment's server. Other code relies on its address being the last argument of its command."""
    command = [*_PYTHON, "envhost.server", served.target, "--listen", f"unix:{socket_of(settings, number)}"]
    return Part(f"the environment {served.target}", command, served.variables, tier=1, folder=served.folder)


def socket_of(settings: StoreSettings, number: int | str) -> Path:
    return socket_dir(settings.data_dir) / f"env-{number}.sock"


def imported_list(settings: StoreSettings) -> Path:
    """Return the file that lists the addresses of the environments imported while the service runs."""
    return socket_dir(settings.data_dir) / "imported"


def folder_states(settings: StoreSettings) -> Path:
    return socket_dir(settings.data_dir) / "folders"


def plan(settings: "Settings", served: Sequence[Served], listener: int, lock: int, redis: str | None) -> list[Part]:
    """List the parts other than the environments. `redis` is the program to run, or None for an external Redis."""
    data_dir, sockets = settings.data_dir.resolve(), socket_dir(settings.data_dir)
    parts, replicas = [], settings.replica_targets
    if redis:
        command = redis_command(redis, data_dir / "redis", sockets / "redis.sock")
        why = partial(exit_reason, data_dir / "redis")
        parts.append(Part("redis", command, os.environ, tier=2, descriptors=[lock], exit_reason=why))
    for number, each in enumerate(served):
        address = f"unix:{socket_of(settings, number)}"
        replicas.append(f"{each.target}={address}" if each.target in installed() else address)
    replicas.append(f"file:{imported_list(settings)}")
    variables = os.environ | {"ENVHOST_DATA_DIR": str(data_dir), "ENVHOST_REPLICAS": ",".join(replicas)}
    variables |= {"ENVHOST_HOST": settings.host, "ENVHOST_PORT": str(settings.port), "ENVHOST_ACCESS": settings.access}
    variables |= {"ENVHOST_FOLDERS": str(folder_states(settings))}
    flag = sockets / "launcher-needed"
    flag.unlink(missing_ok=True)
    variables |= {"ENVHOST_URL": own_url(settings), "ENVHOST_LAUNCHER_FLAG": str(flag)}
    parts.append(Part("the launcher", [*_PYTHON, "envhost_launcher"], variables, tier=1, descriptors=[lock], flag=flag))
    sandbox, needed = f"unix:{sockets / 'sandbox.sock'}", sockets / "sandbox-needed"
    needed.unlink(missing_ok=True)
    if not settings.sandboxes:
        variables = variables | {"ENVHOST_SANDBOXES": sandbox, "ENVHOST_SANDBOX_FLAG": str(needed)}
        command = [*_PYTHON, "envhost_sandbox", "--listen", sandbox]
        parts.append(Part("the sandbox service", command, variables, tier=1, flag=needed))
    gateway = [*_PYTHON, "envhost_gateway", "--fd", str(listener)]
    parts.append(Part("the gateway", gateway, variables, descriptors=[listener, lock]))
    parts.append(Part("the worker", [*_PYTHON, "envhost_worker"], variables, descriptors=[lock]))
    return parts
