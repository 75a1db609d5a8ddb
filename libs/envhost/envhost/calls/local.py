"""Makes an environment's calls in this process, for `envhost.play` and the checker. Nothing is stored."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from envhost import wire
from envhost.calls.completions import ModelReply
from envhost.calls.context import Context, RunResult, run_with_calls
from envhost.calls.hosts import LiveCalls, RecordedCalls
from envhost.calls.messages import AskModel, CallKey, HostedCall, UseShell
from envhost.config import ConfigError, load_config
from envhost.errors import EnvhostError
from envhost.wire import CallRecord

if TYPE_CHECKING:
    from envhost.calls.models import Models
    from envhost.shell.sandboxes import Sandboxes

T = TypeVar("T")
StandIns = Mapping[str, Callable[[list[dict[str, Any]]], str]]
"""Maps a role to a function that replaces its model. The function takes chat messages and returns the reply."""
_SANDBOX_START_S = 60.0


class _NoStore:
    async def find(self, key: CallKey) -> None:
        return None

    async def keep(self, record: CallRecord) -> CallRecord:
        return record


class LocalCalls:
    """Runs steps and their calls on a private event loop, which starts with the first step and lasts until `close`."""

    def __init__(self, env: str, stand_ins: StandIns) -> None:
        self._env = env
        self._stand_ins = stand_ins
        self._models: Models | None = None
        self._sandboxes: Sandboxes | None = None
        self._runner: asyncio.Runner | None = None

    def run(
        self, work: Callable[[Context], Awaitable[T]], recorded: Sequence[CallRecord] | None, snapshot: str | None
    ) -> RunResult[T]:
        """Run a reset, or a step whose workspace starts from `snapshot`."""
        if recorded is not None:
            return self._wait_for(run_with_calls(RecordedCalls(recorded), work))
        live = LiveCalls(partial(self._make, snapshot), _NoStore())
        try:
            return self._wait_for(run_with_calls(live, work))
        finally:
            live.stop()

    def close(self) -> None:
        for client in (self._models, self._sandboxes):
            if client:
                self._wait_for(client.close())
        if self._runner:
            _outside_any_loop(self._runner.close)
        self._models = self._sandboxes = self._runner = None

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        runner = self._runner = self._runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)
        return _outside_any_loop(lambda: runner.run(work))

    async def _make(self, snapshot: str | None, request: HostedCall) -> CallRecord:
        return await (self._ask(request) if isinstance(request, AskModel) else self._use_shell(snapshot, request))

    async def _use_shell(self, snapshot: str | None, request: UseShell) -> CallRecord:
        from envhost.shell.local import local_targets
        from envhost.shell.sandboxes import Sandboxes

        try:
            self._sandboxes = self._sandboxes or Sandboxes(local_targets(), load_config().envs, _SANDBOX_START_S)
        except ConfigError as error:
            raise EnvhostError("environment_failed", str(error)) from None
        return await self._sandboxes.use(self._env, "", snapshot, request)

    async def _ask(self, request: AskModel) -> CallRecord:
        if stand_in := self._stand_ins.get(request.key.name):
            text = stand_in(msgspec.json.decode(request.body)["messages"])
            return request.key.record(wire.encode(ModelReply(text, "stop")), 0)
        # Imported here because it loads `urllib.request`, which a replica does not need.
        from envhost.calls.models import Models, ModelUnusable

        try:
            self._models = self._models or Models(load_config().models)
        except ConfigError as error:
            raise ModelUnusable(str(error)) from None
        return await self._models.ask(self._env, request)


def _outside_any_loop(function: Callable[[], T]) -> T:
    """Call `function`, on a new thread if this one is already running an event loop, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function).result()
    return function()
