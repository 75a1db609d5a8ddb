"""The CPU time of an Aegis step, reset and screening look-up, beside the counter's step.

Run `python -m benchmarks.aegis`. A step includes what the host does around it: parsing the action and writing the
state and the observation as JSON.
"""

import random
import time
from collections.abc import Sequence

from envhost import Rollout, play
from envhost.environment import AnyEnvironment
from envhost.local import make_setup
from envhost_aegis import Aegis
from envhost_aegis.cases.draw import Draw
from envhost_aegis.models import Action
from harness.counter import Counter

STEP_BUDGET_MS = 0.5
LIST_NAMES = 20_000
QUERIES = 200


def step_ms(env: AnyEnvironment, rollouts: Sequence[Rollout]) -> float:
    """The mean cost of playing the rollouts' steps again."""
    steps = [
        (rollout.scenario, state, action.model_dump_json())
        for rollout in rollouts
        for state, action in zip(rollout.states, rollout.actions, strict=False)
    ]
    start = time.process_time()
    for scenario, state, action in steps:
        after, outcome = env.step(scenario, state, env.action_type.model_validate_json(action))
        after.model_dump_json()
        outcome.observation.model_dump_json()
    return (time.process_time() - start) / len(steps) * 1000


def reset_ms(env: Aegis, task: str, seeds: range, options: dict[str, object]) -> float:
    start = time.process_time()
    for seed in seeds:
        env.reset(env.scenario(make_setup(env, task, seed=seed, options=options)))
    return (time.process_time() - start) / len(seeds) * 1000


def long_list(env: Aegis) -> None:
    """Screen misspelt names from a user's list, and names that are not on it."""
    draw = Draw(random.Random(0), None)
    names = [draw.person_name() if draw.chance(0.6) else draw.company_name() for _ in range(LIST_NAMES + QUERIES // 2)]
    options: dict[str, object] = {"sanctions_list": [{"name": name} for name in names[:LIST_NAMES]]}
    first, later = (reset_ms(env, "easy", seeds, options) for seeds in (range(1), range(1, 4)))
    queue = env.scenario(make_setup(env, "easy", options=options))
    state, _ = env.reset(queue)
    queries = [name[:2] + name[3:] for name in names[-QUERIES:]]
    actions = [Action(action_type="REQUEST_INFO", topic="screening", query=query) for query in queries]
    screening = step_ms(env, [Rollout(queue, None, [state] * QUERIES, actions, [])])
    print(
        f"list of {LIST_NAMES:,} names: screening {screening:.1f} ms, first reset {first:.0f} ms, next {later:.0f} ms"
    )


def main() -> None:
    counter, env = Counter(), Aegis()
    baseline = step_ms(counter, [play(counter, counter.oracle(), options={"goal": 20_000})])
    print(f"counter: step {baseline:.4f} ms")
    for task in env.tasks:
        seeds = range(2000 if task.one_decision else 60)
        step = step_ms(env, [play(env, env.oracle(), task.id, seed=seed) for seed in seeds])
        print(
            f"{task.id}: step {step:.3f} ms ({step / baseline:.0f}x the counter's; budget {STEP_BUDGET_MS} ms), "
            f"reset {reset_ms(env, task.id, seeds, {}):.1f} ms"
        )
    long_list(env)


if __name__ == "__main__":
    main()
