"""Runs a worker, with its settings from `ENVHOST_*` variables."""

import argparse
import asyncio
import gc

from envhost import logs
from envhost_store.checks import refusing_unusable_stores
from envhost_worker.settings import Settings
from envhost_worker.worker import work


async def _serve(settings: Settings) -> None:
    async with refusing_unusable_stores(settings):
        await work(settings)


def main() -> None:
    argparse.ArgumentParser(prog="python -m envhost_worker", description=__doc__).parse_args()
    logs.configure("worker")
    gc.set_threshold(20_000, 20, 100)  # A batch keeps thousands of objects alive, and next to none are in cycles.
    asyncio.run(_serve(Settings.load()))


if __name__ == "__main__":
    main()
