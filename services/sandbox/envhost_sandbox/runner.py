"""Runs operations, each in a thread with a mount namespace of its own."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from envhost.shell.messages import Read, Run, SandboxReply, SandboxRequest, ShellResult, Take, Write
from envhost.wire import Failure
from envhost_sandbox import commands, files, linux
from envhost_sandbox.confinement import Confinement
from envhost_sandbox.errors import Stopped, Unavailable, Unusable
from envhost_sandbox.workspace import PLACE, Storage, Workspace
from envhost_store.blobs import BlobError, BlobMissing

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, storage: Storage, confinement: Confinement) -> None:
        self.storage = storage
        self._confinement = confinement
        Path(PLACE).mkdir(exist_ok=True)

    def start(self, request: SandboxRequest, answer: Callable[[SandboxReply], None]) -> Callable[[], None]:
        """Start an operation. `answer` is called once, from another thread.

        The caller must call the returned function exactly once. That stops the command if it is still running.
        """
        stop, stopper = os.pipe()
        try:
            threading.Thread(target=self._work, args=(request, answer, stop), daemon=True).start()
        except RuntimeError as error:
            os.close(stop)
            answer(failed("unavailable", f"the sandbox service is overloaded ({error})"))
        return lambda: os.close(stopper)

    def _work(self, request: SandboxRequest, answer: Callable[[SandboxReply], None], stop: int) -> None:
        with ExitStack() as stack:  # Reply first, so the caller does not wait for unmounting or caching.
            stack.callback(os.close, stop)
            answer(self._reply(request, stack, stop))
        try:
            self.storage.cache.evict()
        except OSError as error:
            log.warning("the cache of layers could not be made smaller: %s", error)

    def _reply(self, request: SandboxRequest, stack: ExitStack, stop: int) -> SandboxReply:
        try:
            linux.unshare(linux.CLONE_NEWNS)
            os.umask(0o022)
            workspace = Workspace(self.storage, stack, request.snapshot, request.limits)
            return SandboxReply(self._apply(workspace, request, stop))
        except (Unusable, BlobMissing) as error:
            return failed("environment_failed", str(error))
        except Stopped:
            return failed("unavailable", "the operation was stopped")
        except (Unavailable, BlobError, OSError) as error:
            log.warning("an operation failed: %s", error)
            return failed("unavailable", f"the sandbox service failed: {error}")
        except Exception as error:
            log.exception("an operation failed")
            return failed("environment_failed", f"the sandbox service failed: {error!r}")

    def _apply(self, workspace: Workspace, request: SandboxRequest, stop: int) -> ShellResult:
        try:
            match request.operation:
                case Run() as operation:
                    return commands.run(workspace, operation, self._confinement, stop)
                case Read() as operation:
                    return files.read(workspace, operation)
                case Write() as operation:
                    return files.write(workspace, operation)
                case Take() as operation:
                    return files.take(workspace, operation)
        except files.FileError as error:
            return ShellResult(workspace.save(workspace.snapshot), error=error.name, path=error.path)


def failed(code: str, message: str) -> SandboxReply:
    return SandboxReply(failure=Failure(code, message.encode(errors="backslashreplace").decode()))
