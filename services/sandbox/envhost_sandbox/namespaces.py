"""Moves the service into namespaces of its own. This must happen before the service starts a second thread.

In its user namespace, the service may mount file systems, and read its own files regardless of their mode. No other
process sees its mounts. It is the first process of its PID namespace, so the kernel kills every command when the
service exits, for whatever reason.
"""

import contextlib
import os
import select
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from envhost_sandbox import linux

STAGE = "/dev/pts"
"""The service's staging mount point. Every machine has this folder, any user may enter it, and it holds no data."""


def enter(afterwards: Callable[[], None]) -> None:
    """Fork, and return in the child. The parent forwards signals, calls `afterwards`, and exits as the child did."""
    _enter_user_namespace()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # PID 1 ignores any signal that it has no handler for.
    linux.unshare(linux.CLONE_NEWPID)
    parent = linux.pidfd_open(os.getpid())
    if child := os.fork():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: os.kill(child, number))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        afterwards()
        os._exit(code if code >= 0 else 128 - code)
    linux.signal_when_parent_ends(signal.SIGKILL)
    if select.select([parent], [], [], 0)[0]:
        sys.exit(1)
    os.close(parent)


def prepare_mounts() -> None:
    linux.unshare(linux.CLONE_NEWNS)
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_SLAVE)
    linux.mount("proc", "/proc", "proc", linux.MS_NOSUID | linux.MS_NODEV | linux.MS_NOEXEC)
    linux.mount_tmpfs(STAGE, "mode=755")


def _enter_user_namespace() -> None:
    """Enter a user namespace that maps each id to itself.

    Root needs more ids than its own, and only a process outside the namespace can map those, so root forks a helper.
    """
    own, uid, gid = Path(f"/proc/{os.getpid()}"), os.geteuid(), os.getegid()
    if uid:
        linux.unshare(linux.CLONE_NEWUSER)
        (own / "setgroups").write_text("deny")
        (own / "uid_map").write_text(f"{uid} {uid} 1")
        (own / "gid_map").write_text(f"{gid} {gid} 1")
        return
    waiting, entered = os.pipe()
    if not (helper := os.fork()):
        os.close(entered)
        os.read(waiting, 1)
        try:
            for name in ("uid_map", "gid_map"):
                ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
                (own / name).write_text("".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        except OSError as error:
            os._exit(error.errno or 1)
        os._exit(0)
    try:
        linux.unshare(linux.CLONE_NEWUSER)
    finally:
        os.close(entered)
        os.close(waiting)
        number = os.waitstatus_to_exitcode(os.waitpid(helper, 0)[1])
    if number:
        raise OSError(number, os.strerror(number), "uid_map")
    with contextlib.suppress(PermissionError):
        os.setgroups([])
