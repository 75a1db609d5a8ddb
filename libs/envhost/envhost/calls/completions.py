"""Reads the reply of an OpenAI-compatible server to a request for a chat completion."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

_FAILED = ("content_filter", "error", "abort")
_Tokens = Annotated[int, Meta(ge=0, lt=2**53)]


class ModelReply(Struct, frozen=True, omit_defaults=True):
    """What a model said. `text` is without its reasoning.

    `finish_reason` is `"length"` if the reply was cut off. `tool_calls` are in OpenAI's format.
    """

    text: str
    finish_reason: str | None = None
    tool_calls: list[dict[str, Any]] = []


class Usage(Struct):
    prompt_tokens: _Tokens | None = None
    completion_tokens: _Tokens | None = None


class _Part(Struct):
    type: str = "text"
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: Usage | None = None


def read_completion(body: bytes, request: bytes = b"") -> tuple[ModelReply, Usage]:
    """Raises `ValueError`, with a phrase that says why, if the body holds no reply that can be used."""
    try:
        completion = msgspec.json.decode(body, type=_Completion)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"did not answer with a chat completion ({error})") from None
    message, finish_reason = completion.choices[0].message, completion.choices[0].finish_reason
    if message.refusal or finish_reason in _FAILED:
        raise ValueError(f"declined to answer ({message.refusal or finish_reason})")
    text = _without_reasoning(_text_of(message.content or ""), request)
    if not (text.strip() or message.tool_calls):
        raise ValueError(
            "was cut off before its answer; raise max_tokens" if finish_reason == "length" else "said nothing"
        )
    return ModelReply(text, finish_reason, message.tool_calls or []), completion.usage or Usage()


def _text_of(content: str | list[_Part]) -> str:
    return content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")


def _without_reasoning(text: str, request: bytes) -> str:
    """Some servers leave out the opening tag, and a reply that is cut off lacks the closing one.

    A judge may quote a closing tag that the agent wrote, and what the agent put after it must not pass for the verdict.
    """
    is_opened = text.lstrip().startswith("<think>")
    _, closed, answer = text.partition("</think>")
    if not closed:
        return "" if is_opened else text
    if closed in answer or (closed.encode() in request and not is_opened):
        raise ValueError("wrote a </think> that may be a quotation; keep that tag out of the request")
    return answer.lstrip()
