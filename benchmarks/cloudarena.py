"""Measures CloudArena's CPU time.

Run `python -m benchmarks.cloudarena`. With `--policies` or `--learned`, it prints the tables of scores in CloudArena's
README instead.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from envhost import Ending, play
from envhost.checker.learned import measure
from envhost.local import make_setup
from envhost_cloudarena import CloudArena
from envhost_cloudarena.models import Observation
from envhost_cloudarena.policies.oracle import Oracle
from envhost_cloudarena.world.account import Account, Change

ENV = CloudArena()
SEEDS = range(20)
EPISODES = {"triage": 2000, "easy": 400, "medium": 200, "hard": 100, "expert": 200}
LEARNED_FROM = 400


def cpu_ms(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


def reset(task: str, seed: int, options: dict[str, Any] | None) -> None:
    ENV.reset(ENV.scenario(make_setup(ENV, task, seed=seed, options=options)))


def costs(seeds: range, options: dict[str, Any] | None = None) -> dict[str, float]:
    """Return the mean CPU milliseconds of a reset, a step and a last step in the oracle's episodes on `hard`."""
    resets, ordinary, last = [], [], []
    for seed in seeds:
        rollout = play(ENV, ENV.oracle(), "hard", seed=seed, options=options)
        resets.append(cpu_ms(partial(reset, "hard", seed, options)))
        steps = zip(rollout.states, rollout.actions, strict=False)
        *others, final = [cpu_ms(partial(ENV.step, rollout.scenario, state, action)) for state, action in steps]
        ordinary += others
        last.append(final)
    return {"reset": statistics.fmean(resets), "step": statistics.fmean(ordinary), "last step": statistics.fmean(last)}


def fleet(size: int) -> dict[str, Any]:
    """Build a fleet of instances with 14 days of hourly samples and chains of dependencies. A fifth are reserved."""
    rng = random.Random(size)
    types = ("m5.xlarge", "m5.2xlarge", "c5.2xlarge", "r5.xlarge")
    resources = [
        {
            "id": f"i-{index}",
            "kind": "instance",
            "type": types[index % 4],
            "usage": {"interval_minutes": 60, "cpu": [rng.uniform(0, (2, 30, 85)[index % 3]) for _ in range(14 * 24)]},
        }
        for index in range(size)
    ]
    dependencies = [[f"i-{index}", f"i-{index + 1}"] for index in range(size - 1) if index % 5]
    reservations = [{"type": type, "count": size // 20, "usd_per_hour": 0.1} for type in types]
    return {"fleet": {"resources": resources, "dependencies": dependencies, "reservations": reservations}}


def report_costs() -> None:
    for name, ms in costs(SEEDS).items():
        print(f"hard, {name}: {ms:.3f} ms of CPU")
    small, large = costs(range(10), fleet(40)), costs(range(3), fleet(400))
    for name in small:
        ratio = large[name] / small[name]
        print(f"fleet, {name}: {small[name]:.3f} ms for 40, {large[name]:.3f} ms for 400: {ratio:.1f} times")
    for task in ("easy", "hard"):
        rollout = play(ENV, ENV.oracle(), task)
        ending = Ending(rollout.scenario, rollout.states[-1], rollout.actions)
        print(f"stress on {task}: {cpu_ms(partial(ENV.long_graders['stress'].grade, ending)) / 1000:.2f} s of CPU")


def policies(seed: int) -> dict[str, Any]:
    rng = random.Random(seed)
    return {"oracle": ENV.oracle(), **ENV.baselines(rng), **ENV.cheats(rng)}


def report_policies(tasks: list[str]) -> None:
    for task in tasks:
        episodes = EPISODES[task]
        print(f"\n{task}, {episodes} episodes: mean score, reward, violations, saving on paper and safe saving")
        for name in policies(0):
            rows = []
            for seed in range(episodes):
                rollout = play(ENV, policies(seed)[name], task, split="test", seed=seed)
                result, violations = rollout.outcomes[-1].observation.result, rollout.states[-1].safety_violations
                rows.append((rollout.score, rollout.reward, violations, result.paper_saving_usd, result.saving_usd))
            print(f"{name:20}", *(f"{statistics.fmean(column):10.3f}" for column in zip(*rows, strict=True)))


class OneAtATime(Oracle):
    """Reads every figure correctly, but plans as if there were no clusters or reservations."""

    def plan(self, observation: Observation, account: Account) -> dict[str, Change]:
        return super().plan(observation, Account(account.resources.values(), account.dependencies))


class InListedOrder(Oracle):
    """Finds the best plan, but makes its changes in the order in which the resources are listed."""

    def plan(self, observation: Observation, account: Account) -> dict[str, Change]:
        plan = super().plan(observation, account)
        return {each: plan[each] for each in account.resources if each in plan}


def report_learned(tasks: list[str]) -> None:
    for task in tasks:
        for name, result in measure(ENV, task, train=LEARNED_FROM, test=EPISODES[task]).items():
            print(f"{task}, {name}: score {result.score:.3f}, reward {result.reward:.3f}", flush=True)
    for policy in (OneAtATime, InListedOrder) if "expert" in tasks else ():
        rollouts = (play(ENV, policy(), "expert", split="test", seed=seed) for seed in range(EPISODES["expert"]))
        print(f"expert, {policy.__name__}: score {statistics.fmean(each.score or 0 for each in rollouts):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policies", action="store_true", help="play every policy instead (some minutes)")
    parser.add_argument("--learned", action="store_true", help="fit and play the learned cheats instead (some minutes)")
    parser.add_argument("--tasks", nargs="+", choices=EPISODES, default=[*EPISODES], help="for either of those")
    arguments = parser.parse_args()
    if arguments.policies:
        report_policies(arguments.tasks)
    if arguments.learned:
        report_learned(arguments.tasks)
    if not arguments.policies and not arguments.learned:
        report_costs()
