"""Plays whole episodes, one sample a step."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from envhost import Session, Split
from envhost_agents.training.runner import EpisodeRunner, Outcome
from envhost_agents.training.sample import Sample

Trajectory = list[tuple[Sample, Outcome]]
Act = Callable[[Sequence[str]], list[Sample]]


@dataclass(frozen=True)
class Update:
    """What a trainer played for one update, and its own figures for the curves. A step on a fork is a rollout too."""

    rollouts: list[Trajectory]
    planned: int
    """How many there would be with no outage."""
    figures: dict[str, float]


def play(
    runner: EpisodeRunner, act: Act, seeds: Iterable[int], split: Split, max_steps: int, baseline: str | None = None
) -> dict[int, Trajectory]:
    """The episodes by seed. `baseline` names the policy, if it is not the one in training."""
    with runner.episodes(seeds, split, baseline=baseline) as sessions:
        played = play_out(runner, act, sessions.values(), max_steps)
    return {seed: played[session] for seed, session in sessions.items() if session in played}


def play_out(runner: EpisodeRunner, act: Act, sessions: Iterable[Session], max_steps: int) -> dict[Session, Trajectory]:
    """An episode that meets an outage is left out whole, since its return is unknown.

    One that is cut at `max_steps` has given up, or it would pay to stall.
    """
    played: dict[Session, Trajectory] = {session: [] for session in sessions}
    for _ in range(max_steps):
        if not (live := _unfinished(played)):
            break
        samples = act(runner.texts(live))
        for session, sample, outcome in zip(live, samples, runner.step(zip(live, samples, strict=True)), strict=True):
            if outcome is None:
                del played[session]
            else:
                played[session].append((sample, outcome))
    cut = _unfinished(played)
    for session, forfeit in zip(cut, runner.give_up(cut, f"not done after {max_steps} steps"), strict=True):
        *steps, (sample, outcome) = played.pop(session)
        if forfeit is not None:
            played[session] = [*steps, (sample, replace(outcome, reward=outcome.reward + forfeit))]
    return played


def sampling(sample: Callable[[Sequence[str], int], list[list[Sample]]]) -> Act:
    """One draw for each text."""
    return lambda texts: [drawn for (drawn,) in sample(texts, 1)]


def return_of(steps: Trajectory) -> float:
    return math.fsum(outcome.reward for _, outcome in steps)


def _unfinished(played: dict[Session, Trajectory]) -> list[Session]:
    return [session for session, steps in played.items() if not (steps and steps[-1][1].ends)]
