import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from harness.sandbox import SandboxService
from harness.tools import ROOT, system_program
from tests.sandbox.support import SECRET, USER


@pytest.fixture(scope="package")
def programs():
    """A folder that sandboxes are shown. The data folder of `sandbox` lies inside it."""
    with tempfile.TemporaryDirectory(prefix="programs-") as name:
        folder = Path(name)
        folder.chmod(0o777)
        (folder / "bin").mkdir()
        (folder / "bin/greet").write_text("#!/bin/sh\necho greetings\n")
        (folder / "bin/greet").chmod(0o755)
        (folder / "data").mkdir()
        (folder / "data/secret").write_text(SECRET)
        yield folder


@pytest.fixture(scope="package")
def sandbox(programs):
    with SandboxService(programs / "data", sandbox_programs=programs, api_key=SECRET) as running:
        yield running


@pytest.fixture(scope="package")
def other(sandbox, tmp_path_factory):
    """It has the blobs of `sandbox`, a small cache of its own, and no slirp4netns."""
    path = tmp_path_factory.mktemp("path")
    for name in ("bwrap", "setpriv"):
        (path / name).symlink_to(system_program(name))
    with SandboxService(
        tmp_path_factory.mktemp("other"),
        wrapper=["env", f"PATH={path}"],
        blobs_url=sandbox.folder / "blobs",
        sandbox_cache_mb=4,
        sandbox_commands=3,
        sandbox_max_queued=3,
    ) as running:
        yield running


@pytest.fixture(scope="package")
def unprivileged():
    with tempfile.TemporaryDirectory(prefix="unprivileged-") as folder:
        wrapper = []
        if not os.geteuid():
            shutil.chown(folder, USER, USER)
            wrapper = as_another_user()
        with SandboxService(folder, wrapper=wrapper, api_key=SECRET) as running:
            yield running


@pytest.fixture(params=["sandbox", "unprivileged"])
def either(request):
    return request.getfixturevalue(request.param)


def as_another_user():
    """Python and the checkout may lie in root's private folder, so that user is shown just those in its place."""
    needed = sorted({ROOT, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()})
    closed = sorted({each for path in needed for each in path.parents if not each.stat().st_mode & 0o001})
    command = [system_program("bwrap"), "--dev-bind", "/", "/"]
    command += [word for each in closed for word in ("--tmpfs", each)]
    for path in needed:
        command += [word for each in reversed(path.parents[:-1]) for word in ("--dir", each)]
        command += ["--ro-bind", path, path]
    return [*command, "setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
