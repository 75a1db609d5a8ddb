"""REINFORCE: play episodes, and reinforce each action by how far its reward exceeds the baseline.

The suffix N marks a dimension over the samples of one backward pass. docs/guides/training/results.md has the results.
"""

import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from envhost.client import Point
from envhost.runs.training import Settings
from envhost_agents.training.learner import Learner
from envhost_agents.training.play import Trajectory, Update, play, return_of, sampling
from envhost_agents.training.policy import Policy
from envhost_agents.training.questions import Question, agreement
from envhost_agents.training.runner import EpisodeRunner
from envhost_agents.training.sample import Sample

RECENT_UPDATES = 10


@dataclass(frozen=True)
class Reinforce:
    settings: Settings
    runner: EpisodeRunner
    policy: Policy
    learner: Learner
    answerer: Policy
    questions: Sequence[Question]

    def update(self, rng: random.Random, earlier: Sequence[Point]) -> Update:
        """Play the episodes of one update, and accumulate their gradient."""
        per_update = self.settings.batch * self.settings.dataset_share if self.questions else 0
        asked = int(per_update * (len(earlier) + 1)) - int(per_update * len(earlier))
        seeds = self.runner.draw_seeds(rng, self.settings.batch - asked)
        episodes = list(
            play(self.runner, sampling(self.policy.sample), seeds, "train", self.settings.max_steps).values()
        )
        figures = self._learn_from_episodes(episodes) if episodes else {}
        if asked:
            figures |= self._learn_from_questions(rng.choices(self.questions, k=asked), earlier)
        return Update(episodes, len(seeds), figures)

    def _learn_from_episodes(self, episodes: list[Trajectory]) -> dict[str, float]:
        reward: dict[Sample, float] = {}
        for steps in episodes:
            reward |= rewards_to_go(steps, self.settings.discount)
        baseline = statistics.fmean(reward.values())

        for scored in self.policy.score(list(reward)):
            loss_N = -scored.log_prob_N * (scored.pick(reward) - baseline)
            self.learner.add(loss_N, scored)

        return {"episode_reward": statistics.fmean(map(return_of, episodes))}

    def _learn_from_questions(self, questions: list[Question], earlier: Sequence[Point]) -> dict[str, float]:
        """Accumulate the questions' gradient. An update may have only one, so earlier updates give the baseline."""
        replies = self.answerer.sample([question.text for question in questions], 1)
        reward = {
            sample: max(agreement(sample.text, answer) for answer in (question.answer, *question.other_answers))
            for (sample,), question in zip(replies, questions, strict=True)
        }
        curve = [value for point in earlier if (value := point.values.get("answer_reward")) is not None]
        baseline = statistics.fmean(curve[-RECENT_UPDATES:] or reward.values())

        for scored in self.answerer.score(list(reward)):
            loss_N = -scored.log_prob_N * (scored.pick(reward) - baseline)
            self.learner.add(loss_N, scored, curve="answer_")

        return {"answer_reward": statistics.fmean(reward.values()), "questions": len(questions)}


def rewards_to_go(steps: Trajectory, discount: float) -> dict[Sample, float]:
    """Return each step's reward plus the discounted rewards that followed it."""
    total, rewards = 0.0, {}
    for sample, outcome in reversed(steps):
        rewards[sample] = total = outcome.reward + discount * total
    return rewards
