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
    """How many processes may compute at once."""
    max_processes: int = math.ceil(min(max(256, 2 * _cores()), _container_limit("pids") / 2, _MEMORY_MB / 8))
    """How many there may be in all, with those whose steps are waiting."""
    max_queued: int = 16_384
    """How many calls may wait for a process."""
    scenario_cache_mb: int = math.ceil(min(1024, _MEMORY_MB / 3))
    """How much memory all the processes together may spend on cached scenarios."""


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
