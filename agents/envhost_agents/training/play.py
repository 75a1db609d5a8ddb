"""Plays whole episodes, with one sample for each step."""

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
    """The rollouts of one update, and the trainer's own figures for the curves. A step on a fork is a rollout too."""

    rollouts: list[Trajectory]
    planned: int
    """The number of rollouts that there would be without outages."""
    figures: dict[str, float]


def play(
    runner: EpisodeRunner, act: Act, seeds: Iterable[int], split: Split, max_steps: int, baseline: str | None = None
) -> dict[int, Trajectory]:
    """Play an episode for each seed, and return them by seed. `baseline` names a policy other than the trained one."""
    with runner.episodes(seeds, split, baseline=baseline) as sessions:
        played = play_out(runner, act, sessions.values(), max_steps)
    return {seed: played[session] for seed, session in sessions.items() if session in played}


def play_out(runner: EpisodeRunner, act: Act, sessions: Iterable[Session], max_steps: int) -> dict[Session, Trajectory]:
    """Play the sessions to their ends. An episode that meets an outage is dropped, because its return is unknown.

    An episode that reaches `max_steps` gets the forfeit. Otherwise a model could gain by stalling.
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
    """Return a function that draws one sample for each text."""
    return lambda texts: [drawn for (drawn,) in sample(texts, 1)]


def return_of(steps: Trajectory) -> float:
    return math.fsum(outcome.reward for _, outcome in steps)


def _unfinished(played: dict[Session, Trajectory]) -> list[Session]:
    return [session for session, steps in played.items() if not (steps and steps[-1][1].ends)]
