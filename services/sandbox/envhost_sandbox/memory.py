"""Bounds a command's memory with a cgroup, where the service may make groups beneath its own."""

import contextlib
import errno
import fcntl
import os
import re
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from envhost_sandbox import linux

_PREFIX = "envhost-sandbox-"
_STARTING_S = 10
"""A younger folder may be that of a service which is about to lock it."""


class MemoryGroup:
    """One command at a time runs in it. It is used again, because the kernel is slow to free a removed group."""

    def __init__(self, folder: Path, version: int) -> None:
        folder.mkdir()
        self._folder = folder
        self._version = version
        self._limit_mb = 0
        self.entrance = folder / ("cgroup.procs" if version == 2 else "tasks")
        """A process joins by writing 0 to this file."""

    def limit(self, megabytes: int) -> None:
        if megabytes == self._limit_mb:
            return
        size = megabytes << 20
        swap = "memory.memsw.limit_in_bytes"
        first = {"memory.swap.max": 0} if self._version == 2 else {swap: -1}
        then = {"memory.max": size} if self._version == 2 else {"memory.limit_in_bytes": size, swap: size}
        for name, value in (*first.items(), *then.items()):
            if name in ("memory.max", "memory.limit_in_bytes") or (self._folder / name).exists():
                (self._folder / name).write_text(str(value))
        self._limit_mb = megabytes

    def kills(self) -> int:
        events = (self._folder / ("memory.events" if self._version == 2 else "memory.oom_control")).read_text()
        found = re.search(r"^oom_kill (\d+)", events, re.MULTILINE)
        return int(found[1]) if found else 0


class MemoryGroups:
    """Raises `OSError` if no group can be made."""

    def __init__(self) -> None:
        own, self._version = _own_group()
        for other in own.glob(f"{_PREFIX}*"):
            if (made := other.name.split("-")[2]).isdecimal() and int(made) < time.time() - _STARTING_S:
                _remove_if_abandoned(other)
        self._folder = own / f"{_PREFIX}{time.time():.0f}-{uuid.uuid4().hex[:12]}"
        self._folder.mkdir()
        self._lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        self._idle: list[MemoryGroup] = []
        try:
            if self._version == 2:
                self._hand_down(own)
            with self.borrow(16):
                pass
        except OSError:
            self.close()
            raise

    @contextlib.contextmanager
    def borrow(self, megabytes: int) -> Iterator[MemoryGroup]:
        try:
            group = self._idle.pop()
        except IndexError:
            group = MemoryGroup(self._folder / uuid.uuid4().hex, self._version)
        try:
            group.limit(megabytes)
            yield group
        finally:
            self._idle.append(group)

    def close(self) -> None:
        os.close(self._lock)
        _remove_if_abandoned(self._folder)

    def _hand_down(self, own: Path) -> None:
        """In version 2, a group with processes cannot give a controller to its children, so the service moves down."""
        if "memory" not in (own / "cgroup.subtree_control").read_text().split():
            members = (own / "cgroup.procs").read_text().split()
            if len(members) > 1:
                raise OSError(errno.EBUSY, "other processes share the service's cgroup", str(own))
            (self._folder / "service").mkdir()
            (self._folder / "service" / "cgroup.procs").write_text("0")
            (own / "cgroup.subtree_control").write_text("+memory")
        (self._folder / "cgroup.subtree_control").write_text("+memory")


def _own_group() -> tuple[Path, int]:
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    groups = {controller: Path(path) for _, controllers, path in lines for controller in controllers.split(",")}
    for _, _, _, top, point, *_, kind, _, options in linux.mounts():
        group = groups.get("memory" if kind == "cgroup" else "")
        if kind in ("cgroup", "cgroup2") and group and group.is_relative_to(top):
            folder = Path(point) / group.relative_to(top)
            if kind == "cgroup" and "memory" in options.split(","):
                return folder, 1
            if kind == "cgroup2" and "memory" in (folder / "cgroup.controllers").read_text().split():
                return folder, 2
    raise OSError(errno.ENOENT, "the service's cgroup has no memory controller")


def _remove_if_abandoned(folder: Path) -> None:
    """A service that was killed leaves its groups behind."""
    with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
        lock = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for each in [*filter(Path.is_dir, folder.iterdir()), folder]:
            each.rmdir()
