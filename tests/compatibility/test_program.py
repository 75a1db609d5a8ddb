"""The program in `program/` was written from the manual of commit 112859c. If it fails, change envhost and not it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import envhost
from harness.service import free_port
from tests.evaluation.fake_model import FakeModel


@pytest.mark.slow
def test_a_program_of_the_first_release_runs_unchanged(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("program"), tmp_path / "program")
    with FakeModel(lambda request: '{"coin": 1}') as model:
        command = [sys.executable, "main.py", str(free_port()), model.url]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == f"{envhost.__file__}\n"
