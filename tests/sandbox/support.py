"""What the sandbox service's tests share."""

import contextlib
import functools
import gzip
import io
import re
import shutil
import subprocess
import tarfile
import time
import uuid
from pathlib import Path

from envhost_store.blobs.snapshots import Snapshot, save_snapshot

SECRET = f"secret-{uuid.uuid4().hex}"
USER = 54321
"""The service runs as this user in some tests, if they run as root."""


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def marked_sleep():
    """A command that sleeps, and a function that lists the folders in /proc of the processes that run it."""
    seconds = f"100.{uuid.uuid4().int % 10**12}"

    def find():
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "cmdline").read_bytes() == f"sleep\0{seconds}\0".encode():
                    found.append(process)
        return found

    return f"sleep {seconds}", find


def blob_sizes(service):
    return {path: path.stat().st_size for path in (service.folder / "blobs").rglob("*") if path.is_file()}


def changes(result):
    return {change.path: change.kind for change in result.changes}


def tar(entries, *, compress=False):
    """Each value is a file's bytes, None for a folder, or a type and the target of a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, value in entries.items():
            info = tarfile.TarInfo(name)
            info.mode, info.uid, info.mtime = 0o755, 1234, 1_000_000
            if isinstance(value, bytes):
                info.size = len(value)
            else:
                info.type, info.linkname = value or (tarfile.DIRTYPE, "")
            archive.addfile(info, io.BytesIO(value) if info.size else None)
    return gzip.compress(buffer.getvalue(), 1) if compress else buffer.getvalue()


@functools.cache
def programs_layer():
    """Some of this machine's programs in /bin, with their libraries."""
    files = {f"bin/{name}": shutil.which(name) for name in ("bash", "sh", "cat", "ls", "rm", "stat")}
    needed = subprocess.run(["ldd", *files.values()], capture_output=True, text=True, check=True).stdout
    files |= {path[1:]: path for path in re.findall(r"(/\S+) \(0x", needed)}
    return tar({name: Path(path).read_bytes() for name, path in files.items()})


def image(service, *layers, directory="/", **fields):
    digests = tuple(map(service.blobs.put, layers))
    return save_snapshot(service.blobs, Snapshot(image=digests, directory=directory, **fields))
