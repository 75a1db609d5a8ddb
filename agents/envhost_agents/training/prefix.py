"""Next-token logits of the trained and the untrained model, for little more than one pass over what is new.

Two savings, neither of which changes a result. The instructions that every prompt starts with go through the frozen
layers once in a run. And the untrained model shares the frozen layers' output with the trained one.
"""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from envhost_agents.training.model import LanguageModel, decoder_layers
from envhost_agents.training.sample import Tokens

PLAIN_ATTENTION = ("llama", "qwen2", "qwen3")
"""The model types in which every layer attends to all earlier tokens, and passes on only its output."""


class NextToken:
    """Works for any model, a prompt at a time."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model

    def trained(self, prompts: list[Tokens]) -> torch.Tensor:
        """The logits after each prompt: [prompts, vocabulary]."""
        return torch.cat([self.model.logits(prompt, 1) for prompt in prompts])

    def both(self, prompts: list[Tokens]) -> tuple[torch.Tensor, torch.Tensor]:
        """Those of the trained model, and those of the untrained."""
        with torch.no_grad(), self.model.network.disable_adapter():
            untrained = NextToken.trained(self, prompts)
        return NextToken.trained(self, prompts), untrained


class SharedPrefix(NextToken):
    """Falls back on `NextToken` for prompts that do not start with `prefix`."""

    def __init__(self, model: LanguageModel, prefix: Tokens) -> None:
        super().__init__(model)
        self._prefix = prefix
        self._network = model.network.get_base_model()
        _, layers = decoder_layers(self._network)
        self._frozen = [layer for layer in layers if not any(each.requires_grad for each in layer.parameters())]
        takes_cache = "cache" in inspect.signature(self._network.forward).parameters
        self._cache_argument = "cache" if takes_cache else "past_key_values"
        with torch.no_grad(), model.network.disable_adapter(), self._recording() as self._prefix_output:
            self._untrained_memory = self._read_prefix()

    def trained(self, prompts: list[Tokens]) -> torch.Tensor:
        if not self._fits(prompts):
            return super().trained(prompts)
        return self._read(prompts, self._trained_memory())

    def both(self, prompts: list[Tokens]) -> tuple[torch.Tensor, torch.Tensor]:
        if not self._fits(prompts):
            return super().both(prompts)
        memory = self._trained_memory()
        with self._recording() as output:
            trained = self._read(prompts, memory)
        with torch.no_grad(), self.model.network.disable_adapter(), self._replaying(output):
            return trained, self._read(prompts, self._untrained_memory)

    def _fits(self, prompts: list[Tokens]) -> bool:
        size = len(self._prefix)
        return all(len(prompt) > size and prompt[:size] == self._prefix for prompt in prompts)

    def _trained_memory(self) -> list[Any]:
        with self._replaying(self._prefix_output):
            return self._untrained_memory[: len(self._frozen)] + self._read_prefix()[len(self._frozen) :]

    def _read_prefix(self) -> list[Any]:
        """Each layer's keys and values for the prefix."""
        cache = _new_cache()
        ids = torch.tensor([self._prefix], device=self._network.device)
        self._network.base_model(input_ids=ids, use_cache=True, **{self._cache_argument: cache})
        return [(layer.keys, layer.values) for layer in cache.layers]

    def _read(self, prompts: list[Tokens], memory: list[Any]) -> torch.Tensor:
        cache = _new_cache()
        for index, pair in enumerate(memory):
            cache.update(*(each.expand(len(prompts), -1, -1, -1) for each in pair), index)
        size = len(self._prefix)
        ids, mask = self.model.left_padded([prompt[size:] for prompt in prompts])
        mask = torch.cat([mask.new_ones(len(prompts), size), mask], dim=1)
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": mask.cumsum(1)[:, size:] - 1}
        return self._network(**inputs, logits_to_keep=1, **{self._cache_argument: cache}).logits[:, -1].float()

    @contextlib.contextmanager
    def _recording(self) -> Iterator[list[Any]]:
        """Gives a list that receives what the last frozen layer puts out."""
        output: list[Any] = []
        with contextlib.ExitStack() as stack:
            for layer in self._frozen[-1:]:
                stack.enter_context(layer.register_forward_hook(lambda _, __, result: output.append(result)))
            yield output

    @contextlib.contextmanager
    def _replaying(self, output: list[Any]) -> Iterator[None]:
        """The frozen layers do no work, and hand on a recorded output."""
        for layer in self._frozen:
            layer.forward = lambda *_, **__: output[0]
        try:
            yield
        finally:
            for layer in self._frozen:
                del layer.forward


def _new_cache() -> Any:
    from transformers import DynamicCache

    return DynamicCache()


def next_token_for(model: LanguageModel, instructions: str) -> NextToken:
    config = model.network.config
    if model.backend != "peft" or config.model_type not in PLAIN_ATTENTION or getattr(config, "sliding_window", None):
        return NextToken(model)
    one, other = model.prompt(instructions, "a"), model.prompt(instructions, "1")
    shared = next(index for index, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return SharedPrefix(model, one[: shared - 1])  # The last shared token could merge with an observation's first.
