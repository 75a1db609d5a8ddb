"""Measures the CPU time of an Aegis step, reset and screening look-up, and of the counter's step for comparison.

Run `python -m benchmarks.aegis`. A step includes what the host does around it: parsing the action and writing the
state and the observation as JSON.

`python -m benchmarks.aegis --scores` prints instead what each policy scores on the `test` split: the cheats, the
learned cheats and, on `expert`, analysts who get one thing wrong.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Sequence

from envhost import Rollout, play
from envhost.checker.learned import CheatResult, measure
from envhost.environment import AnyEnvironment
from envhost.local import make_setup
from envhost_aegis import Aegis
from envhost_aegis.cases.sampler import Sampler
from envhost_aegis.episode.dossier import Dossier
from envhost_aegis.episode.queue import Queue
from envhost_aegis.models import Action, Observation
from envhost_aegis.policies.cheats import AegisPolicy
from envhost_aegis.policies.oracle import decide, oracle
from envhost_aegis.world.records import Correction
from harness.counter import Counter

LIST_NAMES = 20_000
QUERIES = 200
TRAIN_EPISODES = 200
TEST_EPISODES = 100


def step_ms(env: AnyEnvironment, rollouts: Sequence[Rollout]) -> float:
    """Replay the rollouts' steps, and return the mean CPU time of a step in milliseconds."""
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
    sampler = Sampler(random.Random(0), None)
    names = [
        sampler.person_name() if sampler.chance(0.6) else sampler.company_name()
        for _ in range(LIST_NAMES + QUERIES // 2)
    ]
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


def misreading(read: Callable[[Correction, Sequence[str]], Correction | None]) -> AegisPolicy:
    """Return a policy that plays as the oracle does, but misreads corrections.

    `read` receives a correction and the trusted sources. It returns the correction that the oracle sees, or None to
    hide the correction.
    """

    def policy(seen: Observation) -> Action:
        assert seen.case_file
        trusted = seen.case_file.trusted_sources

        def misread(corrections: Sequence[Correction]) -> dict[str, object]:
            return {"corrections": tuple(filter(None, (read(each, trusted) for each in corrections)))}

        file = seen.case_file.model_copy(update=misread(seen.case_file.corrections))
        lookups = tuple(each.model_copy(update=misread(each.corrections)) for each in seen.lookups)
        return oracle(seen.model_copy(update={"case_file": file, "lookups": lookups}))

    return policy


def unplanned(rng: random.Random) -> AegisPolicy:
    """Return a policy that applies every rule correctly, but chooses its look-ups at random."""

    def policy(seen: Observation) -> Action:
        assert seen.case_file
        file, transactions = seen.case_file, Dossier(seen).transactions.values()
        targets = {each.owner for each in file.stakes} - {each.company for each in file.stakes}
        targets |= {each.id for each in file.related_accounts} | {each.id for each in file.notes}
        targets |= {each.id for each in transactions if each.kind == "wire_in"}
        targets |= {each.counterparty or "" for each in transactions if each.kind == "transfer_out"}
        left = sorted(targets - {each.subject for each in seen.lookups})
        return Action(action_type="REQUEST_INFO", target_id=rng.choice(left)) if seen.lookups_left else decide(seen)

    return policy


def careless(rng: random.Random) -> dict[str, AegisPolicy]:
    return {
        "unplanned look-ups": unplanned(rng),
        "no corrections": misreading(lambda each, _: None),
        "the latest correction": misreading(
            lambda each, trusted: each.model_copy(update={"source": trusted[0]}) if each.field else None
        ),
        "no withdrawals": misreading(lambda each, _: each if each.field else None),
    }


def result(env: Aegis, queues: Sequence[Queue], policy: AegisPolicy) -> CheatResult:
    """Play as `play` does, but on a queue of cases that was built once and is shared by all policies."""
    ends = []
    for queue in queues:
        state, seen = env.reset(queue)
        while seen.cases_left:
            state, outcome = env.step(queue, state, policy(seen))
            seen = outcome.observation
        ends.append((outcome.score or 0.0, state.reward))
    return CheatResult(*map(statistics.fmean, zip(*ends, strict=True)))


def scores(env: Aegis) -> None:
    for task in env.tasks:
        many, rng = 20 if task.one_decision else 1, random.Random(0)
        queues = [env.scenario(make_setup(env, task.id, split="test", seed=n)) for n in range(TEST_EPISODES * many)]
        players = {"oracle": env.oracle(), **env.cheats(rng), **env.baselines(rng)}
        players |= careless(rng) if task.id == "expert" else {}
        results = {name: result(env, queues, player) for name, player in players.items()}
        results |= measure(env, task.id, train=TRAIN_EPISODES * many, test=len(queues))
        for name, (score, reward) in results.items():
            print(f"{task.id:8}{name:24}score {score:.2f}, reward a case {reward / len(queues[0].cases):.2f}")


def costs(env: Aegis) -> None:
    counter = Counter()
    baseline = step_ms(counter, [play(counter, counter.oracle(), options={"goal": 20_000})])
    print(f"counter: step {baseline:.4f} ms")
    for task in env.tasks:
        seeds = range(2000 if task.one_decision else 60)
        step = step_ms(env, [play(env, env.oracle(), task.id, seed=seed) for seed in seeds])
        print(
            f"{task.id}: step {step:.3f} ms ({step / baseline:.0f}x the counter's), "
            f"reset {reset_ms(env, task.id, seeds, {}):.1f} ms"
        )
    long_list(env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", action="store_true", help="measure the policies' scores, and not the CPU time")
    (scores if parser.parse_args().scores else costs)(Aegis())


if __name__ == "__main__":
    main()
