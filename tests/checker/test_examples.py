"""What we give authors to start from passes the checks."""

import os
import subprocess
import sys

import pytest

from envhost_cli.commands.new import KINDS
from harness.tools import ROOT
from tests.checker.quiz import chatter
from tests.evaluation.fake_model import FakeModel

pytestmark = pytest.mark.slow


def envhost(*arguments, cwd, **variables):
    line = [sys.executable, "-m", "envhost_cli", *arguments]
    done = subprocess.run(line, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def skipped(printed):
    return [line.split()[1] for line in printed.splitlines() if line.startswith("skipped")]


@pytest.mark.parametrize("kind", KINDS)
def test_a_scaffold_passes(kind, tmp_path):
    envhost("new", "fresh", "--kind", kind, cwd=tmp_path)
    assert skipped(envhost("check", "fresh", cwd=tmp_path)) == ["task_graders"]


@pytest.mark.parametrize("name", sorted(path.parent.name for path in ROOT.glob("examples/*/openenv.yaml")))
def test_an_example_passes_with_few_calls(name, tmp_path):
    with FakeModel(chatter) as model:
        (config := tmp_path / "envhost.toml").write_text(f'[models.customer]\nurl = "{model.url}"\nmodel = "m"')
        fewer = ["--episodes", "1"] if name == "repair" else []  # Each of its episodes starts pytest twice.
        printed = envhost("check", ".", *fewer, cwd=ROOT / "examples" / name, ENVHOST_CONFIG=str(config))
    assert skipped(printed) == ["task_graders"]
    assert len(model.requests) < 150
    assert (f"Calls made: {len(model.requests)} to llm:customer" in printed) == bool(model.requests)
