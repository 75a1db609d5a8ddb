"""Runs the launcher of one folder: `python -m envhost_launcher.folders NAME FOLDER [--reload]`."""

import asyncio
import contextlib
import os
import signal
import sys
from pathlib import Path

from envhost import logs, processes
from envhost_backends.proxy.folders import FolderState, write_state
from envhost_launcher.engine import EngineError
from envhost_launcher.folders import copying
from envhost_launcher.folders.hosting import FolderHost, Settings

_POLL_EVERY_S = 1.0


async def _host(settings: Settings, name: str, folder: Path, reload: bool) -> None:
    """Host the folder. If the folder fails, this process stays alive, so that the supervisor does not keep retrying."""
    files = _versions(folder, settings.data_dir) if reload else None
    hosting = asyncio.create_task(FolderHost(settings, name, folder).run())
    hosting.add_done_callback(lambda _: processes.kill_descendants())
    while not reload or files == await asyncio.to_thread(_versions, folder, settings.data_dir):
        await asyncio.sleep(_POLL_EVERY_S)
        if hosting.done():
            hosting.result()
    print(f"envhost is reloading {name}", flush=True)
    write_state(settings.folders, name, FolderState())
    processes.kill_descendants()
    os.execv(sys.executable, sys.orig_argv)


def _versions(folder: Path, data_dir: Path) -> dict[Path, int] | None:
    with contextlib.suppress(OSError, EngineError):
        files = copying.files_of(folder, data_dir)
        watched = {*copying.code_of(folder, files), *filter(copying.affects_installation, files)}
        return {file: (folder / file).stat().st_ctime_ns for file in watched}
    return None


def _stop(*_: object) -> None:
    """Exit at once. There is nothing to save, and Redis may already have stopped."""
    processes.kill_descendants()
    os._exit(0)


def main() -> None:
    logs.configure("launcher")
    name, folder, *flags = sys.argv[1:]
    signal.signal(signal.SIGTERM, _stop)
    processes.die_with(os.getppid(), signal.SIGTERM)
    processes.adopt_orphans()
    asyncio.run(_host(Settings.load(), name, Path(folder), "--reload" in flags))


if __name__ == "__main__":
    main()
