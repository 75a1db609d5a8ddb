"""Turns the losses of one update into one step of the optimiser, with the KL penalty and the entropy bonus."""

import statistics
from collections import defaultdict

import torch

from envhost.runs.training import Settings, TrainingError
from envhost_agents.training.model import LanguageModel
from envhost_agents.training.policy import Scored

RELEASED_RATES = {"layers": 1e-4, "head": 0.05}
"""The learning rates for a checkpoint from the first release that does not store one."""


class Learner:
    """Accumulates gradients, and steps the optimiser.

    `weights` contains all of the adapter's weights, and `learning` those that are trained. With a head adapter, LoRA's
    matrix A is not trained.
    """

    def __init__(self, model: LanguageModel, settings: Settings) -> None:
        self.weights = model.adapter()
        self.learning = {
            name: weight for name, weight in self.weights.items() if settings.adapt == "layers" or "lora_B" in name
        }
        rate = settings.learning_rate or RELEASED_RATES[settings.adapt]
        self.optimiser = torch.optim.Adam(self.learning.values(), lr=rate)
        self._settings = settings
        self._samples = 0
        self._figures: dict[str, list[float]] = defaultdict(list)

    def add(self, loss_N: torch.Tensor, scored: Scored, curve: str = "") -> None:
        """Accumulate these samples' gradient. `curve` is a prefix for the names of their KL and entropy curves."""
        whole_N = loss_N + self._settings.kl * scored.kl_N - self._settings.entropy * scored.entropy_N
        whole_N.sum().backward()  # Unsloth's re-entrant gradient checkpointing refuses `inputs=`.
        self._samples += len(scored.samples)
        self._figures["loss"] += whole_N.tolist()
        self._figures[f"{curve}kl"] += scored.kl_N.tolist()
        self._figures[f"{curve}entropy"] += scored.entropy_N.tolist()

    def skip(self, count: int) -> None:
        """Count samples whose gradient is known to be 0."""
        self._samples += count

    def step(self) -> dict[str, float]:
        """Take an optimiser step on the mean loss of the added samples. With no samples, nothing changes."""
        figures = {name: statistics.fmean(values) for name, values in self._figures.items()}
        if self._samples:
            for weight in self.learning.values():
                weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad / self._samples
            norm = torch.nn.utils.clip_grad_norm_(self.learning.values(), self._settings.clip)
            if not norm.isfinite():
                raise TrainingError("the gradient is not finite; start again with a lower learning rate")
            self.optimiser.step()
            figures["gradient_norm"] = norm.item()
        self.forget()
        return figures

    def forget(self) -> None:
        """Discard the gradients and figures accumulated since the last step."""
        for weight in self.weights.values():
            weight.grad = None
        self._samples = 0
        self._figures.clear()
