"""Runs a gateway, with its settings from `ENVHOST_*` variables."""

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
    gc.set_threshold(20_000, 20, 100)  # A batch keeps thousands of objects alive, and next to none are in cycles.
    exit_quickly()
    os.environ["PYTHONSAFEPATH"] = "1"  # Or the process for statistics would import a user's own `tokenize.py`.
    from envhost_gateway.serving import serve  # It loads faster with the new threshold.

    serve(descriptor)


if __name__ == "__main__":
    main()
