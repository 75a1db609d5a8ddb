"""A policy that writes its reply token by token."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from envhost.runs.training import Settings
from envhost_agents.training.forward import forward_for, micro_batches
from envhost_agents.training.model import LanguageModel
from envhost_agents.training.policy import Scored, call_for, kl_and_entropy
from envhost_agents.training.sample import Action, Sample, Tokens

WRITTEN_AT_ONCE = 32_768
"""The maximum number of tokens, including the prompts, in one batch of generated replies."""
REPLY_WEIGHT = 8
"""Scoring a reply's token takes about this many times the memory of a prompt's token, because it has logits."""


class TextPolicy:
    """Generates replies as text. `read` extracts the action from a reply."""

    def __init__(
        self, model: LanguageModel, instructions: str, settings: Settings, read: Callable[[str], Action | None]
    ) -> None:
        self._model = model
        self._instructions = instructions
        self._settings = settings
        self._read = read
        self._forward = forward_for(model, instructions)
        ends = model.network.generation_config.eos_token_id
        self._ends = sorted({model.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None})

    def sample(self, texts: Sequence[str], count: int) -> list[list[Sample]]:
        # Override the model's own sampling settings, so that samples come from the distribution that `score` uses.
        exactly = {"do_sample": True, "temperature": self._settings.temperature, "top_k": 0, "top_p": 1.0}
        samples = self._write([text for text in texts for _ in range(count)], exactly)
        return [samples[start : start + count] for start in range(0, len(samples), count)]

    def best(self, texts: Sequence[str]) -> list[Sample]:
        return self._write(texts, {"do_sample": False})

    def score(self, samples: Sequence[Sample]) -> Iterator[Scored]:
        def size_of(pair: tuple[Tokens, Tokens]) -> int:
            return len(pair[0]) + REPLY_WEIGHT * len(pair[1])

        distinct = dict.fromkeys((sample.prompt, sample.reply) for sample in samples)
        for pairs in micro_batches(distinct, size_of, self._forward.tokens_at_once):
            prompts, replies = zip(*pairs, strict=True)
            with torch.no_grad(), self._model.network.disable_adapter():
                untrained_TV = self._log_probs(prompts, replies)
            trained_TV = self._log_probs(prompts, replies)
            log_prob_T = trained_TV[range(len(trained_TV)), [token for reply in replies for token in reply]]
            figures_T3 = torch.stack([log_prob_T, *kl_and_entropy(trained_TV, untrained_TV)], dim=1)
            means = dict(zip(pairs, (each.mean(0) for each in figures_T3.split([*map(len, replies)])), strict=True))
            part = [sample for sample in samples if (sample.prompt, sample.reply) in means]
            yield Scored(part, *torch.stack([means[sample.prompt, sample.reply] for sample in part], dim=1))

    def _log_probs(self, prompts: Sequence[Tokens], replies: Sequence[Tokens]) -> torch.Tensor:
        return (self._forward.reply_logits(prompts, replies) / self._settings.temperature).log_softmax(-1)

    def _write(self, texts: Sequence[str], sampling: dict[str, Any]) -> list[Sample]:
        model, most, samples = self._model, self._settings.max_tokens, list[Sample]()
        prompt_of = {text: model.prompt(self._instructions, text) for text in dict.fromkeys(texts)}
        for some in micro_batches(texts, lambda text: len(prompt_of[text]) + most, WRITTEN_AT_ONCE):
            prompts = [prompt_of[text] for text in some]
            drawn = _DrawnLogProbs(self._settings.temperature)
            with torch.no_grad():
                inputs = self._forward.generation_inputs(prompts)
            width = inputs["input_ids"].shape[1]
            rows = model.network.generate(
                **inputs,
                max_new_tokens=min(most, model.context - width),
                repetition_penalty=1.0,
                eos_token_id=self._ends,
                pad_token_id=self._ends[0],
                logits_processor=[drawn] if sampling["do_sample"] else None,
                **sampling,
            )
            logprobs = drawn.of(rows) if sampling["do_sample"] else [None] * len(some)
            samples += map(self._sample, some, prompts, rows[:, width:].tolist(), logprobs)
        return samples

    def _sample(self, asked: str, prompt: Tokens, row: list[int], logprobs: list[float] | None) -> Sample:
        length = next((index + 1 for index, token in enumerate(row) if token in self._ends), len(row))
        reply, text = tuple(row[:length]), self._model.tokenizer.decode(row[:length], skip_special_tokens=True)
        call = call_for(self._instructions, asked, text, prompt, reply, logprobs and logprobs[:length])
        if reply[-1] in self._ends:
            return Sample(prompt, reply, text, self._read(text), call)
        # A truncated reply is not played, unless the model has no chat template, and so never learnt to end a reply.
        action = None if self._model.tokenizer.chat_template else self._read(text)
        return Sample(prompt, reply, text, action, replace(call, details={"finish_reason": "length"}))


class _DrawnLogProbs:
    """Records each sampled token's log-probability. `output_scores` would store the whole vocabulary's instead."""

    def __init__(self, temperature: float) -> None:
        self._temperature = temperature
        self._next_NV: torch.Tensor | None = None
        self._drawn: list[torch.Tensor] = []

    def __call__(self, ids_NT: torch.Tensor, logits_NV: torch.Tensor) -> torch.Tensor:
        self._note(ids_NT)
        self._next_NV = (logits_NV.float() / self._temperature).log_softmax(-1)
        return logits_NV

    def of(self, ids_NT: torch.Tensor) -> list[Any]:
        self._note(ids_NT)
        return list(torch.cat(self._drawn, dim=1).tolist())

    def _note(self, ids_NT: torch.Tensor) -> None:
        if self._next_NV is not None:
            self._drawn.append(self._next_NV.gather(1, ids_NT[:, -1:]))
