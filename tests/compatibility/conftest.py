import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from harness.tools import openenv_script


class TheirClient:
    """OpenEnv's unmodified client and command in another process. Errors are raised here as `RuntimeError`."""

    def __init__(self, process):
        self._process = process

    def __getattr__(self, method):
        def call(**arguments):
            print(json.dumps([method, arguments]), file=self._process.stdin, flush=True)
            reply = json.loads(self._process.stdout.readline())
            if "error" in reply:
                raise RuntimeError(reply["error"])
            return reply["value"]

        return call


@pytest.fixture(scope="module")
def their_client():
    """Gives the client of a release. Loading one takes seconds, so a module's tests share it."""
    clients = {}
    with contextlib.ExitStack() as processes:

        def of(release="0.10.0"):
            if release not in clients:
                command = openenv_script(Path(__file__).with_name("driver.py"), version=release)
                process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
                clients[release] = TheirClient(processes.enter_context(process))
                processes.callback(process.kill)
            return clients[release]

        yield of
