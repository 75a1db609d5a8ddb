"""Shell environments under `envhost up`, for a user other than root and on a machine without bubblewrap."""

import os
import pwd
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from envhost import Client, EnvhostError
from harness.service import COUNTER, Service
from harness.tools import ROOT, missing, system_program
from tests.deploy.compose import NOTES, bash, submit
from tests.support.stores import DURABLE, redis_server

pytestmark = pytest.mark.slow


@pytest.fixture
def redis_url(tmp_path):
    """The service below could not start a Redis: the program may be in root's home."""
    with redis_server(tmp_path, *DURABLE) as url:
        yield url


class Launched(Service):
    """`envhost up`, run by the command `python` with further `variables`, and with further `options` for `Popen`."""

    def __init__(self, folder, redis_url, python=(sys.executable,), variables=None, **options):
        super().__init__(folder, [str(NOTES), COUNTER], redis_url=redis_url)
        self._python, self._options = python, {"env": self.variables | (variables or {}), **options}

    def _spawn(self, module, *arguments):
        with (self.folder / "service.log").open("a") as log:
            command = [*self._python, "-m", module, *arguments]
            return subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log, **self._options)


def python_for_anyone(folder):
    """The system's Python with our packages, since our own Python may be in a home that only root can enter."""
    system = Path(f"/usr/bin/python3.{sys.version_info.minor}")
    if not system.exists():
        missing(system)
    subprocess.run([system, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    return folder / "bin/python"


@pytest.fixture
def unprivileged(redis_url):
    """Its folder is not `tmp_path`, which no other user can enter."""
    system_program("bwrap")
    with tempfile.TemporaryDirectory(prefix="envhost-") as folder:
        options = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            variables = {"HOME": folder, "PATH": "/usr/bin:/bin"}
            options |= {"python": [python_for_anyone(Path(folder, "venv"))], "variables": variables}
        with Launched(folder, redis_url, **options) as service:
            yield service


def test_a_user_other_than_root_hosts_a_shell_episode(unprivileged):
    with Client(unprivileged.url) as client, client.create("notes") as session:
        bash(session, "echo second >> notes.txt; mkdir shut; echo in > shut/file; chmod 000 shut/file shut")
        sandbox = unprivileged.processes("envhost_sandbox")
        assert sandbox and all(0 not in each.uids() for each in sandbox)
        unprivileged.kill("envhost_sandbox")
        assert bash(session, "stat -c %a shut; chmod -R u+rX shut; cat shut/file").split() == ["0", "in"]
        assert submit(session).score == 1


def without_bubblewrap():
    """A Python that does not find it. The service looks beyond PATH, so the program is covered in a mount namespace."""
    cover = f'mount --bind /dev/null {system_program("bwrap")} && exec "$@"'
    return [system_program("unshare"), "--map-root-user", "--mount", "sh", "-c", cover, "-", sys.executable]


def test_without_bubblewrap_a_shell_call_says_so_and_other_environments_work(tmp_path, redis_url):
    with Launched(tmp_path, redis_url, without_bubblewrap()) as service, Client(service.url) as client:
        with pytest.raises(EnvhostError, match="install the package bubblewrap"):
            client.create("notes")
        assert client.create("counter").step({"inc": 2}).observation["count"] == 2


def test_the_doctor_notes_whether_sandboxes_can_run_and_counts_no_problem(tmp_path):
    able, unable = (
        subprocess.check_output([*python, "-m", "envhost_cli", "doctor"], cwd=tmp_path, text=True)
        for python in ([sys.executable], without_bubblewrap())
    )
    assert "ok       This machine can run sandboxes." in able
    [note] = (line for line in unable.splitlines() if line.startswith("note"))
    assert "install the package bubblewrap" in note
    assert unable.endswith("Nothing is wrong.\n")
