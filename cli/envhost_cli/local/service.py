"""Starts the service, says when it is ready, and keeps it up until a signal."""

import http.client
import os
import signal
import time
from collections.abc import Sequence
from typing import Any

from envhost.client.address import is_loopback
from envhost_cli.errors import CommandError, say
from envhost_cli.local.parts import environments, own_host, own_url, plan
from envhost_cli.local.resources import take_folder, take_port
from envhost_cli.local.supervisor import Supervisor
from envhost_gateway.settings import Settings

_DEATHS_AT_START = 2


def run(asked: Sequence[str], only: bool, processes: int | None, **flags: Any) -> None:
    if processes:
        os.environ["ENVHOST_PROCESSES"] = str(processes)
    settings = Settings.load(**flags)
    if settings.access == "local" and not is_loopback(settings.host):
        raise CommandError(
            f"in local mode every caller is admin, so --host must be a loopback address, not {settings.host}; "
            "pass --access keys to serve others"
        )
    targets = environments(asked, only)
    lock = take_folder(settings.data_dir)
    listener = take_port(settings.host, settings.port)
    settings.port = listener.getsockname()[1]
    supervisor = Supervisor(plan(settings, targets, listener.fileno(), lock), say)
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: signals.append(number))
    try:
        while not signals and not _has_started(supervisor, own_host(settings), settings.port):
            time.sleep(0.05)
        if not signals:
            print(f"envhost is ready at {own_url(settings)}", flush=True)
        while not signals:
            supervisor.tend()
            time.sleep(0.1)
    finally:
        listener.close()
        supervisor.stop(hurry=lambda: len(signals) > 1)


def _has_started(supervisor: Supervisor, host: str, port: int) -> bool:
    supervisor.tend()
    for part in supervisor.parts:
        if part.deaths >= _DEATHS_AT_START:
            where = "redis/redis.log in the data folder" if part.name == "redis" else "its message above"
            raise CommandError(f"{part.name} cannot start; see {where}")
    connection = http.client.HTTPConnection(host, port, timeout=0.5)
    try:
        connection.request("GET", "/health", headers={"Host": "localhost"})
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
