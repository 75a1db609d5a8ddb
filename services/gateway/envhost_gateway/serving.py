"""Serves the application with Uvicorn until the process receives a signal to stop."""

import contextlib
import gc
import resource
import socket
import sys

import uvicorn

from envhost_gateway.app import create_app
from envhost_gateway.gateway import Gateway
from envhost_gateway.settings import Settings
from envhost_gateway.transports.http_protocol import HttpProtocol
from envhost_gateway.transports.sockets.upgrade import UpgradedSocket


def serve(descriptor: int | None) -> None:
    """Run the gateway. If `descriptor` is a listening socket, it is used instead of the configured host and port."""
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
        proxy_headers=False,  # The application applies these headers after it has checked the real peer.
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=10,
        backlog=4096,
    )
    gc.freeze()
    uvicorn.Server(config).run(None if descriptor is None else [socket.socket(fileno=descriptor)])
