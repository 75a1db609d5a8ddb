"""Limits a command's memory with a cgroup, if the service is allowed to create cgroups beneath its own."""

import contextlib
import errno
import fcntl
import os
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from envhost_sandbox import linux

_PREFIX = "envhost-sandbox-"
_STARTING_S = 10
"""A younger cgroup is never removed as abandoned, because its service may be about to lock it."""


class MemoryGroup:
    def __init__(self, folder: Path, version: int, megabytes: int) -> None:
        self.folder = folder
        self.entrance = folder / ("cgroup.procs" if version == 2 else "tasks")
        """A process joins by writing 0 to this file."""
        self._events = folder / ("memory.events" if version == 2 else "memory.oom_control")
        folder.mkdir()
        (folder / ("memory.max" if version == 2 else "memory.limit_in_bytes")).write_text(f"{megabytes}M")
        swap = folder / ("memory.swap.max" if version == 2 else "memory.memsw.limit_in_bytes")
        if swap.exists():
            swap.write_text("0" if version == 2 else f"{megabytes}M")

    def has_killed(self) -> bool:
        return bool(re.search(rb"^oom_kill [1-9]", self._events.read_bytes(), re.MULTILINE))


class MemoryGroups:
    """A pool of memory cgroups. The constructor raises `OSError` if cgroups cannot be created."""

    def __init__(self) -> None:
        own, self._version = _own_group()
        for other in own.glob(f"{_PREFIX}*"):
            if (made := other.name.split("-")[2]).isdecimal() and int(made) < time.time() - _STARTING_S:
                _remove_if_abandoned(other)
        self._folder = own / f"{_PREFIX}{time.time():.0f}-{uuid.uuid4().hex[:12]}"
        self._folder.mkdir()
        self._lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        self._idle = defaultdict[int, list[MemoryGroup]](list)
        try:
            if self._version == 2:
                self._delegate_memory(own)
            with self.borrow(16):
                pass
        except OSError:
            self.close()
            raise

    @contextlib.contextmanager
    def borrow(self, megabytes: int) -> Iterator[MemoryGroup]:
        """Lend a cgroup to one command. Cgroups are reused, because the kernel is slow to free a removed one.

        Keep the cgroup until the upper layer is unmounted, because that layer counts towards the cgroup's memory.
        """
        try:
            group = self._idle[megabytes].pop()
        except IndexError:
            group = MemoryGroup(self._folder / uuid.uuid4().hex, self._version, megabytes)
        try:
            yield group
        finally:
            with contextlib.suppress(OSError):
                if group.has_killed():
                    group.folder.rmdir()
                else:
                    self._idle[megabytes].append(group)

    def close(self) -> None:
        os.close(self._lock)
        _remove_if_abandoned(self._folder)

    def _delegate_memory(self, own: Path) -> None:
        """Enable the memory controller for child cgroups.

        In cgroup v2, a group that contains processes cannot do that, so the service first moves itself into a child.
        """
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
    """Remove a service's cgroups unless it still holds their lock. A service that was killed leaves them behind."""
    with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
        lock = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for each in [*filter(Path.is_dir, folder.iterdir()), folder]:
            each.rmdir()
