"""Runs server-side dry runs against a private kube-apiserver, which stores nothing and contacts no cluster."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class ServerFailed(Exception):
    """kube-apiserver did not start, or stopped answering."""


@dataclass(frozen=True)
class Reply:
    """The server's reply for one object. `served` is false if the server does not know the kind."""

    served: bool
    error: str | None


class DryRun:
    """A running server, reached through the standard streams of `dry_run_server`."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def create(self, api_version: str, kind: str, namespace: str, text: str) -> Reply:
        """Tries to create the object whose YAML or JSON is `text`, refusing unknown and duplicate fields."""
        return Reply(**self._ask(api_version=api_version, kind=kind, namespace=namespace, text=text))

    def get(self, path: str) -> Any:
        """Returns the server's JSON at `path`, such as its OpenAPI description."""
        return json.loads(self._ask(path=path))

    def _ask(self, **request: str) -> Any:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(_read_line(self._process))


def _read_line(process: "subprocess.Popen[str]") -> str:
    assert process.stdout and process.stderr
    line: str = process.stdout.readline()
    if not line:
        raise ServerFailed(process.stderr.read()[-800:])
    return line


def own_network_prefix() -> list[str]:
    """Returns a command prefix that enters an empty network namespace, or [] if that is not allowed."""
    unshare = shutil.which("unshare")
    prefix = [unshare, "--map-root-user", "--net"] if unshare else []
    works = prefix and subprocess.run([*prefix, sys.executable, "-S", "-c", ""], capture_output=True).returncode == 0
    return prefix if works else []


@contextmanager
def start(apiserver: str, etcd: str, network_prefix: list[str]) -> Iterator[DryRun]:
    """Runs both programs on loopback, in an empty folder with an empty environment, until the block ends."""
    server = Path(__file__).with_name("dry_run_server.py")
    command = [*network_prefix, sys.executable, "-I", str(server), apiserver, etcd, "own" if network_prefix else "host"]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory(prefix="envhost-kube-") as folder,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, env={}, text=True) as process,
    ):
        _read_line(process)
        yield DryRun(process)
