"""Wraps a step's `Context` to record its requests, and enforces the deadline while the step waits."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from envhost.calls.context import Context, encode_data
from envhost.calls.models import ModelUnusable
from envhost.checker import watchdog
from envhost.checker.difference import brief
from envhost.checker.errors import NoVerdict
from envhost.checker.stack_traces import place_in_coroutine
from envhost.config import FILE_NAME
from envhost.errors import EnvhostError
from envhost.shell.messages import ShellCall, Write
from envhost.shell.workspace import Shell
from envhost.wire import CallRecord

T = TypeVar("T")


class RecordedRequest(NamedTuple):
    kind: str
    name: str
    body: str

    def __str__(self) -> str:
        return f"ctx.shell.{self.name}" if self.kind == "shell" else f"ctx.{self.kind}({self.name!r})"


class StandInFailed(EnvhostError):
    """A function that replaces a model raised an exception, or did not return a string."""


class RecordingContext(Context):
    """Forwards calls to a `Context`, and records their requests."""

    def __init__(self, ctx: Context, requests: list[RecordedRequest]) -> None:
        self._ctx = ctx
        self._requests = requests
        self.shell = ctx.shell = Shell(self._use_shell)
        self.answered: list[str] = []
        self.awaited_roles: list[str] = []
        self.last_reply: str | None = None
        self.outage: str | None = None
        self.shell_failure: EnvhostError | None = None
        self._shell_calls = 0
        self._sandbox_s = 0.0
        self._counted_at = time.monotonic()

    async def llm(self, role: str, messages: Sequence[Mapping[str, Any]] | str, **parameters: Any) -> Any:
        chat = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        self.awaited_roles.append(role)
        try:
            asking = partial(self._ctx.llm, role, messages, **parameters)
            reply = await self._pass_on("llm", role, {"messages": chat, **parameters}, asking)
        except EnvhostError as error:
            self.outage = self.outage or _outage(error)
            raise
        finally:
            self.awaited_roles.remove(role)
        self.last_reply = f"the model {role!r} had said {brief(reply.text)}"
        return reply

    async def effect(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        running = partial(self._ctx.effect, name, function, *args, **kwargs)
        return await self._pass_on("effect", name, {"args": args, "kwargs": kwargs}, running)

    def sandbox_s(self) -> float:
        """Return the total time so far during which at least one shell call was running."""
        now = time.monotonic()
        if self._shell_calls:
            self._sandbox_s += now - self._counted_at
        self._counted_at = now
        return self._sandbox_s

    async def _use_shell(self, call: ShellCall) -> CallRecord:
        name = str(call.operation.__struct_config__.tag)
        self._count_shell_calls(+1)
        try:
            return await self._pass_on("shell", name, _readable(call), partial(self._ctx._use_shell, call))
        except EnvhostError as error:
            self.shell_failure = self.shell_failure or error
            raise
        finally:
            self._count_shell_calls(-1)
            watchdog.begin_again()

    def _count_shell_calls(self, change: int) -> None:
        self.sandbox_s()
        self._shell_calls += change

    async def _pass_on(self, kind: str, name: str, request: Any, call: Callable[[], Awaitable[T]]) -> T:
        self._requests.append(RecordedRequest(kind, name, encode_data(request, "sorted").decode()))
        result = await call()
        self.answered.append(f"{kind}:{name}")
        await asyncio.sleep(0)  # Yield to other steps, as a real call would. A replayed call returns immediately.
        return result


async def within_deadline(work: Awaitable[T], listener: RecordingContext) -> T:
    """Await a step, and enforce its deadline from inside the event loop, which knows what the step is waiting for.

    As in a replica, time spent waiting for a sandbox does not count.
    """
    task = asyncio.ensure_future(work)
    if (call := watchdog.current()) is None:
        return await task
    waited_s = 0.0
    while waited_s - listener.sandbox_s() < call.deadline_s:
        if (await asyncio.wait([task], timeout=call.deadline_s / 2))[0]:
            return task.result()
        waited_s += call.deadline_s / 2
        watchdog.begin_again()
    if listener.awaited_roles:
        raise NoVerdict(
            f"the model {listener.awaited_roles[0]!r} had not answered when the step's deadline of"
            f" {call.deadline_s:g} s passed; use a faster one, or raise the environment's step_deadline_s"
        )
    raise call.hung(place_in_coroutine(work))


def _outage(error: EnvhostError) -> str | None:
    """Return the cause and the remedy if the model or its configuration failed, and otherwise None."""
    if isinstance(error, ModelUnusable | StandInFailed):
        return error.message
    if error.code == "unavailable":
        return f"{error.message}. Start its server, or name another model in {FILE_NAME}"
    return None


def _readable(call: ShellCall) -> Any:
    """Return a shell call with its files decoded as text, so that a finding can quote how two requests differ."""
    if not isinstance(call.operation, Write):
        return call
    files = {path: content.decode(errors="backslashreplace") for path, content in call.operation.files.items()}
    return {"snapshot": call.snapshot, "files": files, "executable": call.operation.executable}
