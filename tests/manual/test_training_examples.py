"""The manual's examples that need the `train` extra, cut short, and run in this process to share its imports."""

import json
import shlex
from importlib.resources import files
from pathlib import Path

import pytest
from typer.testing import CliRunner

from envhost import Client
from envhost_cli.main import build_app
from harness.tools import ROOT
from tests.manual.blocks import changed, find, python, runs, shell
from tests.training.tiny import save_tiny_model

pytestmark = pytest.mark.slow

SHORT = ["--updates", "1", "--eval-episodes", "0", "--json"]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
"""A tiny model stands for it here. The notebook's test trains the real one."""


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Hugging Face's libraries would otherwise report their use to the Hub."""
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def train(line, model, *flags):
    """The summary of the run that an `envhost train` command makes."""
    program, *words = shlex.split(line)
    result = CliRunner().invoke(build_app(), [*words, *SHORT, *flags], env={"MODEL_NAME": model})
    assert (program, result.exit_code) == ("envhost", 0), (result.exception, result.output)
    return json.loads(result.stdout)


@runs("docs/guides/training/train.md", "sh", "export MODEL_NAME", name="commands")
@runs("docs/guides/training/train.md", "python")
def test_a_first_run_and_one_from_python(hosted, commands, example, tmp_path):
    tiny = (REAL_MODEL, save_tiny_model(tmp_path / "tiny"))
    export, line = changed(commands, tiny).splitlines()
    summary = train(line, shell(f"{export}\nprintf %s $MODEL_NAME", tmp_path), "--batch", "1")
    assert (summary["status"], summary["updates"]) == ("done", 1)
    assert Path("runs/first/curves.png").is_file()
    summary = python(changed(example, tiny, ("updates=25", "updates=1, batch=1, eval_episodes=0")))["summary"]
    assert (summary.status, summary.updates) == ("done", 1)


@runs("docs/guides/training/train.md", "sh", "envhost train reinforce")
def test_mixing_in_questions(hosted, example, tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    summary = train(example, save_tiny_model(tmp_path / "tiny"), "--batch", "4", "--max-tokens", "4", "--layers", "1")
    assert "answer_reward" in summary["points"][0]["values"]


@runs("docs/guides/training/adapters.md", "python", "from stable_baselines3")
def test_stable_baselines(hosted, example):
    python(changed(example, ("20_000", "1"), ('task="easy"', 'task="easy", labels={"example": "sb3"}')))
    with Client() as client:
        assert sum(each.last_step for each in client.episodes(labels={"example": "sb3"})) == 16 * 32


@pytest.mark.filterwarnings("ignore:You are using 'environment_factory'")
@runs("docs/guides/training/adapters.md", "python", "from datasets")
def test_trl(hosted, example, tmp_path):
    template = (files("trl") / "chat_templates/qwen2_5.jinja").read_text()
    model = save_tiny_model(tmp_path / "tiny", chat_template=template)
    short = ("max_steps=100, max_completion_length=256", "max_steps=1, max_completion_length=4")
    trainer = python(changed(example, ("Qwen/Qwen2.5-0.5B-Instruct", model), short))["trainer"]
    assert trainer.state.global_step == 1
    assert trainer.state.log_history[0]["rewards/aegis/mean"] < 0


@runs("docs/guides/evaluating/export.md", "python")
def test_loading_an_export(hosted, example, tmp_path):
    shell(find("docs/guides/evaluating/export.md", "sh", "envhost export")[0].text.splitlines()[0], tmp_path)
    assert "action_type" in python(example)["first_action"]
