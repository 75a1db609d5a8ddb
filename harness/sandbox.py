"""A sandbox service for tests, and a plain client of its protocol."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from envhost.config import SandboxConfig
from envhost.shell.messages import ROUTE, Limits, Run, SandboxReply, SandboxRequest
from envhost_store.blobs import open_blobs
from harness.tools import system_program


class SandboxService:
    """`with SandboxService(folder) as service:`. Put `service.target` into ENVHOST_SANDBOXES.

    `folder` is its data folder. Other keywords are settings, such as `blobs_url=...` or `sandbox_commands=2`.
    `wrapper` is a command that the service's own is appended to.
    """

    def __init__(self, folder, *, wrapper=(), **settings):
        self.folder = Path(folder)
        self.blobs = open_blobs(str(settings.get("blobs_url", self.folder / "blobs")))
        self.variables = {f"ENVHOST_{name.upper()}": str(value) for name, value in settings.items()}
        self.variables["ENVHOST_DATA_DIR"] = str(self.folder)
        self.socket = Path(tempfile.mkdtemp(prefix="sandbox-"), "sandbox.sock")
        self.target = f"unix:{self.socket}"
        self.wrapper = list(wrapper)
        self.process = None

    def __enter__(self):
        system_program("bwrap")
        self.start()
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGTERM)  # A wrapper may not pass a signal on.
        self.process.wait()
        shutil.rmtree(self.socket.parent)

    def start(self):
        self.socket.parent.chmod(0o777 if self.wrapper else 0o700)  # A wrapper may change the user.
        command = [*self.wrapper, sys.executable, "-m", "envhost_sandbox", "--listen", self.target]
        self.process = subprocess.Popen(
            command, env=os.environ | self.variables, stdin=subprocess.DEVNULL, process_group=0
        )
        self.wait_until_it_answers()

    def wait_until_it_answers(self):
        while True:
            try:
                return self.health()
            except OSError:
                assert self.process.poll() is None, "the sandbox service ended"
                time.sleep(0.02)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def connect(self):
        connection = http.client.HTTPConnection("sandbox")
        connection.sock = socket.socket(socket.AF_UNIX)
        try:
            connection.sock.connect(str(self.socket))
        except OSError:
            connection.close()
            raise
        return connection

    def health(self):
        connection = self.connect()
        connection.request("GET", "/health")
        return json.loads(receive(connection))

    def send(self, snapshot, operation, owner="", **limits):
        """Start an operation, and return its connection."""
        request = SandboxRequest(snapshot, operation, Limits(**SandboxConfig(**limits).model_dump()), owner)
        connection = self.connect()
        connection.request("POST", ROUTE, msgspec.json.encode(request))
        return connection

    def ask(self, snapshot, operation, **limits):
        return reply_of(self.send(snapshot, operation, **limits))

    def apply(self, snapshot, operation, **limits):
        reply = self.ask(snapshot, operation, **limits)
        assert reply.result, reply.failure
        return reply.result

    def run(self, command, snapshot=None, timeout_s=120, **limits):
        return self.apply(snapshot, Run(command, timeout_s), **limits)


def receive(connection):
    try:
        return connection.getresponse().read()
    finally:
        connection.close()


def reply_of(connection):
    return msgspec.json.decode(receive(connection), type=SandboxReply)
