"""The results that a training run returns."""

from typing import Any, Literal

from pydantic import BaseModel

from envhost import Split
from envhost.client import Point

Status = Literal["running", "done", "stopped", "failed"]


class Baseline(BaseModel):
    """The results of another policy on an assessment's episodes. `gain` is the trained model's paired advantage."""

    name: str
    mean_reward: float
    mean_score: float | None
    gain: float
    gain_ci95: tuple[float, float] | None
    rewards: list[float | None]


class Assessment(BaseModel):
    """The trained model's results in greedy play at the end of a run.

    Attributes:
        split: The split from which the episodes came.
        episodes: The number of episodes.
        failed: How many of them met an outage, and are left out of the means.
        mean_reward: The mean return.
        reward_ci95: The 95% interval of `mean_reward`.
        mean_score: The mean score, or None if the environment has no scores.
        safety: The mean of the environment's `safety_count` for an episode, if it has such a count.
        rewards: The return for each seed from `eval_seed` onwards, or None for an episode that failed.
        untrained: The untrained model's results on the same episodes: its `name`, `mean_reward`, `mean_score` and
            `rewards`, and the trained model's paired `gain` over it, with `gain_ci95`.
        constant: The same for the best policy that always takes one action.
    """

    split: Split
    episodes: int
    failed: int
    mean_reward: float | None
    reward_ci95: tuple[float, float] | None
    mean_score: float | None
    safety: float | None
    rewards: list[float | None]
    untrained: Baseline | None = None
    constant: Baseline | None = None

    def doubts(self) -> list[str]:
        """Return a warning for each baseline that the trained model does not clearly beat."""
        baselines = {"the untrained model": self.untrained, "the best constant policy": self.constant}
        return [
            f"The trained model is {'not clearly' if each.gain > 0 else 'no'} better than {name}."
            for name, each in baselines.items()
            if each and not (each.gain_ci95 and each.gain_ci95[0] > 0)
        ]


class Summary(BaseModel):
    """The state and the results of a training run, as stored in `summary.json`.

    Attributes:
        run_id: The run's id on the gateway.
        status: `running`, `done`, `stopped` or `failed`.
        env_version: The version of the environment on which the run started.
        backend: The library that provides the LoRA weights, `peft` or `unsloth`.
        updates: The number of completed updates.
        chosen: The settings that were left out, with the values that were chosen for them.
        assessment: The run's only scores. It is None unless the run finished, with `eval_episodes` above 0.
        warnings: A sentence for each baseline that the trained model does not clearly beat.
        points: The values of the curves, with one point for each update.
    """

    run_id: str
    status: Status
    env_version: str
    backend: str
    updates: int
    chosen: dict[str, Any] = {}
    assessment: Assessment | None = None
    warnings: list[str] = []
    points: list[Point]
