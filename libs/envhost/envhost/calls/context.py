"""`Context`, through which an environment makes recorded calls."""

import asyncio
import hashlib
import inspect
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from pydantic import BaseModel

from envhost.calls.completions import ModelReply
from envhost.calls.messages import (
    LONGEST_NAME,
    MAX_REQUEST_BYTES,
    AskModel,
    CallHost,
    CallKey,
    FindResult,
    KeepResult,
    UseShell,
    check_results_size,
)
from envhost.calls.retrying import retrying
from envhost.errors import EnvhostError
from envhost.redaction import own_secrets
from envhost.shell.messages import ShellCall
from envhost.shell.workspace import Shell
from envhost.wire import CallRecord

T = TypeVar("T")
_BUGS = (AssertionError, AttributeError, ImportError, NameError, NotImplementedError, SyntaxError, TypeError)
"""These exceptions indicate a bug in an effect's code, so the effect is not retried."""


class Context:
    """Makes an environment's recorded calls: to a model, to a function of your own, or to a sandbox.

    An `AsyncEnvironment` receives it as the argument `ctx` of `reset` and `step`. Use it for everything that is not
    deterministic. The host stores each call's result with the step. If the step runs again after a crash, or is
    replayed, it receives the stored result and the call is not repeated.

    If a call fails, the step fails and the episode is unchanged, even if the environment catches the exception. You can
    run calls concurrently with `asyncio.gather`, but they must all finish before the step returns.

    Args:
        host: Makes and records the calls. envhost creates each context, so an environment never passes this.
    """

    def __init__(self, host: CallHost) -> None:
        self._host = host
        self._begun: Counter[tuple[str, str, str]] = Counter()
        self._unfinished: set[CallKey] = set()
        self._waiting: set[asyncio.Task[Any] | None] = set()
        self._records: list[CallRecord] = []
        self._result_bytes = 0
        self._failure: EnvhostError | None = None

    async def llm(self, role: str, messages: Sequence[Mapping[str, Any]] | str, **parameters: Any) -> ModelReply:
        """Send a chat request to a model. The host makes the call, so the environment needs no API key.

        Args:
            role: The name of a `[models.ROLE]` table in `envhost.toml`, which specifies the model.
            messages: Messages in OpenAI's chat format, or a string, which is sent as one user message.
            **parameters: Request parameters, such as `temperature` and `max_tokens`. They are sent unchanged, unless
                the model rejects them. `model`, `stream` and `n` are not allowed.

        Returns:
            The reply, with `text`, `finish_reason` and `tool_calls`. If `finish_reason` is `"length"`, the reply was
            cut off.

        Raises:
            EnvhostError: If the role has no model, or if the call still fails after any retries.

        Example:
            ```python
            reply = await ctx.llm("customer", [{"role": "user", "content": "Can I help?"}], temperature=0.7)
            print(reply.text)
            ```
        """
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        fields = {"messages": messages, **parameters}
        key = self._begin("llm", role, fields)
        # Do not sort the keys here, because a model generates a schema's properties in the order that it reads them.
        record = await self._finish(key, self._host(AskModel(key, msgspec.Raw(encode_data(fields, None)))))
        return msgspec.json.decode(record.result, type=ModelReply)

    async def effect(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run `function(*args, **kwargs)` in the environment's own process, and record its result.

        If the function raises an exception, it is retried twice, so it must be safe to repeat. An exception that
        indicates a bug, such as `NameError` or `TypeError`, is not retried.

        Args:
            name: A name for the call, of 1 to 128 characters. It appears in the episode's records and in metrics.
            function: The function to run. If it is not async, it runs on a thread.
            *args: The function's positional arguments, which must be JSON data.
            **kwargs: The function's keyword arguments, which must be JSON data.

        Returns:
            The function's result, converted to plain lists, dicts, strings and numbers.

        Raises:
            EnvhostError: If the last attempt fails, or if the result is not JSON data.

        Example:
            ```python
            hits = await ctx.effect("search", search, query, limit=5)
            ```
        """
        key = self._begin("effect", name, [args, kwargs])
        record = await self._finish(key, self._effect(key, partial(function, *args, **kwargs)))
        return msgspec.json.decode(record.result)

    @cached_property
    def shell(self) -> Shell:
        """The episode's workspace, in which commands run in a sandbox, as in `await ctx.shell.run("pytest -q")`."""
        return Shell(self._use_shell)

    async def _use_shell(self, call: ShellCall) -> CallRecord:
        key = self._begin("shell", str(call.operation.__struct_config__.tag), call)
        return await self._finish(key, self._host(UseShell(key, msgspec.Raw(encode_data(call, None)))))

    def _begin(self, kind: str, name: str, request: Any) -> CallKey:
        if self._failure:
            raise self._failure
        if not (isinstance(name, str) and 0 < len(name) <= LONGEST_NAME):
            raise TypeError(f"ctx.{kind} needs a name of 1 to {LONGEST_NAME} characters as its first argument")
        encoded = encode_data(request, "sorted")
        if len(encoded) > MAX_REQUEST_BYTES:
            self._failure = _environment_error(
                f"the request of ctx.{kind}({name!r}) is over {MAX_REQUEST_BYTES:,} bytes"
            )
            raise self._failure
        call = kind, name, hashlib.sha256(encoded).hexdigest()[:24]
        key = CallKey(*call, self._begun[call])
        self._begun[call] += 1
        self._unfinished.add(key)
        return key

    async def _finish(self, key: CallKey, answer: Awaitable[CallRecord | None]) -> CallRecord:
        self._waiting.add(task := asyncio.current_task())
        try:
            record = await answer
            assert record is not None
            check_results_size(self._result_bytes + len(record.result))
        except EnvhostError as error:
            self._failure = self._failure or error
            raise
        finally:
            self._waiting.discard(task)
        self._unfinished.remove(key)
        self._records.append(record)
        self._result_bytes += len(record.result)
        return record

    async def _effect(self, key: CallKey, function: Callable[[], Any]) -> CallRecord | None:
        if record := await self._host(FindResult(key)):
            return record
        began = time.monotonic()
        value = await retrying(partial(_run, key.name, function))
        try:
            result = encode_data(value, None)
        except TypeError as error:
            raise _environment_error(f"the result of ctx.effect({key.name!r}) cannot be stored: {error}") from None
        check_results_size(len(result))
        return await self._host(KeepResult(key, msgspec.Raw(result), time.monotonic() - began))


class RunResult(NamedTuple, Generic[T]):
    result: T
    calls: tuple[CallRecord, ...]
    snapshot: str | None
    """The snapshot of `ctx.shell` after the step, or None if it is still the one that the step started from."""


async def run_with_calls(host: CallHost, work: Callable[[Context], Awaitable[T]]) -> RunResult[T]:
    """Run a reset or a step with a new `Context`. If a call failed, raise its error even if the step caught it."""
    ctx = Context(host)
    try:
        result = await work(ctx)
    except Exception:
        if not ctx._failure:
            raise
    finally:
        failure, ctx._failure = ctx._failure, _environment_error("this ctx belongs to a step that has ended")
        for task in filter(None, ctx._waiting):  # The step has ended, so these calls will never get a response.
            task.cancel()
    if failure:
        raise failure
    if ctx._unfinished:
        raise _environment_error(
            f"the step returned before its call {min(map(str, ctx._unfinished))} finished; await every call"
        )
    return RunResult(result, tuple(ctx._records), ctx.shell._snapshot if "shell" in vars(ctx) else None)


async def _run(name: str, function: Callable[[], Any]) -> Any:
    try:
        value = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
        return await value if inspect.isawaitable(value) else value
    except Exception as error:
        code = "environment_failed" if isinstance(error, _BUGS) else "unavailable"
        raise EnvhostError(code, f"ctx.effect({name!r}) failed: {type(error).__name__}: {error}") from error


def encode_data(value: Any, order: Any) -> bytes:
    """Encode a value as JSON with secrets hidden.

    This keeps secrets away from models, and keeps a request's digest the same when a key is rotated.
    """
    return own_secrets().hide_in_json(msgspec.json.encode(value, enc_hook=_plain, order=order))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a recorded call's arguments and result must be JSON data, not a {type(value).__name__}")


def _environment_error(cause: str) -> EnvhostError:
    return EnvhostError("environment_failed", cause)
