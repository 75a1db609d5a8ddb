"""Parses a chat completion from an OpenAI-compatible server."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from envhost.calls.failures import ModelFailure, read_failure

THINK, END_THINK = "<think>", "</think>"
MALFORMED = "malformed"
"""The `finish_reason` of a reply that the server withheld, because it could not parse what the model wrote."""
_CUT_OFF = re.compile(r"length|max_tokens|model_length|model_context_window_exceeded", re.IGNORECASE)
_FILTERED = re.compile(r"content_filter|refusal|safety|sensitive|recitation|prohibited|blocklist", re.IGNORECASE)
_FAILED = re.compile(r"error|abort|network_error|insufficient_system_resource", re.IGNORECASE)
_SENT_AS_ERRORS = {
    "length": re.compile(rb"because max_tokens or model output limit was reached"),
    MALFORMED: re.compile(rb"tool_use_failed|json_validate_failed|error parsing tool call|Failed to parse tool call"),
}
"""Some servers return an error when the model's output is unusable. These patterns map it to a `finish_reason`."""
_SURROGATE_ESCAPE = re.compile(r"\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|(\\ud[89a-f][\da-f]{2})", re.IGNORECASE)
_Tokens = Annotated[int, Meta(ge=0, lt=2**53)]


class ModelReply(Struct, frozen=True, omit_defaults=True):
    """A model's reply, as `ctx.llm` returns it.

    Attributes:
        text: The text of the reply, without the model's reasoning.
        finish_reason: Why the model stopped. It is `"length"` if the reply was cut off at the token limit.
        tool_calls: The reply's tool calls, in OpenAI's format.
    """

    text: str
    finish_reason: str | None = None
    tool_calls: list[dict[str, Any]] = []


class Usage(Struct, frozen=True):
    """Token counts. `completion_tokens` includes reasoning tokens."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class ParsedToolCall(Struct, frozen=True):
    id: str | None
    name: str
    arguments: dict[str, Any] | str
    """The parsed arguments, or the model's original text if that is not a JSON object."""


class Completion(Struct, kw_only=True):
    """One choice of a chat completion. Lone surrogates in it have been replaced with U+FFFD."""

    request: Mapping[str, Any] = {}
    """The request that was actually sent, after any parameters were adjusted."""
    message: dict[str, Any]
    """The message as the server sent it, including its reasoning and its `tool_calls`."""
    content: str = ""
    """The text of the message, which may begin with reasoning. The property `text` excludes the reasoning."""
    refusal: str | None = None
    tool_calls: list[ParsedToolCall] = []
    finish_reason: str | None = None
    """Why the reply ended. Every server's term for a truncated reply is normalized to `"length"`."""
    error: Any = None
    usage: Usage = Usage()
    prompt_token_ids: list[int] | None = None
    token_ids: list[int] | None = None
    logprobs: list[float] | None = None
    """The log-probabilities of the sampled tokens. If `token_ids` is set, both lists have the same length."""
    missing_token_ids: int = 0
    """How many token ids the server omitted. If any are missing, `token_ids` and `logprobs` are set to None."""

    @property
    def text(self) -> str:
        return without_reasoning(self.content)

    @property
    def is_cut_off(self) -> bool:
        return self.finish_reason == "length"

    def set_request(self, request: Mapping[str, Any]) -> None:
        """Store the request, and treat a complete JSON object as finished even if it reached the token limit.

        A model that is constrained to JSON may pad a complete object with spaces until it reaches that limit.
        """
        self.request = request
        if self.is_cut_off and request.get("response_format") not in (None, {"type": "text"}):
            with contextlib.suppress(ModelFailure):
                read_json(self.text.encode())
                self.finish_reason = "stop"

    def check(self) -> None:
        """Raise `ModelFailure` if the provider ended the reply, because of an error or a content filter."""
        if self.error:
            raise read_failure(200, msgspec.json.encode({"error": self.error}))
        for ending, cause in ((_FILTERED, "was stopped by its provider's filter"), (_FAILED, "failed in mid-reply")):
            if ending.match(self.finish_reason or ""):
                raise ModelFailure("outage", f"{cause} (finish_reason {self.finish_reason})")

    def reply(self) -> ModelReply:
        """Return the reply of a judge or a simulated character. Raises `ModelFailure` if the reply is unusable."""
        self.check()
        if self.refusal:
            raise ModelFailure("outage", f"declined to answer ({self.refusal})")
        if self.finish_reason == MALFORMED:
            raise ModelFailure("outage", "wrote a tool call or JSON that its server could not parse")
        if self._may_quote_the_tag():
            raise ModelFailure("outage", f"wrote a {END_THINK} that may be a quotation; keep it out of the request")
        if not (self.text.strip() or self.tool_calls):
            cause = "was cut off before its answer; raise max_tokens" if self.is_cut_off else "returned an empty reply"
            raise ModelFailure("outage", cause)
        return ModelReply(self.text, self.finish_reason, self.message.get("tool_calls") or [])

    def _may_quote_the_tag(self) -> bool:
        """Return whether a `</think>` in the reply could be a quotation instead of the end of the reasoning.

        A judge may quote a tag that the agent wrote, and the text after it must not be mistaken for the verdict.
        """
        if (tags := self.content.count(END_THINK)) != 1:
            return tags > 1
        return not self.content.lstrip().startswith(THINK) and END_THINK.encode() in msgspec.json.encode(self.request)


def was_interrupted(finish_reason: object) -> bool:
    """Return whether the provider interrupted or withheld a reply, so that it is not the model's real output."""
    return finish_reason == MALFORMED or any(each.match(str(finish_reason)) for each in (_FILTERED, _FAILED))


def without_reasoning(content: str) -> str:
    """Remove reasoning from a reply. Some servers omit the opening tag, and unfinished reasoning has no closing tag."""
    _, closed, answer = content.rpartition(END_THINK)
    return "" if answer.lstrip().startswith(THINK) else answer.lstrip() if closed else answer


def replace_lone_surrogates(text: str) -> str:
    """Replace each escaped lone surrogate in JSON text with U+FFFD, because UTF-8 cannot encode one."""
    if "\\ud" not in text and "\\uD" not in text:  # This check is much faster than the regular expression.
        return text
    return _SURROGATE_ESCAPE.sub(lambda found: r"\ufffd" if found[1] else found[0], text)


class _Part(Struct):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _ToolCall(Struct):
    id: str | int | None = None
    function: _Function = msgspec.field(default_factory=_Function)


class _Message(Struct):
    content: str | list[_Part | str] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Token(Struct):
    id: _Tokens | None = None
    logprob: float | None = None


class _Logprobs(Struct):
    content: list[_Token] | None = None


class _Choice(Struct):
    message: dict[str, Any] | None = None
    finish_reason: str | None = None
    error: Any = None
    prompt_token_ids: list[_Tokens] | None = None
    token_ids: list[_Tokens] | None = None
    response_token_ids: list[_Tokens] | None = None
    """Newer versions of SGLang use this name for `token_ids`."""
    logprobs: _Logprobs | None = None


class _Usage(Struct):
    prompt_tokens: _Tokens | None = None
    completion_tokens: _Tokens | None = None
    total_tokens: _Tokens | None = None


class _Body(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    error: Any = None
    usage: _Usage | None = None
    prompt_token_ids: list[_Tokens] | None = None


def read_completion(body: bytes, status: int = 200, headers: Mapping[str, str] = {}) -> Completion:
    """Parse a response and return its first choice. Raises `ModelFailure` if it is not a chat completion."""
    if status != 200:
        for finish_reason, words in _SENT_AS_ERRORS.items():
            if words.search(body):
                return Completion(message={"role": "assistant", "content": ""}, finish_reason=finish_reason)
        raise read_failure(status, body, headers)
    data = read_json(body)
    if data.get("error") and not data.get("choices"):
        raise read_failure(status, body, headers)
    return read_choices(data)[0]


def read_json(body: bytes) -> dict[str, Any]:
    """Decode the JSON of a completion, or of one chunk of a streamed completion."""
    try:
        return msgspec.convert(_loads(body.decode(errors="replace")), dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise invalid_completion(error) from None


def read_choices(data: Mapping[str, Any]) -> list[Completion]:
    """Return every choice of a completion. The `usage` of each one is the total for all choices."""
    try:
        body = msgspec.convert(data, _Body, strict=False)
        choices = [_completion(body, choice) for choice in body.choices]
    except (ValueError, RecursionError) as error:
        raise invalid_completion(error) from None
    # llama.cpp omits tokens that end in the middle of a character, and some versions of vLLM omit tokens of a streamed
    # tool call.
    given, sampled = sum(len(each.token_ids or ()) for each in choices), choices[0].usage.completion_tokens or 0
    for each in choices if 0 < given < sampled else ():
        each.token_ids, each.logprobs, each.missing_token_ids = None, None, sampled - given
    return choices


def invalid_completion(cause: object) -> ModelFailure:
    return ModelFailure("outage", f"did not answer with a chat completion ({cause})")


def _completion(body: _Body, choice: _Choice) -> Completion:
    error, cut_off = choice.error or body.error, _CUT_OFF.fullmatch(choice.finish_reason or "")
    sent = choice.message if choice.message is not None else {"role": "assistant", "content": ""}
    if choice.message is None and not error and choice.finish_reason in (None, "stop"):
        raise ValueError("its choice has no message")
    message = msgspec.convert(sent, _Message)
    content = message.content if isinstance(message.content, list) else [message.content or ""]
    parts = [_Part(text=part) if isinstance(part, str) else part for part in content]
    tokens = (choice.logprobs and choice.logprobs.content) or []
    token_ids = choice.token_ids or choice.response_token_ids or _if_complete([token.id for token in tokens])
    logprobs = _if_complete([token.logprob for token in tokens])
    return Completion(
        message=sent,
        content="".join(part.text or "" for part in parts if part.type in ("text", "output_text")),
        refusal=message.refusal or next((part.refusal for part in parts if part.refusal), None),
        tool_calls=[_tool_call(call) for call in message.tool_calls or []],
        finish_reason="error" if error else "length" if cut_off else choice.finish_reason,
        error=error,
        usage=_usage(body.usage or _Usage()),
        prompt_token_ids=choice.prompt_token_ids or body.prompt_token_ids or None,
        token_ids=token_ids,
        logprobs=None if token_ids and len(token_ids) != len(tokens) else logprobs,
    )


def _if_complete(values: list[Any]) -> list[Any] | None:
    return values if values and None not in values else None


def _usage(usage: _Usage) -> Usage:
    """Normalize token counts. Gemini and xAI include reasoning tokens only in `total_tokens`."""
    if usage.prompt_tokens is None or not usage.total_tokens:
        return Usage(usage.prompt_tokens, usage.completion_tokens)
    return Usage(usage.prompt_tokens, max(usage.completion_tokens or 0, usage.total_tokens - usage.prompt_tokens))


def _tool_call(call: _ToolCall) -> ParsedToolCall:
    """Normalize a tool call. Some servers send its arguments as an object, or omit them if the tool has none."""
    given = call.function.arguments
    text = given if isinstance(given, str) else json.dumps(given)
    try:
        parsed = {} if text.strip() in ("", "null") else _loads(text)
    except (ValueError, RecursionError):
        parsed = None
    call_id = None if call.id is None else str(call.id)
    return ParsedToolCall(call_id, call.function.name or "", parsed if isinstance(parsed, dict) else text)


def _loads(text: str) -> Any:
    """Parse JSON leniently. A server written in Python may send `-Infinity` as a log-probability."""
    return json.loads(replace_lone_surrogates(text), strict=False, parse_constant=lambda name: None)
