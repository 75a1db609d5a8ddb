"""Runs a gateway. It reads its settings from `ENVHOST_*` environment variables."""

import argparse
import gc
import os

from envhost import logs
from envhost.processes import exit_quickly


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m envhost_gateway", description=__doc__)
    parser.add_argument("--fd", type=int, help="a listening socket to use, in place of ENVHOST_HOST and ENVHOST_PORT")
    descriptor = parser.parse_args().fd
    logs.configure("gateway")
    # Collect garbage less often. A batch keeps thousands of objects alive, and almost none of them are in cycles.
    gc.set_threshold(20_000, 20, 100)
    exit_quickly()
    # Otherwise the statistics subprocess could import a user's file, such as `tokenize.py`, from the current folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    from envhost_gateway.serving import serve  # This import is faster after the threshold has been raised.

    serve(descriptor)


if __name__ == "__main__":
    main()
