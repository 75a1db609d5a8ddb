"""Runs a worker, with its settings from `ENVHOST_*` variables."""

import argparse
import asyncio
import gc

from envhost import logs
from envhost_worker.settings import Settings
from envhost_worker.worker import work


def main() -> None:
    argparse.ArgumentParser(prog="python -m envhost_worker", description=__doc__).parse_args()
    logs.configure("worker")
    gc.set_threshold(20_000, 20, 100)  # A batch keeps thousands of objects alive, and next to none are in cycles.
    asyncio.run(work(Settings.load()))


if __name__ == "__main__":
    main()
