"""Unsloth needs a GPU. These tests use a stand-in that behaves as 2026.10.9 does, and the releases that it needs."""

import os
import subprocess
import sys
import tomllib
import types
from importlib.machinery import ModuleSpec

import pytest

from envhost_agents.training import TrainingError, train
from harness.tools import ROOT

pytestmark = pytest.mark.slow
CONSTRAINTS = ROOT / "constraints-unsloth.txt"
UV_PIP = [sys.executable, "-m", "uv", "--quiet", "pip"]


class FastLanguageModel:
    """It cuts what is longer than `max_seq_length`, and checkpoints, re-entrantly, only in training mode."""

    @staticmethod
    def from_pretrained(model_name, max_seq_length, load_in_4bit, offload_embedding):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        network = AutoModelForCausalLM.from_pretrained(model_name)
        assert max_seq_length <= network.config.max_position_embeddings, "Unsloth would scale RoPE, or raise"
        network.get_input_embeddings().register_forward_pre_hook(lambda _, given: given[0][:, :max_seq_length])
        return network, AutoTokenizer.from_pretrained(model_name)

    @staticmethod
    def get_peft_model(network, use_gradient_checkpointing, random_state, **lora):
        from peft import LoraConfig, get_peft_model

        network.gradient_checkpointing_enable({"use_reentrant": True})
        network.enable_input_require_grads()
        return get_peft_model(network, LoraConfig(task_type="CAUSAL_LM", **lora)).eval()

    @staticmethod
    def for_training(network):
        network.train()


@pytest.fixture
def unsloth(monkeypatch):
    from envhost_agents.training import model

    module = types.ModuleType("unsloth")
    module.__spec__, module.FastLanguageModel = ModuleSpec("unsloth", None), FastLanguageModel
    monkeypatch.setitem(sys.modules, "unsloth", module)
    monkeypatch.setattr(model, "has_gpu", lambda: True)


def test_unsloth_is_refused_without_a_gpu(client, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", bool)
    with pytest.raises(TrainingError, match="needs a GPU"):
        train(client, settings(backend="unsloth"), tmp_path)


def test_it_learns_through_re_entrant_checkpoints(unsloth, client, settings, tmp_path, monkeypatch):
    from torch.utils.checkpoint import CheckpointFunction

    recomputed, backward = [], CheckpointFunction.backward
    monkeypatch.setattr(CheckpointFunction, "backward", lambda *given: recomputed.append(1) or backward(*given))
    summary = train(client, settings("grpo", updates=15, group=4, eval_episodes=8), tmp_path)
    assert (summary.backend, summary.assessment.mean_score) == ("unsloth", 1) and recomputed


@pytest.mark.parametrize("context", [100, 10_000])
def test_a_prompt_is_read_whole_or_refused(unsloth, settings, tiny, tmp_path, context):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from envhost_agents.training.model import load_model

    AutoModelForCausalLM.from_pretrained(tiny, max_position_embeddings=context).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(tiny).save_pretrained(tmp_path)
    model = load_model(settings(model=str(tmp_path)))
    longest = model.prompt("", "~" * (context - 1 - len(model.prompt("", ""))))
    assert len(longest) == len(model.logits(longest, len(longest))) == context - 1
    with pytest.raises(TrainingError, match=f"the model reads {context}"):
        model.prompt("", "~" * context)


def test_an_adapter_is_given_the_context_of_its_base_model(unsloth, settings, tiny, tmp_path):
    from envhost_agents.training.model import load_model

    first = load_model(settings())
    for part in (first.network, first.tokenizer):
        part.save_pretrained(tmp_path)
    assert load_model(settings(model=str(tmp_path))).context == first.context


def test_the_extra_resolves_with_its_constraints():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["dynamic"]
    files = [*listed["dependencies"]["file"], *listed["optional-dependencies"]["unsloth"]["file"]]
    command = [*UV_PIP, "compile", "--python", sys.executable, "--constraint", CONSTRAINTS, *files]
    resolved = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert set(CONSTRAINTS.read_text().splitlines()[1:]) <= set(resolved.split())


def test_the_peft_path_works_on_the_releases_that_unsloth_needs(tmp_path):
    pins = [pin for pin in CONSTRAINTS.read_text().splitlines()[1:] if not pin.startswith(("unsloth", "trl"))]
    subprocess.run(
        [*UV_PIP, "install", "--python", sys.executable, "--no-deps", "--target", tmp_path, *pins], check=True
    )
    tests = ["test_policy.py", "test_trainers.py::test_the_saved_adapter_is_the_trained_policy_for_plain_peft"]
    program = "import pytest, sys, transformers; print(f'transformers=={transformers.__version__}'); "
    program += "sys.exit(pytest.main(sys.argv[1:]))"
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            program,
            "-q",
            "-p",
            "no:huggingface_hub",
            *(f"tests/training/{each}" for each in tests),
        ],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[0] in pins
