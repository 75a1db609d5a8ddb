"""GRPO: play K rollouts on forks of an episode, and reinforce each by how far its return exceeds the group's mean.

A rollout is one step from each state of the episode or, with `whole_episodes`, the whole episode from its reset. Each
sample is used for one optimiser step, so PPO's ratio is 1 and needs no clipping.

The suffix N marks a dimension over the samples of one backward pass. docs/guides/training/results.md has the results.
"""

import random
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from envhost import Session
from envhost.client import Point
from envhost.runs.training import Settings
from envhost_agents.training.learner import Learner
from envhost_agents.training.play import Trajectory, Update, play_out, return_of, sampling
from envhost_agents.training.policy import Policy
from envhost_agents.training.runner import EpisodeRunner
from envhost_agents.training.sample import Sample

T = TypeVar("T")
Group = list[Trajectory]
SAME_REWARD = 1e-9
"""Rewards that are closer than this differ only by rounding, which dividing by their spread would amplify."""


@dataclass(frozen=True)
class Grpo:
    settings: Settings
    runner: EpisodeRunner
    policy: Policy
    learner: Learner

    def update(self, rng: random.Random, earlier: Sequence[Point]) -> Update:
        """Play the rollouts of one update, and accumulate their gradient."""
        seeds = self.runner.draw_seeds(rng, self.settings.batch)
        return self._by_episodes(seeds) if self.settings.whole_episodes else self._by_steps(seeds)

    def _by_episodes(self, seeds: list[int]) -> Update:
        with (
            self.runner.episodes(seeds) as sessions,
            self.runner.groups(sessions.values(), self.settings.group) as groups,
        ):
            everyone = [session for group in groups for session in group]
            played = play_out(self.runner, sampling(self.policy.sample), everyone, self.settings.max_steps)
        self._learn_from([[played[session] for session in group if session in played] for group in groups])
        rollouts = list(played.values())
        figures = {"episode_reward": statistics.fmean(map(return_of, rollouts))} if rollouts else {}
        return Update(rollouts, len(seeds) * self.settings.group, figures)

    def _by_steps(self, seeds: list[int]) -> Update:
        rollouts: list[Trajectory] = []
        states = len(seeds)
        with self.runner.episodes(seeds, labels={"best_of": str(self.settings.group)}) as sessions:
            live = list(sessions.values())
            while live:
                groups = self._sample_on_forks(live)
                self._learn_from(groups)
                live = self._step_with_best(live, groups)
                rollouts += (steps for group in groups for steps in group)
                states += len(live)
        return Update(rollouts, states * self.settings.group, {})

    def _sample_on_forks(self, sessions: list[Session]) -> list[Group]:
        """Return a group of one-step rollouts for each session. A sample that met an outage is left out."""
        samples = self.policy.sample(self.runner.texts(sessions), self.settings.group)
        outcomes = self.runner.step_on_forks(sessions, samples)
        return [
            [[(sample, outcome)] for sample, outcome in zip(*group, strict=True) if outcome]
            for group in zip(samples, outcomes, strict=True)
        ]

    def _learn_from(self, groups: list[Group]) -> None:
        advantage: dict[Sample, float] = {}
        for group in groups:
            of_rollout = advantages(dict(enumerate(map(return_of, group))), self.settings.scale)
            advantage |= {sample: of_rollout[index] for index, steps in enumerate(group) for sample, _ in steps}

        is_regularised = self.settings.kl or self.settings.entropy
        informative = [sample for sample in advantage if advantage[sample] or is_regularised]
        self.learner.skip(len(advantage) - len(informative))
        for scored in self.policy.score(informative):
            loss_N = -scored.log_prob_N * scored.pick(advantage)
            self.learner.add(loss_N, scored)

    def _step_with_best(self, sessions: list[Session], groups: list[Group]) -> list[Session]:
        """Step each session with its group's best sample, and return the sessions that continue."""
        turns = []
        for session, group in zip(sessions, groups, strict=True):
            if playable := {sample: outcome.reward for ((sample, outcome),) in group if outcome.result}:
                turns.append((session, max(playable, key=playable.__getitem__)))
        return [
            session
            for (session, _), outcome in zip(turns, self.runner.step(turns), strict=True)
            if outcome and not outcome.ends and session.result.step < self.settings.max_steps
        ]


def advantages(rewards: Mapping[T, float], scale: str) -> dict[T, float]:
    """`(reward - mean) / std` if `scale` is "std", else `reward - mean`. Equal rewards have no advantage."""
    if not rewards or (std := statistics.pstdev(rewards.values())) < SAME_REWARD:
        return dict.fromkeys(rewards, 0.0)
    mean = statistics.fmean(rewards.values())
    return {sample: (reward - mean) / (std if scale == "std" else 1.0) for sample, reward in rewards.items()}
