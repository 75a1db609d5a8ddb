"""The test image: server/dice.py on OpenEnv 0.10.0.

Its packages are fetched beforehand by `python -m tests.foreign.image`, so that the build needs no network.
"""

import shutil
import subprocess
import sys

from filelock import FileLock

from envhost_cli import conda
from harness.tools import PINS
from tests.deploy.compose import docker
from tests.foreign.servers import FOLDER

TAG = "envhost-test/dice"


def context():
    """Gradio, which only OpenEnv's web page needs, is left out: it would triple the time that a container starts in."""
    folder = conda.cache_dir() / "dice-image"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            (folder / "overrides.txt").write_text("gradio; sys_platform == 'never'\n")
            install = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--python", sys.executable]
            target = ["--target", "packages", "--python-version", "3.12"]
            packages = ["--overrides", "overrides.txt", "--constraint", PINS / "openenv-0.10.0.txt", "openenv"]
            subprocess.run([*install, *target, *packages], cwd=folder, check=True)
            (folder / ".complete").touch()
    for name in ("Dockerfile", "dice.py"):
        shutil.copy(FOLDER / name, folder)
    return folder


def build():
    docker("build", "--quiet", "--network=none", "--tag", TAG, context())
    return TAG


if __name__ == "__main__":
    context()
