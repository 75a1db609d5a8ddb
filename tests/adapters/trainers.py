"""SkyRL's own generator and verifiers, each with a model that follows a script.

A script is a seed and a list of replies. When the replies run out, the rollout is cut by a limit on tokens.
"""

import asyncio
import functools
import json
import os
import subprocess
import sys
import typing
from importlib.resources import files
from pathlib import Path
from unittest import mock

import typing_extensions

from harness.calls import new_id
from harness.tools import ROOT, own_venv
from tests.evaluation.fake_model import FakeModel, completion
from tests.training.tiny import tiny_model

LONGEST = 100_000


def tool_calling_model():
    return tiny_model((files("trl") / "chat_templates/qwen2_5.jinja").read_text())


@functools.cache
def skyrl_generator():
    """SkyRL's generator and its configuration. The rest of SkyRL needs a GPU, and other releases of transformers."""
    venv = own_venv("skyrl-0.3.0")
    sys.path.append(str(next(venv.glob("lib/*/site-packages"))))
    with mock.patch.object(typing, "TypedDict", typing_extensions.TypedDict):  # Pydantic refuses Python 3.11's own.
        from skyrl.train import config, generators
    return generators.SkyRLGymGenerator, config


class ScriptedEngine:
    def __init__(self, scripts, tokenizer, on_turn):
        self.left = {f"{index}_0": list(replies) for index, (_, replies) in enumerate(scripts)}
        self.tokenizer, self.on_turn = tokenizer, on_turn

    async def generate(self, request, model=None):
        self.on_turn(self.tokenizer.decode(request["prompt_token_ids"][0]))
        left = self.left[request["session_ids"][0]]
        reply = left.pop(0)
        ids = [*self.tokenizer.encode(reply), *[0] * (0 if left else LONGEST), self.tokenizer.eos_token_id]
        return {"responses": [reply], "response_ids": [ids], "stop_reasons": ["stop"]}

    async def finish_session(self, session_id):
        pass


def in_skyrl(env, scripts, on_turn=lambda prompt: None, generator=None, **settings):
    """The generator's output, and the run."""
    generator_type, config = skyrl_generator()
    from skyrl.train.generators.base import TrajectoryID

    from envhost_agents.adapters.skyrl import register

    episodes, (_, tokenizer) = register(name := f"hosted{new_id()}", env, **settings), tool_calling_model()
    limits = config.GeneratorConfig(**{"max_turns": 99, "max_input_length": LONGEST, **(generator or {})})
    limits.sampling_params.logprobs = None
    engine = ScriptedEngine(scripts, tokenizer, on_turn)
    batch = {
        "prompts": [[{"role": "user", "content": "Go."}]] * len(scripts),
        "env_classes": [name] * len(scripts),
        "env_extras": [{"seed": seed} for seed, _ in scripts],
        "trajectory_ids": [TrajectoryID(str(index), 0) for index in range(len(scripts))],
    }
    generating = generator_type(limits, config.SkyRLGymConfig(), engine, tokenizer).generate(batch, disable_tqdm=True)
    return asyncio.run(generating), episodes.run


def with_verifiers(program, *arguments, folder, **options):
    """Run a program of verifiers' own virtual environment. It reports to nobody, and keeps its files in `folder`."""
    venv = own_venv("verifiers-0.4.0", compiled=False)  # Its pins include what libs/envhost and agents require.
    paths = os.pathsep.join(str(ROOT / part) for part in ("libs/envhost", "agents"))
    variables = {"PYTHONPATH": paths, "HOME": str(folder), "PRIME_RUNS_MODE": "disabled", "HF_HUB_OFFLINE": "1"}
    command = [venv / "bin" / program, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def said(text):
    """A completion with every field that verifiers insists on."""
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return completion(
        text, top={"id": new_id(), "object": "chat.completion", "created": 0, "model": "", "usage": usage}
    )


def follow_script(request):
    """The model's name is its list of replies, or of HTTP statuses."""
    replies = json.loads(request["model"])[len(request["messages"]) // 2 - 1 :]
    if not replies:
        return 400, {"error": {"message": "This model's maximum context length is 9 tokens."}}
    return said(replies[0]) if isinstance(replies[0], str) else replies[0]


def in_verifiers(jobs, folder, answer=follow_script):
    """How each rollout ended. A job is the taskset's settings, the scripts, and the agent's settings."""
    given = [
        {
            "env": {"taskset": {"id": "envhost-verifiers", **taskset}, "agent": agent},
            "rollouts": [(seed, json.dumps(replies)) for seed, replies in scripts],
        }
        for taskset, scripts, agent in jobs
    ]
    with FakeModel(answer) as model:
        driver = Path(__file__).with_name("drive_verifiers.py")
        return json.loads(with_verifiers("python", "-P", driver, model.url, folder=folder, input=json.dumps(given)))
