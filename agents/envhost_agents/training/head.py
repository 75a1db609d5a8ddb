"""Initialises LoRA on the output layer from data, so that a few hundred rewards are enough to train it.

The hidden states of a task's prompts are nearly identical: their mean is many times larger than their differences. A
random LoRA matrix A captures little except that mean, so the policy would learn only which action is best on average.

Here, A is instead set once, so that it outputs a constant and the states' principal components, each with variance 1.
Only B is trained. B starts with all choices equally likely on average, because the model cannot learn a choice that it
never samples.
"""

import random
from collections.abc import Sequence

import torch

from envhost.runs.training import Settings, TrainingError
from envhost_agents.training.choice_policy import ChoicePolicy
from envhost_agents.training.model import LanguageModel
from envhost_agents.training.play import play
from envhost_agents.training.runner import EpisodeRunner
from envhost_agents.training.sample import Sample, scripted

STATES_PER_RANK = 4
EPISODES_AT_ONCE = 16
TEXTS_AT_ONCE = 64
MIN_COMPONENT = 1e-4
"""A component below this fraction of the mean's norm is rounding noise, and is dropped instead of scaled up."""


def fit(model: LanguageModel, runner: EpisodeRunner, policy: ChoicePolicy, settings: Settings) -> None:
    layer, texts = model.network.get_output_embeddings(), _texts(runner, settings)
    inputs, outputs = layer.lora_A["default"], layer.lora_B["default"]
    seen: list[torch.Tensor] = []
    with inputs.register_forward_pre_hook(lambda _, given: seen.append(given[0][:, -1].detach())):
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            runner.stop_if_asked()
            policy.best(texts[start : start + TEXTS_AT_ONCE])
    states_ND = torch.cat(seen).float()
    inputs.weight.data.copy_(whitening(states_ND, settings.rank))
    logits_C = layer.base_layer(states_ND.mean(0).to(layer.weight.dtype))[policy.tokens].float()
    outputs.weight.data[policy.tokens, 0] = logits_C.mean() - logits_C


def _texts(runner: EpisodeRunner, settings: Settings) -> list[str]:
    """Return observations from random play on `train`. The untrained model might never reach some of them."""
    rng, met = random.Random(f"{settings.seed}/head"), list[str]()
    choices = list(map(scripted, runner.env.choices.values()))

    def act(texts: Sequence[str]) -> list[Sample]:
        met.extend(texts)
        return rng.choices(choices, k=len(texts))

    while len(met) < STATES_PER_RANK * settings.rank:
        if not play(runner, act, runner.draw_seeds(rng, EPISODES_AT_ONCE), "train", settings.max_steps, "random"):
            raise TrainingError(f"no episode came back ({runner.failures[-1]}); the run can be resumed")
    return sorted(dict.fromkeys(met), key=len)


def whitening(states_ND: torch.Tensor, rank: int) -> torch.Tensor:
    """Return a [rank, D] matrix that maps these states to about 1, followed by uncorrelated values of variance 1."""
    mean_D = states_ND.mean(0)
    constant_D = mean_D / mean_D.dot(mean_D)
    rest_ND = states_ND - torch.outer(states_ND @ constant_D, mean_D)
    _, spread_R, directions_RD = torch.linalg.svd(rest_ND / len(rest_ND) ** 0.5, full_matrices=False)
    scale_R = torch.where(spread_R > MIN_COMPONENT * mean_D.norm(), 1 / spread_R, 0)
    rows = torch.cat([constant_D[None], directions_RD * scale_R[:, None]])[:rank]
    return torch.nn.functional.pad(rows, (0, 0, 0, rank - len(rows)))
