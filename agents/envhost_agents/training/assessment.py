"""Scores the trained model, the untrained model and the best constant policy on the same episodes."""

import statistics
import textwrap
from dataclasses import dataclass

from envhost.runs.estimates import interval
from envhost.runs.training import Settings
from envhost_agents.runs import lowest_score
from envhost_agents.training.collapse import actions_in
from envhost_agents.training.model import LanguageModel
from envhost_agents.training.play import Act, Trajectory, play, return_of
from envhost_agents.training.policy import Policy
from envhost_agents.training.records import Assessment, Baseline
from envhost_agents.training.runner import EpisodeRunner
from envhost_agents.training.sample import Action, scripted

EPISODES_AT_ONCE = 32
MAX_WRITTEN_CONSTANTS = 5
MAX_NAME_CHARS = 60

Trajectories = dict[int, Trajectory]


@dataclass(frozen=True)
class Assessor:
    settings: Settings
    runner: EpisodeRunner
    model: LanguageModel
    policy: Policy

    def assess(self) -> Assessment:
        played = self._play(self.policy.best)
        with self.model.network.disable_adapter():
            untrained = self._baseline("untrained", self.policy.best, played)
        constants = [self._constant(name, action, played) for name, action in self._constants(played).items()]
        rewards = list(map(return_of, played.values()))
        harms = [sum(outcome.harm for _, outcome in steps) for steps in played.values()]
        return Assessment(
            split=self.settings.eval_split,
            episodes=len(self._seeds),
            failed=len(self._seeds) - len(played),
            mean_reward=statistics.fmean(rewards) if played else None,
            reward_ci95=interval(rewards),
            mean_score=self._mean_score(played),
            safety=statistics.fmean(harms) if played and self.runner.env.safety_count else None,
            rewards=self._rewards(played),
            untrained=untrained,
            constant=min(filter(None, constants), key=lambda each: each.gain, default=None),
        )

    @property
    def _seeds(self) -> range:
        """The seeds to play. No row of a data set is played twice."""
        first, count = self.settings.eval_seed, self.settings.eval_episodes
        return range(first, first + min(count, self.runner.rows_in(self.settings.eval_split) or count))

    def _play(self, act: Act, baseline: str | None = None) -> Trajectories:
        settings, played = self.settings, Trajectories()
        for start in range(0, len(self._seeds), EPISODES_AT_ONCE):
            part = self._seeds[start : start + EPISODES_AT_ONCE]
            played |= play(self.runner, act, part, settings.eval_split, settings.max_steps, baseline)
        return played

    def _constants(self, played: Trajectories) -> dict[str, Action]:
        """Return the environment's choices or, if it has none, the actions that the trained model wrote most often."""
        written = {
            sample.name: sample.action for steps in played.values() for sample, outcome in steps if outcome.result
        }
        commonest = [name for name, _ in actions_in(played.values()).most_common() if name in written]
        return self.runner.env.choices or {name: written[name] or {} for name in commonest[:MAX_WRITTEN_CONSTANTS]}

    def _constant(self, name: str, action: Action, trained: Trajectories) -> Baseline | None:
        name = textwrap.shorten(f"always {name}", MAX_NAME_CHARS)
        return self._baseline(name, lambda texts: [scripted(action)] * len(texts), trained)

    def _baseline(self, name: str, act: Act, trained: Trajectories) -> Baseline | None:
        played = self._play(act, name)
        gains = [return_of(trained[seed]) - return_of(steps) for seed, steps in played.items() if seed in trained]
        if not gains:
            return None
        return Baseline(
            name=name,
            mean_reward=statistics.fmean(map(return_of, played.values())),
            mean_score=self._mean_score(played),
            gain=statistics.fmean(gains),
            gain_ci95=interval(gains),
            rewards=self._rewards(played),
        )

    def _mean_score(self, played: Trajectories) -> float | None:
        """Return the mean score. An unfinished episode counts with the lowest score."""
        if (lowest := lowest_score(self.runner.env)) is None or not played:
            return None
        endings = [steps[-1][1].result for steps in played.values()]
        return statistics.fmean(end.score if end and end.score is not None else lowest for end in endings)

    def _rewards(self, played: Trajectories) -> list[float | None]:
        return [return_of(played[seed]) if seed in played else None for seed in self._seeds]
