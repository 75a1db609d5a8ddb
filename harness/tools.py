"""The outside programs and data that tests use. Programs are installed on first use, into the user's cache.

Only what is pinned in `harness/pins` can be fetched: conda-forge's packages in `conda.txt`, models in `models.txt`, and
a virtual environment's packages in the file of its name, which `uv pip compile --no-annotate --no-header` can write.
"""

import contextlib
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
PINS = ROOT / "harness" / "pins"
OPENENV = ("0.10.0", "0.3.0")
WITHOUT_GRADIO = "import sys; sys.modules['gradio'] = None\n"
"""A program's first line that halves the time OpenEnv takes to load. Only OpenEnv's web page needs Gradio."""
_MODEL_FILES = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]


def missing(what):
    """Skip the test on a developer's machine; fail it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def system_program(name):
    """A program that the system's package manager installs, such as nginx or curl."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or missing(name)


def pins(name):
    return (PINS / f"{name}.txt").read_text().split()


def conda_pin(spec):
    """The one line of `conda.txt` that matches a package's name, or its name and the beginning of a version."""
    found = [pin for pin in pins("conda") if f"{pin}.".startswith((f"{spec}=", f"{spec}."))]
    if len(found) != 1:
        raise LookupError(f"{spec} must match exactly one line of {PINS / 'conda.txt'}, and it matches {len(found)}")
    return found[0]


def conda_program(name, spec=None):
    """The program `name` from the pinned release of the conda-forge package `spec`."""
    return str(conda.install(conda_pin(spec or name)) / name)


def put_redis_on_path():
    """On a machine with no Redis, make services use the pinned one. They would otherwise fetch the newest."""
    if not (shutil.which("redis-server") or shutil.which("valkey-server")):
        program = Path(conda_program("redis-server", "redis-server=8"))
        (folder := program.parents[1] / "server-only").mkdir(exist_ok=True)  # `bin` also has OpenSSL's programs.
        with contextlib.suppress(FileExistsError):
            (folder / program.name).symlink_to(program)
        os.environ["PATH"] += f"{os.pathsep}{folder}"


def model_folder(name):
    """A folder with the pinned revision of a model from Hugging Face."""
    from huggingface_hub import snapshot_download

    revision = dict(pin.split("==") for pin in pins("models"))[name]
    return Path(snapshot_download(name, revision=revision, allow_patterns=_MODEL_FILES))


def outside_data(*parts):
    """A path in ENVHOST_TEST_DATA, the folder of other people's files that is not part of the project."""
    folder = os.environ.get("ENVHOST_TEST_DATA")
    if not folder:
        pytest.skip("ENVHOST_TEST_DATA is not set")
    return Path(folder).resolve().joinpath(*parts)


@functools.cache
def own_venv(name, compiled=True):
    """A virtual environment with exactly the packages in `harness/pins/NAME.txt`, which may conflict with ours."""
    venv, wanted = conda.cache_dir() / name, pins(name)
    venv.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{venv}.lock"):
        if not (record := venv / ".complete").exists() or record.read_text().split() != wanted:
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, venv], check=True)
            flags = ["--no-deps", "--compile-bytecode"] if compiled else ["--no-deps"]
            subprocess.run([*uv, "pip", "install", *flags, "--python", venv, *wanted], check=True)
            record.write_text("\n".join(wanted))
    return venv


def openenv_bin(version="0.10.0"):
    """The `bin` folder of a virtual environment with that release of OpenEnv. The releases cannot share one."""
    return own_venv(f"openenv-{version}") / "bin"


def openenv_script(script, *arguments, version="0.10.0"):
    """The command that runs a Python script with that release of OpenEnv, and without Gradio."""
    run = "import runpy; _, sys.path[0], *sys.argv = sys.argv; runpy.run_path(sys.argv[0], run_name='__main__')"
    return [openenv_bin(version) / "python", "-Bc", WITHOUT_GRADIO + run, script.parent, script, *map(str, arguments)]


def openenv_command(*arguments):
    """The command `openenv ...`, without Gradio."""
    return openenv_script(openenv_bin() / "openenv", *arguments)
