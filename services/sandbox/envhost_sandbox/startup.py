"""Assembles the service, and runs a trial command before it accepts requests."""

import contextlib
import logging
import os
import queue
import resource
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from envhost.shell.messages import Limits, Run, SandboxReply, SandboxRequest
from envhost_sandbox import devices, machine
from envhost_sandbox.bases import Bases
from envhost_sandbox.cache import Cache
from envhost_sandbox.confinement import Confinement
from envhost_sandbox.errors import Unusable
from envhost_sandbox.memory import MemoryGroups
from envhost_sandbox.namespaces import STAGE
from envhost_sandbox.runner import Runner
from envhost_sandbox.settings import Settings
from envhost_sandbox.workspace import Storage
from envhost_store.blobs import BlobError, BlobMissing, BlobStore, open_blobs
from envhost_store.settings import socket_dir

log = logging.getLogger(__name__)

_TRIAL = SandboxRequest(None, Run("true", 60), Limits(False, processes=16, disk_mb=1, memory_mb=64, output_kb=1))


class ScratchBlobs(BlobStore):
    """A blob store that writes to its own folder, and falls back to another store for reads."""

    def __init__(self, folder: Path, other: BlobStore) -> None:
        super().__init__(open_blobs(str(folder)).objects)
        self._other = other

    @contextlib.contextmanager
    def open(self, digest: str) -> Iterator[IO[bytes]]:
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(super().open(digest))
            except BlobMissing:
                file = stack.enter_context(self._other.open(digest))
            yield file


def find_memory_groups(*, quiet: bool) -> MemoryGroups | None:
    try:
        return MemoryGroups()
    except OSError as error:
        if not quiet:
            log.warning("a sandbox's memory is not bounded, because the service cannot make a cgroup (%s)", error)
        return None


def make_runner(
    settings: Settings, scratch: Path | None, private: Sequence[Path], memory: MemoryGroups | None
) -> Runner:
    """Build and test the runner, or raise `Unusable`. This must be called inside the service's namespaces."""
    owner = (os.geteuid(), os.getegid()) if os.geteuid() else (settings.sandbox_uid, settings.sandbox_uid)
    confinement = Confinement(owner, memory, settings.reachable)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    folder = scratch or settings.cache
    try:
        blobs = open_blobs(settings.blobs)
        cache = Cache(folder, settings.sandbox_cache_mb << 20, owner)
    except BlobError as error:
        raise Unusable(str(error)) from None
    except OSError as error:
        raise Unusable(f"cannot make {folder} ({error.strerror}); set ENVHOST_SANDBOX_CACHE_DIR") from None
    machine.check_cache(cache.folder)
    private = [*private, folder, settings.cache, settings.data_dir, socket_dir(settings.data_dir), Path(settings.blobs)]
    private += _source_folders()
    devices.make_template()
    bases = Bases(settings.programs, private, owner)
    _try_a_command(Runner(Storage(open_blobs(f"{STAGE}/trial"), cache, bases, owner), confinement))
    return Runner(
        Storage(ScratchBlobs(scratch / "blobs", blobs) if scratch else blobs, cache, bases, owner), confinement
    )


def _source_folders() -> list[Path]:
    """Return the folders to hide because they may contain an environment and its hidden tests, even under /usr.

    The current folder is hidden only if it is a project, because otherwise it may contain programs that commands need.
    """
    is_project = any(os.path.exists(name) for name in ("envhost.toml", "openenv.yaml"))
    return [Path("/usr/src"), Path("/usr/local/src"), *([Path()] if is_project else [])]


def _try_a_command(runner: Runner) -> None:
    replies = queue.SimpleQueue[SandboxReply]()
    stop = runner.start(_TRIAL, replies.put)
    reply = replies.get()
    stop()
    if reply.failure:
        raise Unusable(machine.explain_refusal(reply.failure.message))
    if reply.result and reply.result.exit_code:
        raise Unusable(f"the machine's own shell does not run in a sandbox ({reply.result.output.strip()})")
