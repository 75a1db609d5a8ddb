"""Starts the service, announces when it is ready, and keeps it running until a signal arrives."""

import asyncio
import http.client
import json
import logging
import os
import signal
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envhost import config, logs
from envhost.addresses import is_loopback
from envhost.errors import EnvhostError
from envhost_backends.proxy.registry import Registry
from envhost_cli.configuration import ConfigFile
from envhost_cli.errors import CommandError
from envhost_cli.local.checkup import check_local
from envhost_cli.local.environments import Served, check_unserved, environments
from envhost_cli.local.imported import ImportedServers, imported, write_note
from envhost_cli.local.inventory import take_inventory
from envhost_cli.local.machine_checks import require_linux
from envhost_cli.local.openenv_folders import announce, check_names, folder_part, hint, named_folders
from envhost_cli.local.parts import environment_part, own_host, own_url, plan, socket_of
from envhost_cli.local.redis_server import find_redis
from envhost_cli.local.resources import listen, lock_folder
from envhost_cli.local.supervisor import Part, Supervisor
from envhost_cli.local.welcome import list_environments, welcome
from envhost_cli.terminal import print_status
from envhost_gateway.settings import Settings
from envhost_store.health.checks import check_stores
from envhost_store.health.findings import Finding, Level
from envhost_store.journal import Journal

if TYPE_CHECKING:
    from envhost_cli.local.reloading import Reloader

log = logging.getLogger(__name__)

_MAX_CRASHES_AT_START = 2
_TICK_S = 0.05
_INVENTORY_EVERY_S = 5.0


def run(asked: Sequence[str], only: bool, processes: int | None, reload: bool, **flags: Any) -> None:
    require_linux()
    if processes:
        os.environ["ENVHOST_PROCESSES"] = str(processes)
    logs.configure("up", wrap_prints=False)
    settings = Settings.load(**flags)
    if settings.access == "local" and not is_loopback(settings.host):
        raise CommandError(
            f"in local mode every caller is admin, so --host must be a loopback address, not {settings.host}; "
            "pass --access keys to serve others"
        )
    file = ConfigFile()
    if file.path:
        os.environ[config.VARIABLE] = str(file.path.absolute())
    folders, asked = named_folders(asked, only, file)
    served = environments(asked, only, file, folders)
    own = {*(each.name for each in served), *imported(settings.data_dir)}
    _refuse_or_warn([*check_names(folders, own), *file.check_own(own), *file.check_variables({*own, *folders})])
    lock = lock_folder(settings.data_dir)
    listener = listen(settings.host, settings.port)
    settings.port = listener.getsockname()[1]
    _refuse_or_warn(_check_stores(settings))
    redis = None if settings.redis_url else find_redis(log.warning)
    _refuse_or_warn(check_local(settings))
    servers = [environment_part(settings, number, each) for number, each in enumerate(served)]
    announce(settings, folders)
    launchers = [folder_part(settings, *each, file.config, lock, reload) for each in folders.items()]
    supervisor = Supervisor(
        [*servers, *launchers, *plan(settings, served, listener.fileno(), lock, redis)], log.warning
    )
    reloader = _reloader(settings, served, servers) if reload else None
    imports = ImportedServers(settings, file.config, supervisor, {*(each.name for each in served), *folders})
    imports.tend()
    write_note(settings.data_dir, own_url(settings), settings.blobs)
    wait = reloader.tend if reloader else partial(time.sleep, _TICK_S)

    def pause() -> None:
        wait()
        imports.tend()

    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: signals.append(number))
    is_ready = False
    try:
        address = own_host(settings), settings.port
        while not signals and not _has_started(supervisor, *address, reloader.broken if reloader else 0):
            pause()
        if not signals:
            # If Redis was down during the first check, its settings have not been checked yet.
            _refuse_or_warn(each for each in _check_stores(settings) if each.level is Level.ERROR)
            added = asyncio.run(_added_servers(settings))
            _refuse_or_warn(file.check_foreign(folders, added))
            if not (only or settings.replica_targets):
                _refuse_or_warn(check_unserved({*own, *folders, *added}, file))
            take_inventory(settings.data_dir)
            is_ready = True
            listed = asyncio.run(list_environments(settings, served, {*added, *imported(settings.data_dir)}))
            print_status(welcome(settings, listed, "" if only else hint(folders.values())))
        _keep_up(supervisor, settings.data_dir, signals, pause)
    finally:
        listener.close()
        if reloader:
            reloader.close()
        supervisor.stop(hurry=lambda: len(signals) > 1)
        if is_ready:
            take_inventory(settings.data_dir)


def _reloader(settings: Settings, served: Sequence[Served], servers: Sequence[Part]) -> "Reloader":
    from envhost_cli.local.reloading import Reloader, WatchedServer

    data_dir, sockets = settings.data_dir.resolve(), (socket_of(settings, number) for number in range(len(served)))
    return Reloader([WatchedServer(*each, data_dir) for each in zip(served, servers, sockets, strict=True)])


def _check_stores(settings: Settings) -> list[Finding]:
    """Check the stores. Warnings are omitted, because the gateway logs them."""
    found = asyncio.run(check_stores(settings, with_own_redis=False))
    return [each for each in found if each.level is not Level.WARNING]


async def _added_servers(settings: Settings) -> list[str]:
    """Return the names of the OpenEnv servers that were added with `envs add`."""
    journal = Journal(settings.journal, 0)  # Waiting out an outage here would keep Redis from being restarted.
    try:
        return [name for name, each in (await Registry(journal).all()).items() if not each.source.folder]
    except EnvhostError:
        return []
    finally:
        await journal.connection.close()


def _refuse_or_warn(findings: Iterable[Finding]) -> None:
    errors = []
    for finding in findings:
        if finding.level is Level.ERROR:
            errors.append(str(finding))
        elif finding.level is not Level.OK:
            log.warning("%s%s", finding, " envhost waits for it." if finding.level is Level.DOWN else "")
    if errors:
        raise CommandError("\n".join(errors))


def _keep_up(supervisor: Supervisor, data_dir: Path, signals: list[int], pause: Callable[[], None]) -> None:
    inventory_at = time.monotonic()
    while not signals:
        supervisor.tend()
        if time.monotonic() > inventory_at + _INVENTORY_EVERY_S:
            inventory_at = time.monotonic()
            take_inventory(data_dir)
        pause()


def _has_started(supervisor: Supervisor, host: str, port: int, broken: int = 0) -> bool:
    """Return whether the service is ready. Raise `CommandError` if one of its processes keeps exiting.

    The start waits for an OpenEnv folder that is still installing. It does not wait for a damaged archive, since steps
    work without one. Nor does it wait for a folder that has failed, or for the `broken` environments, which `--reload`
    restarts after their next save.
    """
    supervisor.tend()
    for part in supervisor.parts:
        if part.crashes >= _MAX_CRASHES_AT_START:
            why = part.exit_reason() if part.exit_reason else "see its message above"
            raise CommandError(f"{part.name} cannot start; {why}")
    connection = http.client.HTTPConnection(host, port, timeout=0.5)
    try:
        connection.request("GET", "/health", headers={"Host": "localhost"})
        response = connection.getresponse()
        down = [] if response.status == 200 else json.load(response)["down"]
        return "redis" not in down and len(set(down) - {"archive"}) <= broken
    except (OSError, ValueError, KeyError, http.client.HTTPException):
        return False
    finally:
        connection.close()
