"""Runs a worker, with its settings from `ENVHOST_*` variables."""

import argparse
import asyncio
import gc
import sys

from pydantic import ValidationError

from envhost import logs
from envhost_worker.settings import Settings
from envhost_worker.worker import work


def main() -> None:
    argparse.ArgumentParser(prog="python -m envhost_worker", description=__doc__).parse_args()
    logs.configure("worker")
    try:
        settings = Settings()
    except ValidationError as error:
        problems = (f"ENVHOST_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
        sys.exit(f"envhost: {'; '.join(problems)}")
    gc.set_threshold(20_000, 20, 100)  # A batch keeps thousands of objects alive, and next to none are in cycles.
    asyncio.run(work(settings))


if __name__ == "__main__":
    main()
