"""Runs the launcher of images, with its settings from `ENVHOST_*` variables."""

import asyncio
import contextlib
import signal

from envhost import logs
from envhost_backends.proxy.containers import ContainerDirectory
from envhost_launcher.containers import ContainerEngine
from envhost_launcher.launcher import Launcher, Settings
from envhost_store.journal import Journal


async def _serve(settings: Settings) -> None:
    journal = Journal(settings.journal, settings.outage_patience_s)
    engine = ContainerEngine(ContainerDirectory(journal), settings.launcher_host)
    serving = asyncio.create_task(Launcher(journal, engine, settings.launcher_linger_s).run_forever())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await serving
    await journal.connection.close()


def main() -> None:
    logs.configure("launcher")
    asyncio.run(_serve(Settings.load()))


if __name__ == "__main__":
    main()
