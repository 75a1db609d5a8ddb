"""Claims the resources that two services cannot share: a port and a data folder."""

import errno
import fcntl
import os
import socket
import stat
import time
from pathlib import Path

from envhost_cli.errors import CommandError
from envhost_store.settings import socket_dir

_LOCK_PATIENCE_S = 3.0


def listen(host: str, port: int) -> socket.socket:
    """Open the listening socket. The supervisor keeps it open, so connections wait while the gateway restarts."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(f"port {port} is already in use on {host}; stop what has it, or pass --port") from error
        raise CommandError(f"cannot listen on {host}:{port}: {error.strerror}") from error


def is_in_use(data_dir: Path) -> bool:
    """Whether an `envhost up` has locked the data folder."""
    try:
        with (data_dir / "lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def lock_folder(data_dir: Path) -> int:
    """Lock the data folder, and return the descriptor. The lock is released when no process has it open."""
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(data_dir / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        sockets = socket_dir(data_dir)
        sockets.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise CommandError(f"cannot use {data_dir} as the data folder: {error.strerror}; pass --data-dir") from error
    found = sockets.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise CommandError(f"{sockets} is not a folder of yours; remove it, or pass another --data-dir")
    deadline = time.monotonic() + _LOCK_PATIENCE_S
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                holder = os.pread(descriptor, 20, 0).decode(errors="replace").strip()
                message = f"the data folder {data_dir} is in use by another `envhost up` (process {holder})"
                raise CommandError(f"{message}; stop it, or pass another --data-dir") from None
            time.sleep(0.05)
        else:
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, b"%d\n" % os.getpid(), 0)
            return descriptor
