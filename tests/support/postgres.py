"""A real PostgreSQL from conda-forge, on loopback, for tests to use and to stop."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path
from unittest import mock

import psycopg

from harness.service import eventually, free_port
from harness.tools import conda_program


class Postgres:
    """PostgreSQL refuses to run as root, so there it runs as `nobody`."""

    def __init__(self):
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="envhost-postgres-"))
        self._bin = _installed()
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL}
        self._process = None
        if os.getuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def start(self):
        command = [self._bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stderr=log, **self._options)
        eventually(self._answers, 120, "a running PostgreSQL")

    def stop(self):
        """At once, as in a crash: the next start recovers from the write-ahead log."""
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait(60)

    def _url(self, name):
        return f"postgresql://envhost@127.0.0.1:{self.port}/{name}"

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def __enter__(self):
        try:
            settings = ["--username=envhost", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
            subprocess.run([self._bin / "initdb", "-D", "data", *settings], check=True, **self._options)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self._folder)


def _installed():
    """Its `bin` folder. The path is built into the programs, and `nobody` cannot enter root's own cache."""
    if os.getuid() != 0:
        return Path(conda_program("postgres", "postgresql")).parent
    cache = Path(tempfile.gettempdir()) / "envhost-cache-of-root"
    cache.mkdir(mode=0o755, exist_ok=True)
    assert cache.lstat().st_uid == 0, f"{cache} belongs to somebody else"
    with mock.patch.dict(os.environ, ENVHOST_CACHE_DIR=str(cache)):
        return Path(conda_program("postgres", "postgresql")).parent
