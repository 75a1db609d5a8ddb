"""Runs a gateway, with its settings from `ENVHOST_*` variables."""

import argparse
import contextlib
import gc
import resource
import socket
import sys

import uvicorn

from envhost import logs
from envhost_gateway.app import create_app
from envhost_gateway.gateway import Gateway
from envhost_gateway.settings import Settings
from envhost_gateway.transports.http_protocol import HttpProtocol
from envhost_gateway.transports.sockets.upgrade import UpgradedSocket


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m envhost_gateway", description=__doc__)
    parser.add_argument("--fd", type=int, help="a listening socket to use, in place of ENVHOST_HOST and ENVHOST_PORT")
    descriptor = parser.parse_args().fd
    logs.configure("gateway")
    try:
        settings = Settings()
        app = create_app(Gateway(settings))
    except ValueError as error:
        sys.exit(f"envhost: {error}")
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    config = uvicorn.Config(
        app,
        settings.host,
        settings.port,
        loop="uvloop",
        http=HttpProtocol,
        ws=UpgradedSocket,
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,  # The application reads them, once it has seen the real peer.
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=10,
        backlog=4096,
    )
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)  # A batch keeps thousands of objects alive, and next to none are in cycles.
    uvicorn.Server(config).run(None if descriptor is None else [socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    main()
