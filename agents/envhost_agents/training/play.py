"""Plays whole episodes, one sample a step, and scores a policy that way."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence

from envhost import Split
from envhost_agents.evaluation.estimates import interval
from envhost_agents.runs import lowest_score
from envhost_agents.training.arena import Arena, Move
from envhost_agents.training.policy import PROMPTS_AT_ONCE, Policy
from envhost_agents.training.records import Assessment
from envhost_agents.training.sample import Sample
from envhost_agents.training.settings import Settings

Trajectory = list[tuple[Sample, Move]]


def play(
    arena: Arena, act: Callable[[Sequence[str]], list[Sample]], seeds: Iterable[int], split: Split, max_steps: int
) -> dict[int, Trajectory]:
    """The episodes by seed. One in which a step failed is left out whole, since its return is unknown."""
    with arena.episodes(seeds, split) as sessions:
        played: dict[int, Trajectory] = {seed: [] for seed in sessions}
        live = list(sessions)
        while live:
            samples = act(arena.texts([sessions[seed] for seed in live]))
            moves = arena.step((sessions[seed], sample) for seed, sample in zip(live, samples, strict=True))
            for seed, sample, move in zip(live, samples, moves, strict=True):
                if move is None:
                    del played[seed]
                else:
                    played[seed].append((sample, move))
            live = [seed for seed, steps in played.items() if not steps[-1][1].ends and len(steps) < max_steps]
    return played


def assess(arena: Arena, policy: Policy, settings: Settings) -> Assessment:
    """An episode that the model does not finish has the lowest score. No row of a data set is played twice."""
    count = min(settings.eval_episodes, arena.rows_in(settings.eval_split) or settings.eval_episodes)
    seeds, played = range(count), dict[int, Trajectory]()
    for start in seeds[::PROMPTS_AT_ONCE]:
        part = seeds[start : start + PROMPTS_AT_ONCE]
        played |= play(arena, policy.best, part, settings.eval_split, settings.max_steps)
    rewards = {seed: math.fsum(move.reward for _, move in steps) for seed, steps in played.items()}
    endings = [steps[-1][1].result for steps in played.values()]
    lowest = lowest_score(arena.env)
    scores = [] if lowest is None else [end.score if end and end.score is not None else lowest for end in endings]
    harms = [sum(move.harm for _, move in steps) for steps in played.values()]
    return Assessment(
        split=settings.eval_split,
        episodes=len(seeds),
        failed=len(seeds) - len(played),
        mean_reward=statistics.fmean(rewards.values()) if played else None,
        reward_ci95=interval(list(rewards.values())),
        mean_score=statistics.fmean(scores) if scores else None,
        safety=statistics.fmean(harms) if played and arena.env.safety_count else None,
        rewards=[rewards.get(seed) for seed in seeds],
    )
