"""The interface of a trainable policy. It samples replies, and later computes their log-probabilities with gradients.

Suffixes name a tensor's dimensions: N samples, P prompts, C choices, T tokens, V the vocabulary.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch

from envhost.traces import Call
from envhost_agents.training.model import chat
from envhost_agents.training.sample import Sample, Tokens


@dataclass(frozen=True)
class Scored:
    """Samples that share a backward pass. For a written reply, each figure is the mean over its tokens."""

    samples: Sequence[Sample]
    log_prob_N: torch.Tensor
    kl_N: torch.Tensor
    entropy_N: torch.Tensor

    def pick(self, numbers: Mapping[Sample, float]) -> torch.Tensor:
        return torch.tensor([numbers[sample] for sample in self.samples], device=self.log_prob_N.device)


class Policy(Protocol):
    def sample(self, texts: Sequence[str], count: int) -> list[list[Sample]]:
        """Return `count` sampled replies to each text."""

    def best(self, texts: Sequence[str]) -> list[Sample]:
        """Return the greedy reply to each text."""

    def score(self, samples: Sequence[Sample]) -> Iterator[Scored]:
        """Score every sample once, in batches that fit in memory."""


def call_for(
    instructions: str, text: str, said: str, prompt: Tokens, reply: Tokens, logprobs: list[float] | None
) -> Call:
    asked, message = chat(instructions, text), {"role": "assistant", "content": said}
    return Call(asked, message, prompt_token_ids=prompt, completion_token_ids=reply, logprobs=logprobs)


def kl_and_entropy(trained: torch.Tensor, untrained: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the exact KL divergence and entropy, from log-probabilities over the last dimension."""
    probabilities = trained.exp()
    return (probabilities * (trained - untrained)).sum(-1), -(probabilities * trained).sum(-1)
