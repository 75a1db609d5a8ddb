"""System calls that Python, or some builds of it such as conda-forge's, lack. Each raises `OSError` on failure."""

import contextlib
import ctypes
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x10000000, 0x20000000, 0x40000000
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT = 1, 2, 4, 8, 32
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
RESOLVE_NO_SYMLINKS = 0x04
_RESOLVE_NO_MAGICLINKS, _RESOLVE_IN_ROOT = 0x02, 0x10
_SYS_OPENAT2, _MNT_DETACH, _PR_SET_PDEATHSIG = 437, 2, 1
_SYS_PIDFD_SEND_SIGNAL, _SYS_PIDFD_OPEN, _MFD_CLOEXEC, P_PIDFD = 424, 434, 1, 3

_libc = ctypes.CDLL(None, use_errno=True)


def unshare(flags: int) -> None:
    _checked(_libc.unshare(flags), "unshare")


def setns(descriptor: int, kind: int) -> None:
    _checked(_libc.setns(descriptor, kind), "setns")


def signal_when_parent_ends(number: int) -> None:
    _checked(_libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number)), "prctl")


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0))), "pidfd_open")


def pidfd_send_signal(descriptor: int, number: int) -> None:
    _checked(_libc.syscall(*map(ctypes.c_long, (_SYS_PIDFD_SEND_SIGNAL, descriptor, number, 0, 0))), "a signal")


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC), "memfd_create")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    done = _libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode())
    _checked(done, f"mount {kind or source}")


def mount_tmpfs(target: str, options: str, flags: int = 0) -> None:
    mount("tmpfs", target, "tmpfs", MS_NOSUID | MS_NODEV | flags, options)


def unmount(target: str) -> None:
    _checked(_libc.umount2(os.fsencode(target), _MNT_DETACH), target)


def mounts() -> list[list[str]]:
    """Return the fields of each line of this thread's mountinfo."""
    lines = os.fsdecode(Path("/proc/thread-self/mountinfo").read_bytes()).split("\n")[:-1]
    return [[re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), each) for each in line.split(" ")] for line in lines]


def open_beneath(root: int, path: str, flags: int, resolve: int = 0) -> int:
    """Open a path as if the folder `root` were `/`, so that neither a link nor `..` leads out of it."""
    how = struct.pack("QQQ", flags | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT | _RESOLVE_NO_MAGICLINKS | resolve)
    while True:
        try:
            arguments = ctypes.c_long(_SYS_OPENAT2), ctypes.c_long(root), os.fsencode(path), how
            return _checked(_libc.syscall(*arguments, ctypes.c_size_t(len(how))), path)
        except BlockingIOError:  # The kernel fails on `..` if anything was mounted or renamed meanwhile, so retry.
            continue


@contextlib.contextmanager
def file_rights_of(uid: int, gid: int) -> Iterator[None]:
    """If the service is root, restrict this thread to that user's file permissions within the block."""
    old_gid, old_uid = _libc.setfsgid(gid), _libc.setfsuid(uid)
    try:
        yield
    finally:
        _libc.setfsuid(old_uid)
        _libc.setfsgid(old_gid)


def path_of(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


def _checked(result: int, subject: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), subject)
    return result
