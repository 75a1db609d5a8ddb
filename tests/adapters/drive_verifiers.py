"""Runs rollouts in verifiers, as its environment server does, and prints how each ended. It needs that package.

The input is a JSON list of jobs: `env` configures verifiers, and each of `rollouts` is a seed and a model's name.
"""

import asyncio
import itertools
import json
import sys

import verifiers.v1 as vf
from verifiers.v1.utils.loaders import load_environment

from envhost_agents import crashes
from envhost_verifiers.taskset import HostedEnvConfig


async def run(job, model_url):
    env, ended = load_environment(HostedEnvConfig.model_validate(job["env"])), []
    client = vf.EvalClientConfig(base_url=model_url, api_key_var="NO_KEY")
    async with env.serving():
        for seed, model in job["rollouts"]:
            (slot,) = env.slots(next(itertools.islice(env.taskset, seed, None)))
            try:
                episode = await env.run_slot(slot, vf.ModelContext(model=model, client=client))
            except Exception as error:
                return [*ended, {"raised": str(error)}]
            errors = [*episode.errors, *(error for trace in episode.traces for error in trace.errors)]
            rewards = [trace.reward for trace in episode.traces if trace.rewards]
            ended.append({"ok": episode.ok, "rewards": rewards, "errors": [each.message for each in errors]})
    return ended


crashes.PAUSES_S = (0, 0)
print(json.dumps([asyncio.run(run(job, sys.argv[1])) for job in json.load(sys.stdin)]))
