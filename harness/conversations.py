"""Made-up calls to a model, as agents that keep, cut or rewrite their history make them."""

import random
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from envhost.traces import Call

Messages = list[dict[str, Any]]
_WORDS = [f"{first}{second}" for first in ("ka", "lo", "mi", "ne", "su", "té", "vo", "za") for second in range(250)]
_WINDOW = 10


def _window(history: Messages) -> Messages:
    return history[:1] + history[1:][-_WINDOW:]


def _elided(history: Messages) -> Messages:
    old = range(1, len(history) - _WINDOW)
    return [
        each | {"content": "[elided]"} if n in old and each["role"] == "user" else each
        for n, each in enumerate(history)
    ]


def _dated(history: Messages) -> Messages:
    return [history[0] | {"content": f"It is turn {len(history)}. {history[0]['content']}"}, *history[1:]]


def _in_one_message(history: Messages) -> Messages:
    return [history[0], {"role": "user", "content": "\n".join(each["content"] for each in history[1:])}]


STYLES: dict[str, Callable[[Messages], Messages]] = {
    "whole": list,
    "cut": _window,
    "rewritten": _elided,
    "template drops reasoning": list,
    "changing system prompt": _dated,
    "history in one message": _in_one_message,
}


def text(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(_WORDS, k=words))


def _tokens(words: str) -> list[int]:
    return [zlib.crc32(word.encode()) % 150_000 for word in words.split()]


def calls(style: str, turns: int, tokens: bool, seed: int = 0) -> Iterator[Call]:
    """The system prompt has 200 words, each observation 100, and each reply 30 of reasoning and 20 of answer."""
    rng = random.Random(seed)
    history: Messages = [{"role": "system", "content": text(rng, 200)}]
    for _ in range(turns):
        history.append({"role": "user", "content": text(rng, 100)})
        reply = {"role": "assistant", "content": f"<think> {text(rng, 30)} </think> {text(rng, 20)}"}
        messages = STYLES[style](history)
        history.append(reply)
        if not tokens:
            yield Call(messages, reply)
            continue
        shown = [each["content"] for each in messages]
        if style == "template drops reasoning":
            shown = [each.rpartition("</think>")[2] for each in shown]
        prompt = _tokens(" ".join(f"{each['role']} {words}" for each, words in zip(messages, shown, strict=True)))
        sampled = _tokens(reply["content"])
        logprobs = [-rng.expovariate(1) for _ in sampled]
        yield Call(
            messages,
            reply,
            prompt_token_ids=prompt + _tokens("assistant"),
            completion_token_ids=sampled,
            logprobs=logprobs,
        )
