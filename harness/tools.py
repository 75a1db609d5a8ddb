"""The outside programs and data that tests use. Programs are installed on first use, into the user's cache."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from envhost_cli import conda

ROOT = Path(__file__).parents[1]
OPENENV = {"0.10.0": ["openenv==0.10.0", "uvloop", "httptools"], "0.3.0": ["openenv-core==0.3.0"]}
WITHOUT_GRADIO = "import sys; sys.modules['gradio'] = None\n"
"""A program's first line that halves the time OpenEnv takes to load. Only OpenEnv's web page needs Gradio."""


def missing(what):
    """Skip the test on a developer's machine; fail it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def system_program(name):
    """A program that the system's package manager installs, such as nginx or curl."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or missing(name)


def conda_program(name, spec=None):
    """The program `name` from the conda-forge package `spec`."""
    return str(conda.install(spec or name) / name)


def outside_data(*parts):
    """A path in ENVHOST_TEST_DATA, the folder of other people's files that is not part of the project."""
    folder = os.environ.get("ENVHOST_TEST_DATA")
    if not folder:
        pytest.skip("ENVHOST_TEST_DATA is not set")
    return Path(folder).resolve().joinpath(*parts)


@functools.cache
def own_venv(name, *requirements):
    """A virtual environment for packages that cannot be installed beside ours. New requirements need a new name."""
    venv = conda.cache_dir() / name
    venv.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{venv}.lock"):
        if not (venv / ".complete").exists():
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, venv], check=True)
            subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", venv, *requirements], check=True)
            (venv / ".complete").touch()
    return venv


def openenv_bin(version="0.10.0"):
    """The `bin` folder of a virtual environment with that release of OpenEnv. The releases cannot share one."""
    return own_venv(f"openenv-{version}", *OPENENV[version]) / "bin"


def openenv_script(script, *arguments, version="0.10.0"):
    """The command that runs a Python script with that release of OpenEnv, and without Gradio."""
    run = "import runpy; _, sys.path[0], *sys.argv = sys.argv; runpy.run_path(sys.argv[0], run_name='__main__')"
    return [openenv_bin(version) / "python", "-Bc", WITHOUT_GRADIO + run, script.parent, script, *map(str, arguments)]


def openenv_command(*arguments):
    """The command `openenv ...`, without Gradio."""
    return openenv_script(openenv_bin() / "openenv", *arguments)
