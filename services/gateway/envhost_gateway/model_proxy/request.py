"""Validates an agent's request, and adds the fields that ask for logprobs and token ids.

The data that those fields produce is removed from the response, so the agent receives only what it requested.
"""

import re
from collections.abc import Set
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from envhost import parsing, wire
from envhost.calls.completions import replace_lone_surrogates
from envhost.config import ModelConfig
from envhost.errors import EnvhostError
from envhost_gateway import limits

_REROUTING = {"models", "fallbacks", "api_base", "base_url"}
"""Fields that make OpenRouter or LiteLLM call a different model, or send the role's key to a different address."""


@dataclass(frozen=True, eq=False)
class Extra:
    """Request fields that the proxy adds to capture more than the text.

    `error_pattern` matches the error of a server that rejects these fields.
    """

    fields: dict[str, Any]
    error_pattern: re.Pattern[bytes]
    in_reply: tuple[str, ...] = ()
    """The fields that the server then adds to the response or to its choices."""


LOGPROBS = Extra({"logprobs": True, "top_logprobs": 0}, re.compile(rb"log.?prob", re.IGNORECASE))
TOKEN_IDS = Extra(
    {"return_token_ids": True}, re.compile(rb"token_ids"), ("prompt_token_ids", "token_ids", "response_token_ids")
)
SGLANG_IDS = Extra({"return_input_ids_in_sglext": True, "return_output_ids_in_sglext": True}, re.compile(rb"sglext"))
"""SGLang rejects `return_token_ids` in a streamed request, and accepts these fields instead."""
USAGE = Extra({"stream_options": {"include_usage": True}}, re.compile(rb"stream_options|include_usage"))
"""Requests a stream's token count, which shows whether any token ids are missing."""


class _Checked(Struct):
    """The fields that the proxy depends on. The model's server validates the others."""

    messages: Annotated[list[dict[str, Any]], Meta(min_length=1, max_length=limits.PROXIED_MESSAGES)]
    tools: list[dict[str, Any]] | None = None
    n: Annotated[int, Meta(ge=1, le=limits.PROXIED_CHOICES)] | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None


class ChatRequest:
    def __init__(self, body: bytes, config: ModelConfig) -> None:
        mended = replace_lone_surrogates(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        fields = parsing.read_object(mended, "the body", limits.MESSAGE_BYTES)
        # Remove every spelling of `model`. Servers written in Go, such as Ollama, also accept `Model`.
        self.fields = {name: value for name, value in fields.items() if name.lower() != "model"}
        self.fields["model"] = config.model
        try:
            checked = msgspec.convert(self.fields, _Checked)
        except msgspec.ValidationError as error:
            raise EnvhostError("invalid", f"the body is not a request for a chat completion: {error}") from None
        if rerouting := sorted(_REROUTING & self.fields.keys()):
            raise EnvhostError("invalid", f"{rerouting[0]}: the role decides which model is called; leave it out")
        self.messages, self.tools = checked.messages, checked.tools or None
        self.choices, self.streams = checked.n or 1, bool(checked.stream)
        self._stream_options = checked.stream_options or {}
        self._capture = config.capture

    @property
    def shape(self) -> tuple[bool, bool]:
        """The properties of the request that can affect which extras a server rejects.

        For example, llama.cpp rejects `logprobs` only in a streamed request with tools.
        """
        return self.streams, bool(self.tools)

    def extras(self, refused: Set[Extra]) -> set[Extra]:
        """Return the extras to add, except those that the server has refused.

        A field that the agent set itself is not an extra, so the server's result or error for it reaches the agent.
        """
        wants_ids = self._capture == "token_ids"
        wanted = {
            LOGPROBS: self._capture != "text",
            TOKEN_IDS: wants_ids,
            SGLANG_IDS: wants_ids and self.streams and TOKEN_IDS in refused,
            USAGE: self._capture != "text" and self.streams and not self._stream_options.get("include_usage"),
        }
        own = {extra for extra in (LOGPROBS, TOKEN_IDS, SGLANG_IDS) if any(map(self.fields.get, extra.fields))}
        return {extra for extra, is_wanted in wanted.items() if is_wanted} - own - refused

    def body(self, extras: Set[Extra]) -> bytes:
        added = {name: value for extra in extras for name, value in extra.fields.items()}
        if USAGE in extras:
            added["stream_options"] = self._stream_options | added["stream_options"]
        return wire.encode(self.fields | added)


def without_extras(reply: dict[str, Any], extras: Set[Extra]) -> dict[str, Any] | None:
    """Remove the data that the extras added from a completion or a chunk.

    Return None for a chunk that exists only because of the extras. Many agents read `chunk.choices[0]` of every chunk,
    and would fail on a chunk that contains only usage or token ids.
    """
    ours = {name for extra in extras for name in extra.in_reply}
    shown = {name: value for name, value in reply.items() if name not in ours}
    if SGLANG_IDS in extras and isinstance(extension := shown.pop("sglext", None), dict):
        rest = {name: value for name, value in extension.items() if value and name not in ("input_ids", "output_ids")}
        shown |= {"sglext": rest} if rest else {}
    if not reply.get("choices"):
        is_only_ours = (USAGE in extras and reply.get("usage")) or (reply.get("sglext") and "sglext" not in shown)
        return None if is_only_ours else shown
    shown["choices"] = [
        {
            name: None if name == "logprobs" and LOGPROBS in extras else value
            for name, value in choice.items()
            if name not in ours
        }
        for choice in reply["choices"]
    ]
    return shown
