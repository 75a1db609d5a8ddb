"""Runs a worker, with its settings from `ENVHOST_*` variables."""

import argparse
import asyncio
import gc
import sys

from envhost import logs
from envhost.config import ConfigError
from envhost.processes import exit_quickly
from envhost_store.blobs import BlobError, open_blobs
from envhost_store.health.checks import require_usable_stores
from envhost_worker.settings import Settings
from envhost_worker.worker import work


async def _serve(settings: Settings) -> None:
    async with require_usable_stores(settings):
        await work(settings)


def main() -> None:
    argparse.ArgumentParser(prog="python -m envhost_worker", description=__doc__).parse_args()
    logs.configure("worker")
    gc.set_threshold(20_000, 20, 100)  # A batch keeps thousands of objects alive, with almost no cycles.
    exit_quickly()
    settings = Settings.load()
    try:
        _ = settings.toml
        open_blobs(settings.blobs)
    except (ConfigError, BlobError) as error:
        sys.exit(f"envhost: {error}")
    asyncio.run(_serve(settings))


if __name__ == "__main__":
    main()
