"""GRPO: try K samples of each state on forks of the episode, and make each likelier by how far it beat its group.

Each sample is used for one step of the optimiser, so PPO's ratio is 1 and needs no clipping.
docs/training.md has its results. N in a name is the samples of one backward pass.
"""

import random
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from envhost import Session
from envhost.client import Point
from envhost_agents.training.arena import Arena, Move
from envhost_agents.training.learner import Learner
from envhost_agents.training.policy import Policy
from envhost_agents.training.sample import Sample
from envhost_agents.training.settings import Settings

T = TypeVar("T")
Group = dict[Sample, Move]
SAME_REWARD = 1e-9
"""Rewards closer than this differ by rounding alone, which dividing by their spread would blow up."""


@dataclass(frozen=True)
class Grpo:
    settings: Settings
    arena: Arena
    policy: Policy
    learner: Learner

    def update(self, rng: random.Random, earlier: Sequence[Point]) -> dict[str, float]:
        """One step of the optimiser, and its point on the curves. The curves are of all samples, not of the best."""
        seeds = self.arena.draw_seeds(rng, self.settings.batch)
        moves: list[Move] = []
        with self.arena.episodes(seeds, labels={"best_of": str(self.settings.group)}) as sessions:
            live = list(sessions.values())
            while live:
                groups = self._sample_on_forks(live)
                self._learn_from(groups)
                live = self._step_with_best(live, groups)
                moves += (move for group in groups for move in group.values())
        return self.arena.figures(moves) | self.learner.step()

    def _sample_on_forks(self, sessions: list[Session]) -> list[Group]:
        """A group for each session. A sample whose step failed is not in it."""
        samples = self.policy.sample(self.arena.texts(sessions), self.settings.group)
        moves = self.arena.try_out(sessions, samples)
        return [
            {sample: move for sample, move in zip(*group, strict=True) if move}
            for group in zip(samples, moves, strict=True)
        ]

    def _learn_from(self, groups: list[Group]) -> None:
        advantage: dict[Sample, float] = {}
        for group in groups:
            advantage |= advantages({sample: move.reward for sample, move in group.items()}, self.settings.scale)

        for scored in self.policy.score(list(advantage)):
            loss_N = -scored.log_prob_N * scored.pick(advantage)
            self.learner.add(loss_N, scored)

    def _step_with_best(self, sessions: list[Session], groups: list[Group]) -> list[Session]:
        """Returns the sessions that go on."""
        turns = []
        for session, group in zip(sessions, groups, strict=True):
            if playable := {sample: move.reward for sample, move in group.items() if move.result}:
                turns.append((session, max(playable, key=playable.__getitem__)))
        return [
            session
            for (session, _), move in zip(turns, self.arena.step(turns), strict=True)
            if move and not move.ends and session.result.step < self.settings.max_steps
        ]


def advantages(rewards: Mapping[T, float], scale: str) -> dict[T, float]:
    """`(reward - mean) / std` if `scale` is "std", else `reward - mean`. Equal rewards have no advantage."""
    if not rewards or (std := statistics.pstdev(rewards.values())) < SAME_REWARD:
        return dict.fromkeys(rewards, 0.0)
    mean = statistics.fmean(rewards.values())
    return {sample: (reward - mean) / (std if scale == "std" else 1.0) for sample, reward in rewards.items()}
