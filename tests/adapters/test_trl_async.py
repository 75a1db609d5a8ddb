"""The rollout worker of TRL's `AsyncGRPOTrainer`, in its own process, with a scripted server in place of vLLM."""

import itertools
import json
import random
import threading

import pytest

from envhost_agents.adapters import EnvironmentFactory
from harness.service import eventually
from tests.adapters.served import earned, journalled
from tests.adapters.trainers import tool_calling_model
from tests.evaluation.fake_model import FakeModel

pytestmark = pytest.mark.slow


def test_the_worker_mixes_environments_through_a_kill_and_stops_when_most_rollouts_fail(mortal, tmp_path):
    from datasets import Dataset
    from trl import AsyncGRPOConfig
    from trl.trainer.async_grpo_trainer import AsyncRolloutWorker, RolloutSample

    (_, tokenizer), rng, is_broken, kills = tool_calling_model(), random.Random(0), threading.Event(), mortal.kills

    calls = itertools.count()

    def complete(request):
        if next(calls) == 5:
            mortal.kill_and_restart()
        prompt = tokenizer.decode(request["prompt"])
        if '"name": "delete"' in prompt:
            call = {"name": rng.choice(["noop", "stop", "delete"]), "arguments": {}}
        else:
            call = {"name": "act", "arguments": {"do": "raise"} if is_broken.is_set() else {"add": rng.randint(1, 9)}}
        text = "" if "episode is over" in prompt else f"<tool_call>\n{json.dumps(call)}\n</tool_call>"
        ids = [*tokenizer.encode(text), tokenizer.eos_token_id]
        chances = {"token_logprobs": [-0.5] * len(ids), "top_logprobs": [{f"token_id:{each}": -0.5} for each in ids]}
        return {"choices": [{"token_ids": ids, "logprobs": chances}]}

    moody = EnvironmentFactory("moody", options={"goal": 10}, url=mortal.url)
    arena = EnvironmentFactory("cloudarena", task="triage", separate_tools=True, run=moody.run, url=mortal.url)
    factories = {"moody": moody, "cloudarena": arena}
    names = ["moody", "cloudarena"] * 3 + ["moody"] * 500
    rows = [factories[name].rows(1, seed)[0] | {"environment": name} for seed, name in enumerate(names)]
    with FakeModel(complete) as vllm:
        sizes = {"num_generations": 4, "max_concurrent_rollouts": 4, "max_tool_calling_iterations": 2}
        config = AsyncGRPOConfig(tmp_path, **sizes, vllm_server_base_url=vllm.url[:-3], use_cpu=True, bf16=False)
        worker = AsyncRolloutWorker(
            config,
            model_name="scripted",
            dataset=Dataset.from_list(rows),
            reward_funcs=[],
            processing_class=tokenizer,
            eos_token_ids=[tokenizer.eos_token_id],
            environment_factory=factories,
        )
        samples = []

        def take():
            while not worker.rollout_buffer.empty():
                if isinstance(item := worker.rollout_buffer.get(), RolloutSample):
                    samples.append(item)
            worker.check_health(stale_after_s=120)
            return any(each.group_id > 5 for each in samples)

        worker.start()
        try:
            eventually(take, 120)
            is_broken.set()
            with pytest.raises(RuntimeError, match="child has failed") as stopped:
                eventually(lambda: take() and False, 120)
        finally:
            worker.stop()
    assert "rollouts of moody failed, the latest with environment_failed" in str(stopped.value.__cause__)
    assert mortal.kills == kills + 1

    episodes = journalled(mortal.url, moody.run, len(samples)).values()
    for seed in {each.group_id for each in samples}:
        given = {each.metrics["reward_trained"] for each in samples if each.group_id == seed}
        assert given == {earned(each) for each in episodes if each.seed == seed}
    trained = [each for each in episodes if each.seed in {sample.group_id for sample in samples}]
    assert {(each.env, each.status) for each in trained} >= {("moody", "abandoned"), ("cloudarena", "finished")}
    moody.close(), arena.close()
