"""What a run hands back."""

from typing import Any, Literal

from pydantic import BaseModel

from envhost import Split
from envhost.client import Point

Status = Literal["running", "done", "stopped", "failed"]


class Baseline(BaseModel):
    """Another policy on an assessment's episodes. `gain` is how far the trained model beats it, in pairs."""

    name: str
    mean_reward: float
    mean_score: float | None
    gain: float
    gain_ci95: tuple[float, float] | None
    rewards: list[float | None]


class Assessment(BaseModel):
    """Greedy play, one sample a step. `rewards` has a total for each seed from `eval_seed` on, or None if it failed."""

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
    """The best of the policies that always take one action."""

    def doubts(self) -> list[str]:
        """A sentence for each baseline that the trained model does not clearly beat."""
        baselines = {"the untrained model": self.untrained, "the best constant policy": self.constant}
        return [
            f"The trained model is {'not clearly' if each.gain > 0 else 'no'} better than {name}."
            for name, each in baselines.items()
            if each and not (each.gain_ci95 and each.gain_ci95[0] > 0)
        ]


class Summary(BaseModel):
    """A run as it stands. Its only scores are in `assessment`, which a finished run has."""

    run_id: str
    status: Status
    env_version: str
    backend: str
    updates: int
    chosen: dict[str, Any] = {}
    """The settings that were left out, and what was chosen for them."""
    assessment: Assessment | None = None
    warnings: list[str] = []
    points: list[Point]
