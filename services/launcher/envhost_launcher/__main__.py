"""Runs the launcher, with its settings from `ENVHOST_*` variables."""

import asyncio
import contextlib
import signal
import sys

from envhost import logs
from envhost_launcher.launcher import Launcher, Settings


async def _serve(settings: Settings) -> None:
    serving = asyncio.create_task(Launcher(settings).run_for_ever())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await serving


def main() -> None:
    logs.configure("launcher")
    try:
        settings = Settings()
    except ValueError as error:
        sys.exit(f"envhost: {error}")
    asyncio.run(_serve(settings))


if __name__ == "__main__":
    main()
