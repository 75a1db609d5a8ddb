"""Starts a private sandbox service for `envhost.play` and the checker."""

import atexit
import functools
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec

from envhost.addresses import parse_targets
from envhost.errors import EnvhostError
from envhost.shell.messages import VARIABLE


def local_targets() -> list[str]:
    """Return the services that are listed in `ENVHOST_SANDBOXES`. If there are none, start one."""
    try:
        return parse_targets(os.environ.get(VARIABLE, "")) or [_start()]
    except ValueError as error:
        raise EnvhostError("environment_failed", f"{VARIABLE}: {error}") from None


@functools.cache
def _start() -> str:
    """Start a sandbox service, and return its address.

    The service exits and removes its folder when its standard input closes, which happens once this process and all of
    its forks have exited.
    """
    if not find_spec("envhost_sandbox"):
        raise EnvhostError(
            "environment_failed", f"ctx.shell needs all of envhost installed, or a service in {VARIABLE}"
        )
    folder = tempfile.mkdtemp(prefix="envhost-")
    target = f"unix:{folder}/sandbox.sock"
    command = [sys.executable, "-P", "-m", "envhost_sandbox", "--listen", target, "--scratch", folder]
    service = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)
    atexit.register(lambda: service.stdin and service.stdin.close())
    return target
