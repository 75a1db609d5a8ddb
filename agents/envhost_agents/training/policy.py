"""The model as a policy: it samples replies, and later gives their log-probabilities with a gradient.

Suffixes name a tensor's dimensions: N samples, P prompts, C choices, T tokens, V the vocabulary.
"""

import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch

from envhost.description import Description
from envhost.traces import Call
from envhost_agents.evaluation.prompt import Unusable, read_action, system_prompt
from envhost_agents.training.model import LanguageModel, chat
from envhost_agents.training.prefix import next_token_for
from envhost_agents.training.sample import Action, Sample, Tokens
from envhost_agents.training.settings import Settings, TrainingError

PROMPTS_AT_ONCE = 16


def _call(instructions: str, text: str, said: str, prompt: Tokens, reply: Tokens, logprobs: list[float] | None) -> Call:
    asked, message = chat(instructions, text), {"role": "assistant", "content": said}
    return Call(asked, message, prompt_token_ids=prompt, completion_token_ids=reply, logprobs=logprobs)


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
        """`count` replies to each text."""

    def best(self, texts: Sequence[str]) -> list[Sample]:
        """The likeliest reply to each text."""

    def score(self, samples: Sequence[Sample]) -> Iterator[Scored]:
        """Every sample once, in parts that fit in memory."""


class Chooser:
    """Picks one of a few named actions. The first tokens of their names tell them apart, so one pass scores all."""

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
        self._next = next_token_for(model, self._instructions)
        self._latest: tuple[list[Tokens], torch.Tensor, torch.Tensor] | None = None

    def sample(self, texts: Sequence[str], count: int) -> list[list[Sample]]:
        """Keeps the pass's graph, so that scoring these samples next needs no other."""
        prompts = [self._model.prompt(self._instructions, text) for text in texts]
        self._latest = None
        self._latest = _, log_prob_PC, _ = self._read(prompts)
        picks = torch.multinomial(log_prob_PC.detach().exp(), count, replacement=True).tolist()
        return [
            [self._sample(text, prompt, pick, [log_probs[pick]]) for pick in row]
            for text, prompt, row, log_probs in zip(texts, prompts, picks, log_prob_PC.tolist(), strict=True)
        ]

    def best(self, texts: Sequence[str]) -> list[Sample]:
        prompts = [self._model.prompt(self._instructions, text) for text in texts]
        with torch.no_grad():
            picks = self._next.trained(prompts)[:, self.tokens].argmax(-1).tolist()
        return list(map(self._sample, texts, prompts, picks))

    def score(self, samples: Sequence[Sample]) -> Iterator[Scored]:
        latest, self._latest = self._latest, None
        known = set(latest[0] if latest else ())
        if latest and any(sample.prompt in known for sample in samples):
            yield self._scored(samples, *latest)
        others = list(dict.fromkeys(sample.prompt for sample in samples if sample.prompt not in known))
        for start in range(0, len(others), PROMPTS_AT_ONCE):
            yield self._scored(samples, *self._read(others[start : start + PROMPTS_AT_ONCE]))

    def _distinct(self, labels: list[str]) -> bool:
        return len({tokens[0] for tokens in map(self._model.encode, labels) if tokens}) == len(self._choices)

    def _sample(self, text: str, prompt: Tokens, pick: int, logprobs: list[float] | None = None) -> Sample:
        reply = (self.tokens[pick],)
        call = _call(self._instructions, text, self._labels[pick], prompt, reply, logprobs)
        return Sample(prompt, reply, *self._choices[pick], call)

    def _read(self, prompts: list[Tokens]) -> tuple[list[Tokens], torch.Tensor, torch.Tensor]:
        trained_PC, untrained_PC = (
            (logits_PV[:, self.tokens] / self._temperature).log_softmax(-1) for logits_PV in self._next.both(prompts)
        )
        return prompts, trained_PC, untrained_PC

    def _scored(
        self, samples: Sequence[Sample], prompts: list[Tokens], trained_PC: torch.Tensor, untrained_PC: torch.Tensor
    ) -> Scored:
        row_of = {prompt: row for row, prompt in enumerate(prompts)}
        part = [sample for sample in samples if sample.prompt in row_of]
        rows = [row_of[sample.prompt] for sample in part]
        picks = [self.tokens.index(sample.reply[0]) for sample in part]
        kl_P, entropy_P = _kl_and_entropy(trained_PC, untrained_PC)
        return Scored(part, trained_PC[rows, picks], kl_P[rows], entropy_P[rows])


class Writer:
    """Writes its reply token by token. `read` finds the action in it."""

    def __init__(
        self, model: LanguageModel, instructions: str, settings: Settings, read: Callable[[str], Action | None]
    ) -> None:
        self._model = model
        self._instructions = instructions
        self._settings = settings
        self._read = read
        ends = model.network.generation_config.eos_token_id
        self._ends = sorted({model.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None})

    def sample(self, texts: Sequence[str], count: int) -> list[list[Sample]]:
        # A model's own sampling settings would draw from another distribution than the one that `score` gives.
        exactly = {"do_sample": True, "temperature": self._settings.temperature, "top_k": 0, "top_p": 1.0}
        samples = self._write([text for text in texts for _ in range(count)], exactly)
        return [samples[start : start + count] for start in range(0, len(samples), count)]

    def best(self, texts: Sequence[str]) -> list[Sample]:
        return self._write(texts, {"do_sample": False})

    def score(self, samples: Sequence[Sample]) -> Iterator[Scored]:
        for sample in samples:
            with torch.no_grad(), self._model.network.disable_adapter():
                untrained_TV = self._log_probs(sample)
            trained_TV = self._log_probs(sample)
            log_prob_T = trained_TV[range(len(sample.reply)), list(sample.reply)]
            figures_T = log_prob_T, *_kl_and_entropy(trained_TV, untrained_TV)
            yield Scored([sample], *(each.mean(0, keepdim=True) for each in figures_T))

    def _log_probs(self, sample: Sample) -> torch.Tensor:
        logits_TV = self._model.logits(sample.prompt + sample.reply[:-1], len(sample.reply))
        return (logits_TV / self._settings.temperature).log_softmax(-1)

    def _write(self, texts: Sequence[str], sampling: dict[str, Any]) -> list[Sample]:
        model, samples = self._model, list[Sample]()
        for start in range(0, len(texts), PROMPTS_AT_ONCE):
            some = texts[start : start + PROMPTS_AT_ONCE]
            prompts = [model.prompt(self._instructions, text) for text in some]
            drawn = _DrawnLogProbs(self._settings.temperature)
            ids, mask = model.left_padded(prompts)
            rows = model.network.generate(
                input_ids=ids,
                attention_mask=mask,
                max_new_tokens=min(self._settings.max_tokens, model.context() - ids.shape[1]),
                repetition_penalty=1.0,
                eos_token_id=self._ends,
                pad_token_id=self._ends[0],
                logits_processor=[drawn] if sampling["do_sample"] else None,
                **sampling,
            )
            logprobs = drawn.of(rows) if sampling["do_sample"] else [None] * len(some)
            samples += map(self._sample, some, prompts, rows[:, ids.shape[1] :].tolist(), logprobs)
        return samples

    def _sample(self, asked: str, prompt: Tokens, row: list[int], logprobs: list[float] | None) -> Sample:
        length = next((index + 1 for index, token in enumerate(row) if token in self._ends), len(row))
        reply, text = tuple(row[:length]), self._model.tokenizer.decode(row[:length], skip_special_tokens=True)
        call = _call(self._instructions, asked, text, prompt, reply, logprobs and logprobs[:length])
        if reply[-1] in self._ends:
            return Sample(prompt, reply, text, self._read(text), call)
        # What is left of a reply may look like an action. But a model with no chat template never learnt to end one.
        action = None if self._model.tokenizer.chat_template else self._read(text)
        return Sample(prompt, reply, text, action, replace(call, details={"finish_reason": "length"}))


class _DrawnLogProbs:
    """Notes each drawn token's log-probability for `generate`. Its `output_scores` keeps the whole vocabulary's."""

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


def _kl_and_entropy(trained: torch.Tensor, untrained: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Exact, from log-probabilities over the last dimension."""
    return (trained.exp() * (trained - untrained)).sum(-1), -(trained.exp() * trained).sum(-1)


def policy_for(model: LanguageModel, env: Description, settings: Settings) -> Policy:
    if env.choices and settings.actions != "write":
        return Chooser(model, env, settings.temperature)

    def read(reply: str) -> Action | None:
        try:
            return read_action(env, reply)
        except Unusable:
            return None

    return Writer(model, system_prompt(env), settings, read)
