"""Parses a model's tool calls, and builds the chat messages that answer them."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import BaseModel

from envhost.client.records import Result
from envhost.client.transport import Transport, route
from envhost.description import Description
from envhost.errors import EnvhostError

ModelOutput = BaseModel | Mapping[str, Any] | str
"""A tool call, a whole assistant message, or the text of a message."""
_CACHE_S = 10.0
"""How long the list of environments is cached. It must expire, because a new version may have other tools."""


class ToolCall(NamedTuple):
    id: str | None
    name: object
    arguments: object


class PlainReply(NamedTuple):
    """A message that calls no tool."""

    text: str


@dataclass
class CallResult:
    """The outcome of playing a model's tool call, or a message with any number of tool calls.

    Attributes:
        messages: The messages to append to the conversation. There is a `tool` message for each call, or one `user`
            message after a reply without a call.
        steps: The results of the steps that were taken.
        errors: The texts of those messages that report a mistake by the model.

    Example:
        ```python
        message = model.chat.completions.create(model=name, messages=messages, tools=env.tools).choices[0].message
        messages += [message, *session.call(message).messages]
        ```
    """

    messages: list[dict[str, Any]] = field(default_factory=list)
    steps: list[Result] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The contents of all `messages`, joined into one text."""
        return "\n\n".join(message["content"] for message in self.messages)

    @property
    def reward(self) -> float:
        """The sum of the steps' rewards."""
        return math.fsum(step.reward or 0.0 for step in self.steps)


def calls_in(output: ModelOutput) -> list[ToolCall | PlainReply]:
    """Return the tool calls in a model's output, in order. If there are none, return its plain reply."""
    if isinstance(output, str):
        return [PlainReply(output)]
    fields = _fields(output)
    if fields.keys() & {"role", "content", "tool_calls"}:
        calls: list[ToolCall | PlainReply] = [_call(_fields(each)) for each in fields.get("tool_calls") or ()]
        return calls or [PlainReply(_text_of(fields.get("content") or fields.get("refusal") or ""))]
    if fields.keys() & {"function", "name", "tool", "custom"}:
        return [_call(fields)]
    raise TypeError("expected a tool call or an assistant's message, such as completion.choices[0].message")


def answer_to(call: ToolCall | PlainReply, text: str) -> dict[str, Any]:
    if isinstance(call, PlainReply):
        return {"role": "user", "content": text}
    return {"role": "tool", "content": text} | ({"tool_call_id": call.id} if call.id else {})


def _fields(value: object) -> Mapping[str, Any]:
    if isinstance(value, BaseModel):
        return value.model_dump(warnings=False)
    return value if isinstance(value, Mapping) else {}


def _call(fields: Mapping[str, Any]) -> ToolCall:
    function = _fields(fields.get("function") or fields.get("custom") or fields)
    name, arguments = function.get("name", function.get("tool")), function.get("arguments", function.get("input"))
    return ToolCall(fields.get("call_id") or fields.get("id"), name, arguments)


def _text_of(content: Any) -> str:
    return content if isinstance(content, str) else "".join(_fields(part).get("text", "") for part in content)


class Catalog:
    """State that a client's sessions share: the environments' descriptions, and the warnings already logged."""

    def __init__(self, transport: Transport) -> None:
        self.warned: set[str] = set()
        self._transport = transport
        self._envs: dict[str, Description] = {}
        self._fetched_at = 0.0
        self._lock = asyncio.Lock()

    async def description(self, env: str) -> Description:
        async with self._lock:
            if env not in self._envs or time.monotonic() > self._fetched_at + _CACHE_S:
                await self._fetch()
        if env not in self._envs:
            await self.wait_for(env)
            await self._fetch()
        if env not in self._envs:
            raise EnvhostError("unavailable", f"the gateway does not list {env} at present; try again")
        return self._envs[env]

    async def wait_for(self, env: str) -> None:
        """Wait until the environment has started, or raise `not_found`.

        The gateway does not list an environment that is still starting, but a request to that environment waits for it.
        """
        await self._transport.request("POST", route("envs", env, "render"), {"observations": []})

    async def _fetch(self) -> None:
        listed = (await self._transport.request("GET", route("envs")))["envs"]
        self._envs |= {each["name"]: Description.model_validate(each) for each in listed}
        self._fetched_at = time.monotonic()
