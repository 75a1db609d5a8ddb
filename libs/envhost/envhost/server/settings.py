"""A replica's settings. Each is a flag, or else the variable `ENVHOST_<FIELD>`. The defaults fit its container."""

import argparse
import math
import os
from dataclasses import dataclass, fields
from functools import partial

from envhost.processes import read_words


def _container_limit(name: str) -> float:
    """A limit of this container's cgroup. The file for the CPU holds a quota and its period."""
    limit, *period = read_words(f"/sys/fs/cgroup/{name}.max") or [b"max"]
    return int(limit) / int(period[0] if period else 1) if limit.isdigit() else math.inf


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, _container_limit("cpu")))


_MEMORY_MB = _container_limit("memory") / 2**20


@dataclass(frozen=True)
class Settings:
    processes: int = _cores()
    """The number of steps that may compute at once. The default is the number of cores that the replica may use. For an
    OpenEnv folder, this is the maximum number of servers, and the default is 8."""
    max_processes: int = math.ceil(min(max(256, 2 * _cores()), _container_limit("pids") / 2, _MEMORY_MB / 8))
    """The maximum number of processes, including those whose steps are waiting. The default is 256 or twice the number
    of cores, whichever is larger. In a container, the default is at most half of the limit on processes, and at most
    one process for each 8 MiB of memory."""
    max_queued: int = 16_384
    """The maximum number of calls that wait for a process. Further ones get a 503."""
    scenario_cache_mb: int = math.ceil(min(1024, _MEMORY_MB / 3))
    """The memory, in MB, that all the processes together may use to cache scenarios. Each process may always keep two
    scenarios. The default is 1,024, or a third of a container's memory if that is less."""


def add_flags(parser: argparse.ArgumentParser) -> None:
    for field in fields(Settings):
        variable = f"ENVHOST_{field.name.upper()}"
        default = os.environ.get(variable) or field.default
        flag, count = f"--{field.name.replace('_', '-')}", partial(_count, variable)
        parser.add_argument(flag, type=count, default=default, metavar="N", help=f"or {variable}; now {default}")


def _count(variable: str, text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 1 << 20):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {1 << 20:,}, as {variable} must be")
    return int(text)
