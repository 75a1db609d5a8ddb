"""A policy that picks one of a few named actions, by the first token of each name."""

import string
from collections.abc import Iterable, Iterator, Sequence

import torch

from envhost.description import Description
from envhost.runs.training import TrainingError
from envhost_agents.training.forward import forward_for, micro_batches
from envhost_agents.training.model import LanguageModel
from envhost_agents.training.policy import Scored, call_for, kl_and_entropy
from envhost_agents.training.sample import Sample, Tokens


class ChoicePolicy:
    def __init__(self, model: LanguageModel, env: Description, temperature: float) -> None:
        self._model = model
        self._temperature = temperature
        self._choices = list(env.choices.items())
        labels, menu = list(env.choices), f"Reply with one of: {', '.join(env.choices)}."
        if not self._distinct(labels):
            labels = list(string.ascii_letters[26:] + string.ascii_letters[:26])[: len(labels)]
            menu = "Reply with one letter: " + ", ".join(map(" for ".join, zip(labels, env.choices, strict=False)))
        if not self._distinct(labels):
            raise TrainingError(f"one token cannot tell the choices of {env.name} apart; have the model write actions")
        self._labels = labels
        self.tokens = [model.encode(label)[0] for label in labels]
        self._instructions = f"{(env.instructions or env.description).strip()}\n\n{menu}"
        self._forward = forward_for(model, self._instructions)

    def sample(self, texts: Sequence[str], count: int) -> list[list[Sample]]:
        prompts, log_prob_PC = self._read(texts)
        picks = torch.multinomial(log_prob_PC.exp(), count, replacement=True).tolist()
        return [
            [self._sample(text, prompt, pick, [log_probs[pick]]) for pick in row]
            for text, prompt, row, log_probs in zip(texts, prompts, picks, log_prob_PC.tolist(), strict=True)
        ]

    def best(self, texts: Sequence[str]) -> list[Sample]:
        prompts, log_prob_PC = self._read(texts)
        return list(map(self._sample, texts, prompts, log_prob_PC.argmax(-1).tolist()))

    def score(self, samples: Sequence[Sample]) -> Iterator[Scored]:
        for prompts in self._micro_batches(sample.prompt for sample in samples):
            with torch.no_grad(), self._model.network.disable_adapter():
                untrained_PC = self._log_probs(prompts)
            trained_PC = self._log_probs(prompts)
            row_of = {prompt: row for row, prompt in enumerate(prompts)}
            part = [sample for sample in samples if sample.prompt in row_of]
            rows = [row_of[sample.prompt] for sample in part]
            picks = [self.tokens.index(sample.reply[0]) for sample in part]
            kl_P, entropy_P = kl_and_entropy(trained_PC, untrained_PC)
            yield Scored(part, trained_PC[rows, picks], kl_P[rows], entropy_P[rows])
        self._forward.forget()

    def _distinct(self, labels: list[str]) -> bool:
        return len({tokens[0] for tokens in map(self._model.encode, labels) if tokens}) == len(self._choices)

    def _sample(self, text: str, prompt: Tokens, pick: int, logprobs: list[float] | None = None) -> Sample:
        reply = (self.tokens[pick],)
        call = call_for(self._instructions, text, self._labels[pick], prompt, reply, logprobs)
        return Sample(prompt, reply, *self._choices[pick], call)

    def _read(self, texts: Sequence[str]) -> tuple[list[Tokens], torch.Tensor]:
        prompts = [self._model.prompt(self._instructions, text) for text in texts]
        found: dict[Tokens, torch.Tensor] = {}
        with torch.no_grad():
            for part in self._micro_batches(prompts):
                found.update(zip(part, self._log_probs(part), strict=True))
        return prompts, torch.stack([found[prompt] for prompt in prompts])

    def _micro_batches(self, prompts: Iterable[Tokens]) -> Iterator[list[Tokens]]:
        """Batch the distinct prompts, sorted by length to minimise padding."""
        return micro_batches(sorted(dict.fromkeys(prompts), key=len), len, self._forward.tokens_at_once)

    def _log_probs(self, prompts: list[Tokens]) -> torch.Tensor:
        return (self._forward.next_logits(prompts)[:, self.tokens] / self._temperature).log_softmax(-1)
