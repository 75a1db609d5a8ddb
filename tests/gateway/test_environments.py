"""The installed environments through the gateway, played from what a remote agent is shown."""

import asyncio
import random
import statistics

import pytest

from envhost import AsyncClient, play
from envhost.discovery import installed, load_environment
from harness.calls import ok

ENVS = {name: load_environment(name) for name in installed()}


def settings(env):
    """Each task, at each difficulty if that is an option."""
    levels = ("easy", "medium", "hard") if "difficulty" in env.options_type.model_fields else (None,)
    return [(task, {"difficulty": level} if level else {}) for task in env.tasks for level in levels]


async def score(client, env, policy, task, options, seed):
    async with await client.create(env.name, task=task.id, split="test", seed=seed, options=options) as session:
        while not session.result.done:
            await session.step(policy(env.observation_type.model_validate(session.result.observation)))
        return session.result.score


@pytest.mark.slow
@pytest.mark.parametrize("env", ENVS.values(), ids=ENVS)
async def test_the_oracle_wins_on_every_task(full_service, env):
    async with AsyncClient(full_service.url) as client:
        for task, options in settings(env):
            scores = await asyncio.gather(*(score(client, env, env.oracle(), task, options, seed) for seed in range(6)))
            assert statistics.mean(scores) >= 0.95, (task.id, options, scores)


@pytest.mark.slow
@pytest.mark.parametrize("env", ENVS.values(), ids=ENVS)
async def test_every_cheat_scores_as_it_does_where_the_checker_measures_it(full_service, env):
    def cheats(seed):
        return env.cheats(random.Random(seed))

    async with AsyncClient(full_service.url) as client:
        for seed, (task, options) in enumerate(settings(env)):
            names = list(cheats(seed))
            hosted = await asyncio.gather(
                *(score(client, env, cheats(seed)[name], task, options, seed) for name in names)
            )
            local = [play(env, cheats(seed)[name], task.id, split="test", seed=seed, options=options) for name in names]
            assert hosted == [rollout.score for rollout in local], (task.id, options)


@pytest.mark.parametrize("env", ENVS.values(), ids=ENVS)
def test_the_audit_routes_find_every_grader_valid(full_service, env):
    base, count = f"/envs/{env.name}", len(env.tasks)
    graded, found = (
        ok(full_service.http.post(f"{base}/validate-graders")),
        ok(full_service.http.get(f"{base}/diagnostics")),
    )
    assert (graded["all_graders_valid"], graded["graders_passed"]) == (True, count)
    assert (found["all_valid"], found["total_tasks_loaded"]) == (True, count)
    assert ok(full_service.http.get(f"{base}/tasks"))["tasks_with_graders"] == count
    assert ok(full_service.http.get(f"{base}/metadata"))["readme_content"].startswith("# ")
