"""Runs the model's forward pass over prompts, without repeating work.

There are three optimisations, and none of them changes a result. The instructions with which every prompt starts are
processed once. A prompt with several replies is processed once. The frozen layers' output for a prompt is cached until
the prompt has been scored, and both the trained and the untrained model use it.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.nn.utils.rnn import pad_sequence

from envhost_agents.training.model import LanguageModel, decoder_layers
from envhost_agents.training.sample import Tokens

T = TypeVar("T")
PLAIN_ATTENTION = ("llama", "qwen2", "qwen3")
"""The model types in which every layer attends to all earlier tokens, and passes on only its hidden states."""
MAX_KEPT_BYTES = 1 << 29


def micro_batches(items: Iterable[T], size_of: Callable[[T], int], most: int) -> Iterator[list[T]]:
    """Split items into batches whose count times their largest size is at most `most`. A larger item goes alone."""
    part: list[T] = []
    width = 0
    for item in items:
        if part and (len(part) + 1) * max(width, size_of(item)) > most:
            yield part
            part, width = [], 0
        part.append(item)
        width = max(width, size_of(item))
    if part:
        yield part


class Forward:
    """The plain forward pass, which works for any model and processes one prompt at a time."""

    tokens_at_once = 0
    """How many tokens one backward pass may cover. With 0, it covers a single prompt."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model

    def next_logits(self, prompts: Sequence[Tokens]) -> torch.Tensor:
        """Return the logits of the token that follows each prompt: [prompts, vocabulary]."""
        return torch.cat([self.model.logits(prompt, 1) for prompt in prompts])

    def reply_logits(self, prompts: Sequence[Tokens], replies: Sequence[Tokens]) -> torch.Tensor:
        """Return the logits for each token of each reply, concatenated: [tokens, vocabulary]."""
        pairs = zip(prompts, replies, strict=True)
        return torch.cat([self.model.logits(prompt + reply[:-1], len(reply)) for prompt, reply in pairs])

    def generation_inputs(self, prompts: Sequence[Tokens]) -> dict[str, Any]:
        """Return the arguments with which `generate` continues each prompt."""
        ids, mask = self.model.left_padded(prompts)
        return {"input_ids": ids, "attention_mask": mask}

    def forget(self) -> None:
        """Clear the cache of prompts.

        A cached value's rounding depends on its batch, so keeping it would make a run differ from a resumed one.
        """


@dataclass(frozen=True)
class _KeyValueCache:
    """Rows of processed tokens, with each layer's keys and values. A row may contain padding in the middle."""

    ids: torch.Tensor
    mask: torch.Tensor
    layers: list[tuple[torch.Tensor, torch.Tensor]]

    def rows(self, index: list[int]) -> "_KeyValueCache":
        def pick(each: torch.Tensor) -> torch.Tensor:
            return each.expand(len(index), *each.shape[1:]) if len(each) == 1 else each[index]

        return _KeyValueCache(
            pick(self.ids), pick(self.mask), [(pick(keys), pick(values)) for keys, values in self.layers]
        )


class SharedPrefixForward(Forward):
    """A forward pass that processes `prefix` only once. It falls back on `Forward` for other prompts."""

    tokens_at_once = 4096

    def __init__(self, model: LanguageModel, prefix: Tokens) -> None:
        super().__init__(model)
        self._prefix = prefix
        self._network = model.network.get_base_model()
        _, layers = decoder_layers(self._network)
        self._frozen = [layer for layer in layers if not any(each.requires_grad for each in layer.parameters())]
        self._needed = slice(-1, None) if len(self._frozen) == len(layers) else slice(None)
        """The tokens whose frozen output is needed. If no layer is trained, that is only the last token."""
        takes_cache = "cache" in inspect.signature(self._network.forward).parameters
        self._cache_argument = "cache" if takes_cache else "past_key_values"
        self._kept: dict[Tokens, torch.Tensor] = {}
        ids, mask = model.left_padded([prefix])
        self._nothing = _KeyValueCache(ids[:, :0], mask[:, :0], [])
        with torch.no_grad(), self._recording() as self._prefix_output:
            self._frozen_prefix = self._extend(self._nothing, [prefix])

    def next_logits(self, prompts: Sequence[Tokens]) -> torch.Tensor:
        if not self._fits(prompts):
            return super().next_logits(prompts)
        rests = [prompt[len(self._prefix) :] for prompt in prompts]
        inputs = self._inputs(self._after_prefix(len(rests)), rests)
        with self._replaying([self._frozen_output(rests)] if self._frozen else []):
            return self._network(**inputs, logits_to_keep=1).logits[:, -1].float()

    def reply_logits(self, prompts: Sequence[Tokens], replies: Sequence[Tokens]) -> torch.Tensor:
        if not self._fits(prompts):
            return super().reply_logits(prompts, replies)
        rows = [prompt[-1:] + reply[:-1] for prompt, reply in zip(prompts, replies, strict=True)]
        inputs = self._inputs(self._before_last_token(prompts), rows)
        is_token = inputs["attention_mask"][:, -inputs["input_ids"].shape[1] :].bool()
        states = self._network.base_model(**inputs).last_hidden_state[is_token]
        return self._network.get_output_embeddings()(states).float()

    def generation_inputs(self, prompts: Sequence[Tokens]) -> dict[str, Any]:
        if not self._fits(prompts):
            return super().generation_inputs(prompts)
        past = self._before_last_token(prompts)
        inputs = self._inputs(past, [prompt[-1:] for prompt in prompts])
        del inputs["position_ids"]
        return inputs | {"input_ids": torch.cat([past.ids, inputs["input_ids"]], dim=1)}

    def forget(self) -> None:
        self._kept.clear()

    def _fits(self, prompts: Sequence[Tokens]) -> bool:
        size = len(self._prefix)
        return all(len(prompt) > size + 1 and prompt[:size] == self._prefix for prompt in prompts)

    def _after_prefix(self, count: int) -> _KeyValueCache:
        """Return the prefix's cache under the current weights, repeated in `count` rows."""
        with self._replaying(self._prefix_output):
            now = self._extend(self._nothing, [self._prefix])
        layers = self._frozen_prefix.layers[: len(self._frozen)] + now.layers[len(self._frozen) :]
        return _KeyValueCache(now.ids, now.mask, layers).rows([0] * count)

    def _before_last_token(self, prompts: Sequence[Tokens]) -> _KeyValueCache:
        distinct = list(dict.fromkeys(prompts))
        past = self._extend(self._after_prefix(len(distinct)), [each[len(self._prefix) : -1] for each in distinct])
        return past.rows(list(map(distinct.index, prompts)))

    def _frozen_output(self, rests: list[Tokens]) -> torch.Tensor:
        if sum(each.nbytes for each in self._kept.values()) > MAX_KEPT_BYTES:
            self.forget()
        if new := [rest for rest in rests if rest not in self._kept]:
            with torch.no_grad(), self._recording() as output:
                self._extend(self._frozen_prefix.rows([0] * len(new)), new)
            self._kept |= {
                rest: row[-len(rest) :][self._needed].clone() for rest, row in zip(new, *output, strict=True)
            }
        return pad_sequence([self._kept[rest] for rest in rests], batch_first=True, padding_side="left")

    def _extend(self, past: _KeyValueCache, rows: list[Tokens]) -> _KeyValueCache:
        inputs = self._inputs(past, rows)
        self._network.base_model(**inputs)
        layers = [(layer.keys, layer.values) for layer in inputs[self._cache_argument].layers]
        return _KeyValueCache(torch.cat([past.ids, inputs["input_ids"]], dim=1), inputs["attention_mask"], layers)

    def _inputs(self, past: _KeyValueCache, rows: list[Tokens]) -> dict[str, Any]:
        from transformers import DynamicCache

        cache = DynamicCache()
        for index, pair in enumerate(past.layers):
            cache.update(*pair, index)
        ids, mask = self.model.left_padded(rows)
        mask = torch.cat([past.mask, mask], dim=1)
        positions = mask.cumsum(1)[:, -ids.shape[1] :] - 1
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": positions, "use_cache": True}
        return inputs | {self._cache_argument: cache}

    @contextlib.contextmanager
    def _recording(self) -> Iterator[list[Any]]:
        """Yield a list that receives the output of the last frozen layer."""
        output: list[Any] = []
        with contextlib.ExitStack() as stack:
            for layer in self._frozen[-1:]:
                stack.enter_context(layer.register_forward_hook(lambda _, __, result: output.append(result)))
            yield output

    @contextlib.contextmanager
    def _replaying(self, output: list[Any]) -> Iterator[None]:
        """Make the frozen layers skip their computation, and return a recorded output instead."""
        for layer in self._frozen:
            layer.forward = lambda *_, **__: output[0]
        try:
            yield
        finally:
            for layer in self._frozen:
                del layer.forward


def forward_for(model: LanguageModel, instructions: str) -> Forward:
    config = model.network.config
    if model.backend != "peft" or config.model_type not in PLAIN_ATTENTION or getattr(config, "sliding_window", None):
        return Forward(model)
    one, other = model.prompt(instructions, "a"), model.prompt(instructions, "1")
    shared = next(index for index, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return SharedPrefixForward(
        model, one[: shared - 1]
    )  # The last shared token could merge with an observation's first.
