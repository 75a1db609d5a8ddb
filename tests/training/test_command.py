import subprocess
import sys

import pytest
from typer.testing import CliRunner

from envhost.runs.training import CHOSEN, DEFAULT_DATASET, DEFAULT_MODEL
from envhost_cli.commands import train
from envhost_cli.errors import CommandError
from envhost_cli.main import build_app

WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "peft", "datasets", "matplotlib", "safetensors"]))
from envhost_cli.main import main
main()
"""


class Asked(Exception):
    pass


@pytest.fixture
def asked(monkeypatch):
    """The settings that a command line stands for, or its error."""

    def stop(url, deadline, settings, folder):
        raise Asked(settings)

    def run(*words, **variables):
        error = CliRunner().invoke(build_app(), ["train", *words], env={"MODEL_NAME": None, **variables}).exception
        return error.args[0] if isinstance(error, Asked) else error

    monkeypatch.setattr(train, "_train", stop)
    return run


def test_without_the_extra_help_works_and_a_run_says_what_to_install():
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, "train", "grpo"]
    assert "Train with GRPO" in subprocess.run([*command, "--help"], capture_output=True, text=True, check=True).stdout
    refused = subprocess.run([*command, "lamps", "--url", "http://127.0.0.1:0"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "pip install '.[train]'" in refused.stderr and "Traceback" not in refused.stderr


def test_the_model_comes_from_the_flag_then_the_variable_then_the_default(asked):
    assert asked("grpo", "lamps").model == DEFAULT_MODEL
    assert asked("grpo", "lamps", MODEL_NAME="other").model == "other"
    assert asked("grpo", "lamps", "--model", "third", MODEL_NAME="other").model == "third"


def test_only_the_flags_that_are_left_out_are_left_to_choose(asked):
    assert not asked("grpo", "lamps").model_fields_set & set(CHOSEN)
    given = asked("grpo", "lamps", "--rank", "16", "--no-bfloat16", "--adapt", "layers")
    assert given.model_fields_set & set(CHOSEN) == {"rank", "bfloat16", "adapt"}


def test_dataset_may_go_without_a_value(asked):
    assert asked("reinforce", "lamps").dataset is None
    assert asked("reinforce", "lamps", "--dataset").dataset == DEFAULT_DATASET
    assert asked("reinforce", "lamps", "--dataset", "--seed", "1").dataset == DEFAULT_DATASET
    assert asked("reinforce", "lamps", "--dataset", "own.csv").dataset == "own.csv"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("grpo lamps --group 1", "--group: "),
        ("grpo lamps --learning-rate nan", "--learning-rate: "),
        ("reinforce lamps --batch 1", "at least 2 episodes"),
        ("reinforce lamps --adapt head --dataset", "not to write"),
        ("grpo lamps --backend unsloth --depth 2", "peft"),
    ],
)
def test_a_bad_flag_is_named(asked, words, message):
    error = asked(*words.split())
    assert isinstance(error, CommandError) and message in str(error)
